"""Verify the published data sets in `data_dir`, and download the missing ones."""

import logging
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import requests

from lcapose.datasets.registry import PUBLISHED_DATASETS, PublishedDataset
from lcapose.errors import InputError
from lcapose.runtime.files import compute_file_digest

# Sizes and progress are logged as warnings, the lowest level that a job shows in the terminal.
logger = logging.getLogger(__name__)

_READ_TIMEOUT_SECONDS = 60
_PROGRESS_INTERVAL_BYTES = 10**7
_MAX_DATASET_BYTES = 2**30


def ensure_datasets(datasets: Sequence[PublishedDataset], data_directory: Path, host: str) -> None:
    """Verify `datasets` in `data_directory`, and download the missing ones from the URL `host`.

    The other data sets in a downloaded archive are also extracted, unless their directory name is
    taken, so that no later run needs the archive again. Sizes and progress are logged.

    Raises:
        InputError: A directory has other content than the published files, or a download fails.
    """
    requested = {dataset.directory_name: dataset for dataset in datasets}
    missing_by_url: dict[str, list[PublishedDataset]] = {}
    for dataset in requested.values():
        if not dataset.is_present(data_directory, compute_file_digest):
            missing_by_url.setdefault(_get_archive_url(dataset, host), []).append(dataset)
    for url, required in missing_by_url.items():
        optional = [
            dataset
            for dataset in PUBLISHED_DATASETS.values()
            if _get_archive_url(dataset, host) == url
            and dataset.extract_with_others
            and dataset.directory_name not in requested
            and not os.path.lexists(data_directory / dataset.directory_name)
        ]
        try:
            _install_archive(url, required, optional, data_directory)
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            manual_steps = "; ".join(
                f"{source or 'everything'} to {data_directory / dataset.directory_name / target}"
                for dataset in required
                for source, target in dataset.path_prefixes.items()
            )
            raise InputError(
                f"could not download {url} ({type(error).__name__}: {str(error)[:120]}). Try "
                "again, set data_dir to a directory that has the data, or extract the archive and "
                f"move {manual_steps}"
            ) from None


def _get_archive_url(dataset: PublishedDataset, host: str) -> str:
    return f"{host.rstrip('/')}/{dataset.repository}/archive/{dataset.commit}.tar.gz"


def _format_megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 10**6:.1f} MB"


def _install_archive(
    url: str,
    required: list[PublishedDataset],
    optional: list[PublishedDataset],
    data_directory: Path,
) -> None:
    """Download one archive, and move each data set that matches its digest into place."""
    datasets = required + optional
    contents = ", ".join(
        f"{dataset.directory_name} ({_format_megabytes(dataset.size_bytes)})"
        for dataset in datasets
    )
    archive_size = required[0].archive_size
    logger.warning(
        "downloading %s, %s, to keep %s in %s", url, archive_size, contents, data_directory
    )
    data_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=data_directory) as temporary_name:
        staging_directory = Path(temporary_name)
        archive_path = staging_directory / "archive.tar.gz"
        _download_file(url, archive_path)
        _extract_datasets(archive_path, datasets, staging_directory)
        verified_names = []
        for dataset in datasets:
            name = dataset.directory_name
            digest = dataset.compute_digest(staging_directory / name, compute_file_digest)
            if digest == dataset.digest:
                verified_names.append(name)
            elif dataset in required:
                raise OSError(f"the archive does not contain the published {name}")
        for name in verified_names:
            _rename_unless_exists(staging_directory / name, data_directory / name)
    for dataset in required:  # another process may have created the directory first
        if not dataset.is_present(data_directory, compute_file_digest):
            raise OSError(f"{data_directory / dataset.directory_name} is a broken symbolic link")


def _download_file(url: str, path: Path) -> None:
    """Save `url` to `path`. Progress is logged as separate lines, which suits a log file."""
    with (
        requests.get(url, stream=True, timeout=_READ_TIMEOUT_SECONDS) as response,
        path.open("wb") as file,
    ):
        response.raise_for_status()
        content_length = response.headers.get("Content-Length", "")
        total_suffix = ""
        if content_length.isdecimal():
            total_size = _format_megabytes(int(content_length))
            total_suffix = f" of {total_size}"
            logger.warning("the server gives its size as %s", total_size)
        for chunk in response.iter_content(2**16):
            interval_index = file.tell() // _PROGRESS_INTERVAL_BYTES
            file.write(chunk)
            if file.tell() // _PROGRESS_INTERVAL_BYTES > interval_index:
                logger.warning("received %s%s", _format_megabytes(file.tell()), total_suffix)
        logger.warning("received %s in total; extracting", _format_megabytes(file.tell()))


def _rename_unless_exists(source: Path, target: Path) -> None:
    """Rename `source` to `target`, unless `target` exists or another process creates it first."""
    try:
        if not os.path.lexists(target):
            source.rename(target)
    except OSError:
        if not os.path.lexists(target):
            raise


def _extract_datasets(
    archive_path: Path, datasets: list[PublishedDataset], output_directory: Path
) -> None:
    """Extract only regular files that match a pattern, so none can leave `output_directory`."""
    remaining_bytes = _MAX_DATASET_BYTES * len(datasets)
    with tarfile.open(archive_path, "r|gz") as archive:
        for member in archive:
            member_path = PurePosixPath(member.name)
            if member_path.is_absolute() or ".." in member_path.parts:
                raise OSError(f"the archive has a path outside its directory: {member.name!r}")
            target_name = _find_target_name("/".join(member_path.parts[1:]), datasets)
            if target_name is None or not member.isfile():
                continue
            remaining_bytes -= member.size
            if remaining_bytes < 0:
                raise OSError("the archive is far larger than the published files")
            target_path = output_directory / target_name
            target_path.parent.mkdir(parents=True, exist_ok=True)
            with target_path.open("wb") as file:
                shutil.copyfileobj(archive.extractfile(member), file)  # type: ignore[arg-type,misc]


def _find_target_name(repository_path: str, datasets: list[PublishedDataset]) -> str | None:
    """Return a repository file's path relative to `data_dir`, or None if no data set uses it."""
    for dataset in datasets:
        for source_prefix, target_prefix in dataset.path_prefixes.items():
            if not repository_path.startswith(source_prefix):
                continue
            name = target_prefix + repository_path.removeprefix(source_prefix)
            if re.fullmatch(dataset.pattern, name):
                return f"{dataset.directory_name}/{name}"
    return None
