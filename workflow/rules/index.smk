# Index a directory of photos for search by clothing, in `shards` jobs.

from lcapose.pipeline.planning.index import IndexJobs

index_jobs = IndexJobs(plan)


rule embed_photos:
    """Embed the people in one shard's new or changed photos."""
    input:
        **graph.declare_inputs(
            "embed_photos", backbone=StageInput(BACKBONE, ["fetch_backbone"]), token=TOKEN
        ),
    output:
        summary=index_jobs.get_shard_path(),
    log:
        get_log_path("index/embed_photos-{shard}"),
    benchmark:
        get_benchmark_path("index/embed_photos-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=index_jobs.estimate_memory,
        runtime=index_jobs.estimate_shard_minutes,
    params:
        **index_jobs.declare_params("embed_photos"),
    shell:
        "{params.command} {log:q}"


rule merge_index:
    """Merge the shards with the rows of earlier runs."""
    input:
        **graph.declare_inputs(
            "merge_index", shards=StageInput(index_jobs.list_shard_paths, ["embed_photos"])
        ),
    output:
        index=plan.get_path("index.h5"),
    log:
        get_log_path("index/merge_index"),
    benchmark:
        get_benchmark_path("index/merge_index")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=index_jobs.estimate_memory,
        runtime=60,
    params:
        **index_jobs.declare_params("merge_index"),
    shell:
        "{params.command} {log:q}"


rule index:
    """Index the photos in `index.directory`, for `lcapose search`."""
    input:
        plan.get_path("index.h5"),
