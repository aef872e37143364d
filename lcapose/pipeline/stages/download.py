"""Verify or download the published data sets."""

import json

from lcapose.datasets.download import ensure_datasets
from lcapose.datasets.registry import PUBLISHED_DATASETS
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import write_text


def run(job: Job) -> None:
    """Ensure the job's published sources, and write their digests to the output `manifest`."""
    datasets = [PUBLISHED_DATASETS[name] for name in job.published_sources]
    ensure_datasets(datasets, job.data_directory, job.download_host)
    digests = {dataset.directory_name: dataset.digest for dataset in datasets}
    write_text(job.get_output_path("manifest"), json.dumps(digests, indent=1))
