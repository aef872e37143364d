"""Find image and video files, and compute file digests."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

IMAGE_SUFFIXES = {
    ".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jfif", ".jpe",
    ".mpo", ".jp2", ".apng", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif",
}  # fmt: skip
VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".mts",
    ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".m2v", ".vob", ".mod", ".tod", ".wmv", ".asf", ".flv",
    ".f4v", ".ogv", ".mxf", ".dv", ".y4m", ".mjpeg", ".mjpg", ".mj2", ".mjp2", ".h264", ".264",
    ".h265", ".hevc",
}  # fmt: skip

Signature = tuple[int, int, int]  # size in bytes, and mtime and ctime in nanoseconds


def find_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted files at any depth under `directory` that have one of `suffixes`.

    Hidden files and directories are skipped, because they hold other programs' metadata.

    Args:
        directory: The root of the search.
        suffixes: Lowercase suffixes with their dot. File names match in any case.
    """
    paths = []
    for path in directory.rglob("*"):
        if path.suffix.lower() not in suffixes or path.is_dir():
            continue
        if not any(part.startswith(".") for part in path.relative_to(directory).parts):
            paths.append(path)
    return sorted(paths)


def read_signature(path: str | Path) -> Signature:
    """Return the signature of a file, which changes whenever the file is written."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
