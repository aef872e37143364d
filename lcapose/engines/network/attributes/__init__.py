"""Attributes: linear classifiers on backbone tokens that are pooled along a pose.

The pose may come from any model; nothing here depends on the network's heads.
"""
