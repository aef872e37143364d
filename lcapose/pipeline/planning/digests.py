"""Content digests of external files. Snakemake alone misses a file replaced in a directory."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from lcapose.io.labels.discovery import list_label_dependencies
from lcapose.runtime.atomic_write import write_text
from lcapose.runtime.files import IMAGE_SUFFIXES, compute_file_digest, find_files, read_signature


class DigestCache:
    """SHA-256 digests that are recomputed only when a file's size, mtime or ctime changes."""

    def __init__(self, cache_path: Path) -> None:
        """Load the digests that `save` wrote to `cache_path`, if any."""
        self._cache_path = cache_path
        self._entries: dict[str, tuple[list[int], str]] = {}
        self._is_modified = False
        with contextlib.suppress(OSError, ValueError):
            self._entries = json.loads(cache_path.read_bytes())

    def hash_file(self, path: Path) -> str:
        """Return the digest of a file, or "unreadable": the stage that reads it reports why."""
        key = os.path.abspath(path)
        try:
            signature = list(read_signature(path))
            if key not in self._entries or self._entries[key][0] != signature:
                self._entries[key] = (signature, compute_file_digest(path))
                self._is_modified = True
        except (OSError, ValueError):
            return "unreadable"
        return self._entries[key][1]

    def hash_directory(self, directory: Path) -> str:
        """Return a digest of the names and contents of all images under `directory`."""
        return self._hash_files(find_files(directory, IMAGE_SUFFIXES), directory)

    def hash_labels(self, labels_path: Path, image_directory: Path) -> str:
        """Return a digest of a label file or project, with the images and videos that it names."""
        paths = list_label_dependencies(labels_path, image_directory)
        return self._hash_files(paths, image_directory.resolve())

    def _hash_files(self, paths: Iterable[Path], base_directory: Path) -> str:
        """Hash the contents and the relative names, so that moving all files changes nothing."""
        manifest = [(os.path.relpath(path, base_directory), self.hash_file(path)) for path in paths]
        return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()

    def save(self) -> None:
        """Write the cache if it changed. A failure is ignored, because it only costs time."""
        if self._is_modified:
            with contextlib.suppress(OSError):
                write_text(self._cache_path, json.dumps(self._entries))
