"""Find the videos and images that a label file refers to, after its project has moved."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from lcapose.io.text_files import split_path


class MediaLocator:
    """Lists the files that a path in a label file may refer to."""

    def __init__(self, labels_path: Path, image_directory: Path) -> None:
        self._labels_directory = labels_path.parent
        self._image_directory = image_directory

    def get_written_location(self, written_path: str) -> Path:
        """Return `written_path` as an absolute path; a relative one starts at the labels."""
        return Path(os.path.normpath(self._labels_directory / written_path.replace("\\", "/")))

    def iterate_candidates(self, written_path: str) -> Iterator[list[Path]]:
        """Yield groups of equally plausible existing files, the most plausible first.

        The written location is first. Then come its ever shorter suffixes, below the image
        directory, the labels' directory and its parent. Last are all files of that name below the
        image directory.
        """
        parts = split_path(written_path)
        directories = (self._image_directory, self._labels_directory, self._labels_directory.parent)
        paths = [self.get_written_location(written_path)]
        paths += [
            Path(os.path.normpath(directory.joinpath(*parts[start:])))
            for start in range(len(parts))
            for directory in directories
        ]
        for path in filter(os.path.isfile, dict.fromkeys(paths)):
            yield [path]
        if parts and (namesakes := self._paths_by_name.get(parts[-1])):
            yield namesakes

    def is_sibling_recording(self, path: Path, written_path: str) -> bool:
        """Return whether the two paths' directories differ only in numbers, as `day1` and `day2`.

        A file directly in the image directory is exempt, because the user chose that directory.
        """
        name = path.parent.name
        written_name = self.get_written_location(written_path).parent.name
        if name == written_name or path.parent in (self._image_directory, self._labels_directory):
            return False
        return re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", written_name)

    @cached_property
    def _paths_by_name(self) -> dict[str, list[Path]]:
        paths_by_name = defaultdict(list)
        for directory, _, file_names in os.walk(self._image_directory):
            for file_name in file_names:
                paths_by_name[file_name].append(Path(directory, file_name))
        return {name: sorted(paths) for name, paths in paths_by_name.items()}
