"""Run one job: `python -m lcapose.pipeline.stages STAGE JOB_JSON RESULTS_DIRECTORY LOG_PATH`."""

import json
import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from lcapose.errors import InputError
from lcapose.io.generated_files import record_file
from lcapose.pipeline.user_output import configure_warning_output, select_result_files
from lcapose.runtime.process import pause_garbage_collection
from lcapose.runtime.progress import emit_progress_event

logger = logging.getLogger("lcapose")

# The libraries read these on import. Parallelism comes from jobs rather than library threads, so
# floating-point sums do not depend on the core count.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
_JAX_CPU_ENVIRONMENT = {"NPROC": "1", "JAX_PLATFORMS": "cpu"}
_ACCELERATED_STAGES = ("train_compact",)  # JAX selects their device and thread count


def main(stage: str, job_json: str, results_directory: str, log_path: str) -> int:
    """Run `stage` on the `Job` whose fields are in `job_json`, and return the exit status."""
    os.environ.update(_ENVIRONMENT)
    if stage not in _ACCELERATED_STAGES:
        os.environ.update(_JAX_CPU_ENVIRONMENT)
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")  # Lustre and some NFS lack flock
    configure_warning_output()
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.FileHandler(log_path, "w", encoding="utf-8"))
    fields = json.loads(job_json)
    logger.info("%s %s", stage, json.dumps(fields["settings"], sort_keys=True))
    with pause_garbage_collection():
        from lcapose.pipeline.stages.job import Job

        module = import_module(f"{__package__}.{stage}")
    fields["data_directory"] = Path(fields["data_directory"])
    job = Job(**fields, log_path=log_path)
    try:
        module.run(job)
        output_paths = [path for name in job.outputs for path in job.get_output_paths(name)]
        for path in select_result_files(output_paths, Path(results_directory)):
            record_file(path)
    except (InputError, OSError) as error:
        logger.error("%s", error)
        return 1
    except Exception:
        logger.exception("stage %s failed", stage)
        return 1
    emit_progress_event(job=log_path, fraction=1)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
