"""Copy the trained model from the work directory to its public path."""

from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import copy_file


def run(job: Job) -> None:
    """Copy the input `model` to the output `model`."""
    copy_file(job.get_input_path("model"), job.get_output_path("model"))
