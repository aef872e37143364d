"""Compact networks for people: a detector and a pose network."""
