"""Expand input paths to a list of images and videos, and account for what is skipped."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lcapose.errors import InputError
from lcapose.io.file_types import is_proxy_directory
from lcapose.io.generated_files import RECORD_DIRECTORY_NAME
from lcapose.io.overlays import is_overlay
from lcapose.runtime.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_EXAMPLE_COUNT = 3  # paths listed for each reason to skip


@dataclass
class InputListing:
    """The result of `discover_inputs`.

    Attributes:
        files: Each input, with a relative name that is unique in any letter case.
        ignored: By reason, the paths that are not inputs.
        errors: A message for each directory that could not be listed.
    """

    files: dict[Path, Path] = field(default_factory=dict)
    ignored: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)

    def describe_skipped(self) -> list[str]:
        """Return a line for each reason in `ignored`, with a count and examples."""
        lines = []
        for reason, paths in sorted(self.ignored.items()):
            examples = [str(path) for path in sorted(paths)[:_EXAMPLE_COUNT]]
            if len(paths) > _EXAMPLE_COUNT:
                examples.append("...")
            lines.append(f"ignored {len(paths)} ({reason}): {', '.join(examples)}")
        return lines


def discover_inputs(paths: Sequence[Path]) -> InputListing:
    """List each input file once.

    Args:
        paths: Files, which are accepted whatever their suffix, and directories, which are searched
            recursively in name order.

    Raises:
        InputError: If a directory contains no image or video.
    """
    listing = InputListing()
    real_paths = set()
    folded_names = set()
    for path in paths:
        files = sorted(_search_directory(path, listing)) if path.is_dir() else [path]
        if not files:
            lines = [f"{path}: no images or videos in this directory", *listing.errors]
            raise InputError("\n".join(lines + listing.describe_skipped()))
        for file in files:
            real_path = os.path.realpath(file)
            if real_path in real_paths:
                listing.ignored["duplicate path"].append(file)
                continue
            preferred_name = Path(file.name) if file == path else file.relative_to(path)
            name = preferred_name
            number = 1
            while str(name).casefold() in folded_names:
                number += 1
                name = preferred_name.with_stem(f"{preferred_name.stem}-{number}")
            real_paths.add(real_path)
            folded_names.add(str(name).casefold())
            listing.files[file] = name
    return listing


def _search_directory(directory: Path, listing: InputListing) -> list[Path]:
    """Return the images and videos under `directory`, and add everything else to `listing`."""
    try:
        entries = [path for path in directory.iterdir() if path.name != RECORD_DIRECTORY_NAME]
    except OSError as error:
        listing.errors.append(f"{directory}: {error.strerror}")
        return []
    files = []
    for path in entries:
        if reason := _get_reason_to_ignore(path):
            listing.ignored[reason].append(path)
        elif os.path.isdir(path):
            files += _search_directory(path, listing)
        else:
            files.append(path)
    return files


def _get_reason_to_ignore(path: Path) -> str | None:
    """Return why a directory entry is neither an input nor searched, or None."""
    is_directory = os.path.isdir(path)
    if path.name.startswith("."):
        return "hidden directory" if is_directory else "hidden file"
    if is_directory and path.is_symlink():
        return "link to a directory; name it to have it read"
    if is_directory:
        return "proxy media of a .slp" if is_proxy_directory(path) else None
    if path.suffix.lower() not in _MEDIA_SUFFIXES:
        return "no image or video suffix"
    return "earlier overlay" if is_overlay(path) else None
