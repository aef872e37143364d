"""Subjects over time: scene cuts, segments, tracks and smoothing."""

# The upper limit of `max_people` and `--subjects`. Matching a frame to the tracks
# takes time quadratic in it, and a DeepLabCut table has columns for every requested track.
MAX_SUBJECTS = 1000
