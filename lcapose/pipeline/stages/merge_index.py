"""Merge the shards' checkpoints into the index that the workflow keeps, and publish a copy.

Snakemake deletes a job's outputs before it runs, so the index that later runs reuse is not one.
"""

import logging
from pathlib import Path

from lcapose.config.index import IndexConfig
from lcapose.pipeline.stages.job import Job
from lcapose.retrieval.index_file import copy_index
from lcapose.retrieval.indexing import update_index

logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Write `index`, with exactly the photos that are in `index.directory` now."""
    config = job.get_config(IndexConfig)
    store_path = Path(job.settings["store"])
    summary = update_index(
        Path(str(config.directory)).expanduser(),
        store_path,
        model=config.model,
        prune=True,
        force=True,
        threads=job.threads,
    )
    copy_index(store_path, job.get_output_path("index"))
    logger.info("%s", summary)
