"""Locate the backbone's weights, and download them from the Hugging Face Hub if necessary."""

import logging
import os
from pathlib import Path

import platformdirs

from lcapose.errors import InputError
from lcapose.runtime.atomic_write import write_atomically
from lcapose.runtime.files import compute_file_digest

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
FILE_NAME = "model.safetensors"
DIGEST = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"  # SHA-256

_SIZE_MEGABYTES = 88
_CHUNK_BYTES = 2**20
_MIN_TIMEOUT_SECONDS = 60
_OFFLINE_HINT = (
    f"connect to the internet once, or set LCAPOSE_BACKBONE to a directory that contains "
    f"{FILE_NAME} of {REPOSITORY}"
)

logger = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    """Return the directory for the downloaded weights and the graphs built from them."""
    return platformdirs.user_cache_path("lcapose") / "dinov2-small"


def fetch_weights() -> Path:
    """Return the path of the backbone's weights, verified against `DIGEST`.

    If $LCAPOSE_BACKBONE is set, only that directory is used. Otherwise the search order is
    lcapose's cache, the Hugging Face cache, and a download into lcapose's cache.

    Raises:
        InputError: If the file is damaged, or is missing and cannot be downloaded.
    """
    if directory := os.environ.get("LCAPOSE_BACKBONE"):
        path = Path(directory).expanduser() / FILE_NAME
        if not path.is_file():
            raise InputError(
                f"LCAPOSE_BACKBONE must name a directory that contains {FILE_NAME} of "
                f"{REPOSITORY}, but {path} does not exist"
            )
        _verify_digest(path, description=str(path), hint="copy it again")
        return path
    path = get_cache_directory() / FILE_NAME
    if path.is_file():
        _verify_digest(path, description=str(path), hint="delete it to download it again")
        return path
    if hub_path := _find_in_hub_cache():
        return hub_path
    _download_weights(path)
    return path


def _verify_digest(path: Path, *, description: str, hint: str) -> None:
    """Raise `InputError` unless the SHA-256 of `path` is `DIGEST`."""
    digest = compute_file_digest(path)
    if digest != DIGEST:
        raise InputError(
            f"{description} is damaged, or is not {REPOSITORY} at revision {REVISION[:7]}: its "
            f"SHA-256 starts with {digest[:12]}, expected {DIGEST[:12]}; {hint}"
        )


def _find_in_hub_cache() -> Path | None:
    """Return an intact copy of the weights from the Hugging Face cache, which is only read."""
    from huggingface_hub import try_to_load_from_cache  # slow to import

    for revision in (REVISION, "main"):
        path = try_to_load_from_cache(REPOSITORY, FILE_NAME, revision=revision)
        if isinstance(path, str) and compute_file_digest(Path(path)) == DIGEST:
            return Path(path)
    return None


def _download_weights(path: Path) -> None:
    """Download the weights to `path` with one anonymous GET request.

    `hf_hub_download` is not used because it takes file locks, which some cluster file systems do
    not support. The write is atomic, so concurrent downloads need no lock.
    """
    import requests
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"the backbone is in neither {path.parent} nor {constants.HF_HUB_CACHE}, and "
            f"HF_HUB_OFFLINE forbids a download; {_OFFLINE_HINT}"
        )
    logger.warning(
        "downloading the backbone, %s (%d MB, Apache-2.0), from %s to %s",
        REPOSITORY,
        _SIZE_MEGABYTES,
        constants.ENDPOINT,
        path.parent,
    )
    url = f"{constants.ENDPOINT}/{REPOSITORY}/resolve/{REVISION}/{FILE_NAME}"
    timeout = max(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MIN_TIMEOUT_SECONDS)
    try:
        with write_atomically(path) as temporary_path:
            with (
                requests.get(url, stream=True, timeout=timeout) as response,
                temporary_path.open("wb") as file,
            ):
                response.raise_for_status()
                file.writelines(response.iter_content(_CHUNK_BYTES))
            _verify_digest(temporary_path, description=url, hint="try again")
    except OSError as error:  # includes the errors of `requests`
        reason = error.strerror or type(error).__name__
        raise InputError(
            f"could not download {url} to {path.parent} ({reason}); {_OFFLINE_HINT}"
        ) from None
