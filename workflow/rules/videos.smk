# Apply a model to a directory of videos, with one job for each.

from lcapose.pipeline.planning.videos import VideoJobs
from lcapose.runtime.fingerprint import compute_fingerprint

video_jobs = VideoJobs(plan)


rule predict_video:
    """Predict one video.

    Exit statuses 1 and 2 mean that frames or outputs were skipped. The job then succeeds with an
    empty file for each missing output, so that the other jobs continue, and `videos` reports it.
    """
    input:
        **graph.declare_inputs(
            "predict_video",
            model=StageInput(lambda wildcards: video_jobs.model_path, ["publish_model"]),
            backbone=StageInput(
                lambda wildcards: [BACKBONE] if video_jobs.needs_backbone else [],
                ["fetch_backbone"],
            ),
            token=TOKEN,
        ),
    output:
        video_jobs.get_output_paths(),
    log:
        get_log_path("videos/{video}"),
    benchmark:
        get_benchmark_path("videos/{video}")
    wildcard_constraints:
        video=r".+(?<!\.dlc)",
    conda:
        ENVIRONMENT
    threads: 2
    resources:
        **estimate_resources(minutes=240, base_mb=2500, input_factor=0),
    params:
        settings=lambda wildcards: video_jobs.describe_dependencies(wildcards.video),
        code=lambda wildcards: compute_fingerprint("lcapose.cli.predict"),
        command=lambda wildcards, input, output, threads: video_jobs.build_command(
            wildcards.video, model_path=input.model, output_paths=output, threads=threads
        ),
    shell:
        "{params.command} 2>&1 | tee {log:q} || {{ test $? -le 2 && touch {output:q}; }}"


rule videos:
    """Predict every video, and fail at the end if one of them lacks an output."""
    input:
        lambda wildcards: video_jobs.list_all_outputs(on_error=exit_with_error),
    log:
        get_log_path("videos"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        cleanup=video_jobs.build_cleanup_command(),
    shell:
        """
        {params.cleanup} >{log:q}
        if test -s {log:q}; then
            echo "lcapose: these outputs failed (see logs/videos); the others are complete:" >&2
            cat {log:q} >&2
            exit 1
        fi
        """
