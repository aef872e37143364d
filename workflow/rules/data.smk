# Obtain, validate and split the data.


rule download:
    """Verify or download the published data sets. Local, as nodes are often offline."""
    input:
        **graph.declare_inputs("download", token=TOKEN),
    output:
        manifest=plan.get_path("{dataset}/work/download.json"),
    log:
        get_log_path("{dataset}/download"),
    benchmark:
        get_benchmark_path("{dataset}/download")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1024  # all cores, so that it runs alone: data sets share their sources
    resources:
        **estimate_resources(minutes=60),
    params:
        **graph.declare_params("download", "published_sources"),
    shell:
        "{params.command} {log:q}"


rule download_weights:
    """Verify or download Yang and Ramanan's pretrained weights."""
    input:
        **graph.declare_inputs("download_weights", token=TOKEN),
    output:
        weights=plan.get_path("work/weights/{weights}.mat"),
    log:
        get_log_path("download_weights-{weights}"),
    benchmark:
        get_benchmark_path("download_weights-{weights}")
    wildcard_constraints:
        weights="|".join(RELEASED_WEIGHTS),
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1024  # runs alone, like `download`: Buffy and PARSE are in the same archive
    resources:
        **estimate_resources(minutes=60),
    params:
        **graph.declare_params("download_weights"),
    shell:
        "{params.command} {log:q}"


rule draw_figures:
    """Render the synthetic data set."""
    input:
        **graph.declare_inputs("draw_figures", token=TOKEN),
    output:
        figures=plan.get_path("{dataset}/work/figures.h5"),
        # Snakemake would delete a directory output, including the files that a user added to it.
        images=touch(plan.get_path("{dataset}/figures/.complete")),
    log:
        get_log_path("{dataset}/draw_figures"),
    benchmark:
        get_benchmark_path("{dataset}/draw_figures")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20),
    params:
        **graph.declare_params("draw_figures", SyntheticConfig, "seed"),
    shell:
        "{params.command} {log:q}"


rule prepare_dataset:
    """Read and validate the labels and images, and assign the folds."""
    input:
        **graph.declare_inputs(
            "prepare_dataset",
            downloaded=StageInput(plan.get_path("{dataset}/work/download.json"), ["download"]),
            figures=SYNTHETIC_IMAGES,
        ),
    output:
        dataset=plan.get_path("{dataset}/work/dataset.h5"),
        summary=mark_result("{dataset}/data.txt", "Data", "summary"),
    log:
        get_log_path("{dataset}/prepare_dataset"),
    benchmark:
        get_benchmark_path("{dataset}/prepare_dataset")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, base_mb=2000),
    params:
        **graph.declare_params("prepare_dataset", DatasetConfig, "seed"),
    shell:
        "{params.command} {log:q}"


rule split_dataset:
    """Write the test split, or a validation fold that excludes the test images."""
    input:
        **graph.declare_inputs(
            "split_dataset",
            dataset=StageInput(plan.get_path("{dataset}/work/dataset.h5"), ["prepare_dataset"]),
        ),
    output:
        training=TRAINING.paths,
        truth=TRUTH.paths,
        clothing_labels=CLOTHING_LABELS.paths,
    log:
        get_log_path("{dataset}/{split}/split_dataset"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/split_dataset")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=10, input_factor=10),
    params:
        **graph.declare_params("split_dataset"),
    shell:
        "{params.command} {log:q}"
