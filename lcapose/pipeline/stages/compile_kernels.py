"""Fill the kernel cache before the first job, so that concurrent jobs only read it."""

from contextlib import suppress

from lcapose.pipeline.stages.job import Job
from lcapose.runtime.jit import get_cache_directory


def run(job: Job) -> None:
    """Compile all kernels in up to `job.threads` processes, unless an earlier run has done so."""
    completion_marker = get_cache_directory("lcapose.engines.hog.warm_up")
    if completion_marker.is_dir():
        return
    from lcapose.engines.hog.warm_up import compile_all_kernels  # slow to import

    compile_all_kernels(job.threads)
    with suppress(OSError):  # an unwritable cache is no error
        completion_marker.mkdir()
