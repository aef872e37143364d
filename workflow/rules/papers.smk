# The page that sets the results of the `hog` engine beside those of the two papers.


rule sweep_adjustment:
    """Measure the time and the poses of the paper's adjustment for several values of its N."""
    input:
        **graph.declare_inputs(
            "sweep_adjustment", truth=TRUTH, model=MODEL, predictions=PREDICTION_SHARD
        ),
    output:
        sweeps=plan.get_work_pattern("sweeps/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/sweep_adjustment-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/sweep_adjustment-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=30, input_factor=10),
    params:
        **graph.declare_params("sweep_adjustment"),
    shell:
        "{params.command} {log:q}"


rule score_papers:
    """Score the test split in the papers' terms, with the ablations of `lca-paper`."""
    input:
        **graph.declare_inputs(
            "score_papers",
            metrics=StageInput(plan.get_path("{dataset}/metrics.json"), ["score_test"]),
            truth=select_truths(get_test_split),
            predictions=select_results(
                "predict", "predictions", get_test_split, get_paper_variants
            ),
            baselines=select_results("measure_baselines", "baselines", get_test_split),
            sweeps=select_results("sweep_adjustment", "sweeps", get_test_split),
        ),
    output:
        json=plan.get_path("{dataset}/papers.json"),
    log:
        get_log_path("{dataset}/score_papers"),
    benchmark:
        get_benchmark_path("{dataset}/score_papers")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params("score_papers", AblationsConfig, AdjustmentConfig),
    shell:
        "{params.command} {log:q}"


rule write_papers:
    """Write the page that follows the two papers, and its tables as Markdown."""
    input:
        **graph.declare_inputs(
            "write_papers",
            scores=StageInput(get_paper_score_paths, ["score_papers"]),
            truth=select_test_splits(TRUTH, engine="hog"),
            predictions=select_test_splits(PREDICTIONS, engine="hog"),
        ),
    output:
        html=mark_result("papers.html", "The papers", "page"),
        md=mark_result("papers.md", "The papers", "tables"),
    log:
        get_log_path("write_papers"),
    benchmark:
        get_benchmark_path("write_papers")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params("write_papers", "datasets"),
    shell:
        "{params.command} {log:q}"
