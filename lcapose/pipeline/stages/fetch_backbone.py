"""Verify or download the backbone, so that later jobs need no internet access."""

import json

from lcapose.engines.network.download import DIGEST, REPOSITORY, fetch_weights
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import write_text


def run(job: Job) -> None:
    """Write the `backbone` marker, which records the digest of the weights."""
    fetch_weights()
    write_text(job.get_output_path("backbone"), json.dumps({REPOSITORY: DIGEST}))
