"""Find a file that an index refers to, and check that its content is still the same."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lcapose.runtime.files import Signature, compute_file_digest, read_signature


class FileIdentity(NamedTuple):
    """The SHA-256 `digest` of a file's content, and the file's `signature` when it was hashed."""

    digest: str
    signature: Signature


def identify_file(path: str, previous: FileIdentity | None = None) -> FileIdentity:
    """Return the identity of a file. It is read only if its signature differs from `previous`.

    Raises:
        OSError: If `path` is missing, unreadable or not a regular file.
    """
    signature = read_signature(path)
    if previous is not None and previous.signature == signature:
        return previous
    if not os.path.isfile(path):
        raise OSError(0, "not a regular file")
    return FileIdentity(compute_file_digest(Path(path)), signature)


def find_unchanged_file(candidates: Sequence[str], expected: FileIdentity) -> str | None:
    """Return the first of the paths `candidates` that has the content `expected`, or None."""
    for path in candidates:
        try:
            if identify_file(path, expected).digest == expected.digest:
                return path
        except OSError:
            continue
    return None
