"""Detect a results directory for which Snakemake has no valid metadata.

Snakemake stores each output's parameters in `.snakemake`, under the output's path as it was
spelled, and considers an output without metadata up to date. A random token is therefore stored
both there and in the results directory. If the two differ, the token file is renewed, and the root
rules, which have it as an input, run again.
"""

import hashlib
import logging
import secrets
from pathlib import Path

from lcapose.runtime.atomic_write import copy_file, write_text

logger = logging.getLogger(__name__)

_RESULTS_TOKEN = "work/token"


def get_token_path(results_directory: Path) -> Path:
    """Return the token file in `.snakemake`, renewed unless `results_directory` has its copy."""
    name = hashlib.sha256(bytes(results_directory)).hexdigest()[:16]
    token_path = Path(".snakemake/lcapose") / name
    if not _has_token(results_directory, token_path):
        write_text(token_path, secrets.token_hex(16))
    return token_path


def store_token(token_path: Path, results_directory: Path) -> None:
    """Record that Snakemake's metadata covers `results_directory` from this run on."""
    if _has_token(results_directory, token_path):
        return
    if any(results_directory.glob("*/work/dataset.h5")):
        logger.warning(
            "Snakemake has no metadata for %s at this path, so all stages run again",
            results_directory,
        )
    copy_file(token_path, results_directory / _RESULTS_TOKEN)


def _has_token(results_directory: Path, token_path: Path) -> bool:
    """Return whether `results_directory` has a copy of the token in `token_path`."""
    copy_path = results_directory / _RESULTS_TOKEN
    if not (token_path.is_file() and copy_path.is_file()):
        return False
    return token_path.read_bytes() == copy_path.read_bytes()
