"""Embed one shard's new photos, into checkpoints of the index that the workflow keeps."""

import json
from pathlib import Path

from lcapose.config.index import IndexConfig
from lcapose.pipeline.stages.job import Job
from lcapose.retrieval.indexing import IndexBuilder, list_photos
from lcapose.runtime.atomic_write import write_text


def run(job: Job) -> None:
    """Write `summary`, which counts the embedded photos and lists the unreadable ones."""
    config = job.get_config(IndexConfig)
    paths, _ = list_photos([Path(str(config.directory)).expanduser()])
    builder = IndexBuilder(Path(job.settings["store"]), config.model, job.threads)
    builder.add_photos(job.get_shuffled_shard(paths), job.track_progress)
    summary = {"embedded": builder.summary.embedded_count, "skipped": builder.summary.errors}
    write_text(job.get_output_path("summary"), json.dumps(summary, indent=1))
