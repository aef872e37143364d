"""The pose estimation engines, which do not import each other."""
