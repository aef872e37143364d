"""Typed settings, and the table of methods."""
