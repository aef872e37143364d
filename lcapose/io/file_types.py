"""Classify media files by name. Imports only the standard library."""

from pathlib import Path

from lcapose.runtime.files import VIDEO_SUFFIXES

# Name endings of the media that lcapose derives from its inputs.
IMAGE_OVERLAY_SUFFIX = ".pose.jpg"
VIDEO_OVERLAY_SUFFIX = ".pose.mp4"
PROXY_DIRECTORY_SUFFIX = ".slp.media"


def is_video(path: Path) -> bool:
    """Return whether `path` has a video suffix, in any letter case."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_proxy_directory(path: Path) -> bool:
    """Return whether `path` is named like the directory of a `.slp` file's proxy media."""
    return path.name.lower().endswith(PROXY_DIRECTORY_SUFFIX)
