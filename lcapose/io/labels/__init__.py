"""Readers of keypoint labels. Each format is one module that implements `base.LabelFormat`.

`discovery` finds the format of a path, and `loading` reads labels for training or scoring.
"""
