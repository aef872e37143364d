"""Verify or download the weights of Yang and Ramanan's release 1.3."""

from lcapose.config.mixture import RELEASED_WEIGHTS
from lcapose.datasets.download import ensure_datasets
from lcapose.datasets.registry import PUBLISHED_DATASETS
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import copy_file


def run(job: Job) -> None:
    """Ensure the release in `data_dir`, and copy the job's model to the output `weights`."""
    release = PUBLISHED_DATASETS["released-weights"]
    ensure_datasets([release], job.data_directory, job.download_host)
    file_name = RELEASED_WEIGHTS[job.wildcards["weights"]].file_name
    copy_file(
        job.data_directory / release.directory_name / file_name, job.get_output_path("weights")
    )
