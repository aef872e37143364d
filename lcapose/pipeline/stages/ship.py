"""Copy trained models into the package, as its shipped models."""

from lcapose.errors import InputError
from lcapose.model import SHIPPED_MODEL_DIRECTORY, SHIPPED_MODEL_NAMES
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import copy_file, write_text


def run(job: Job) -> None:
    """Replace the shipped model of each data set's name, and list the names in `shipped`."""
    if not set(job.datasets) <= set(SHIPPED_MODEL_NAMES):
        raise InputError(
            f"`datasets` is {', '.join(job.datasets)}, but the target `ship` needs "
            "--configfile config/shipped.yaml or config/people.yaml"
        )
    for name, path in zip(job.datasets, job.get_input_paths("model"), strict=True):
        copy_file(path, SHIPPED_MODEL_DIRECTORY / f"{name}.h5")
    write_text(job.get_output_path("shipped"), "\n".join(job.datasets))
