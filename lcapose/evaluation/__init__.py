"""Metrics for poses and attribute clusters, and the selection of score thresholds."""
