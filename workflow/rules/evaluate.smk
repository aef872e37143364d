# Test inference, metrics and the report.

SCORE_RULES = ["score_test", "score_network"]
REPORTED_PRESET = METHODS[get_default_method(METHODS)].preset
TEST_INPUTS = {
    **select_score_inputs(get_test_split),
    "training": select_first_split(TRAINING, get_test_split),
    "model": select_first_split(MODEL, get_test_split),
}
TEST_OUTPUTS = {
    "json": plan.get_path("{dataset}/metrics.json"),
    "csv": mark_result("{dataset}/metrics.csv", "Test results", "all metrics"),
    "md": mark_result("{dataset}/metrics.md", "Test results", "tables"),
    "times": plan.get_path("{dataset}/times.json"),
    "truth": plan.get_path("{dataset}/truth.json"),
}


rule predict:
    """Run every method on one shard of the test split or of a validation fold."""
    input:
        **graph.declare_inputs(
            "predict",
            truth=TRUTH,
            model=MODEL,
        ),
    output:
        predictions=plan.get_work_pattern("predictions/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/predict-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/predict-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, input_factor=10),
    params:
        **graph.declare_params(
            "predict",
            EvaluationConfig,
            "methods",
            progress_weight=8,
            shard_patterns=["predictions/*of*.h5"],
        ),
    shell:
        "{params.command} {log:q}"


rule measure_baselines:
    """Measure the candidates' oracle error, and assign the K-Means groups."""
    input:
        **graph.declare_inputs(
            "measure_baselines",
            truth=TRUTH,
            model=MODEL,
            predictions=PREDICTION_SHARD,
            clothing=KMEANS_CLOTHING,
        ),
    output:
        baselines=plan.get_work_pattern("baselines/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/measure_baselines-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/measure_baselines-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=30, input_factor=10),
    params:
        **graph.declare_params("measure_baselines"),
    shell:
        "{params.command} {log:q}"


rule score_test:
    """Compute the metrics of the test split."""
    input:
        **graph.declare_inputs("score_test", **TEST_INPUTS),
    output:
        **TEST_OUTPUTS,
        predictions=get_prediction_patterns(get_engine_methods("hog")),
    log:
        get_log_path("{dataset}/score_test"),
    benchmark:
        get_benchmark_path("{dataset}/score_test")
    wildcard_constraints:
        dataset=get_dataset_constraint("hog"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params("score_test", "test.splits", module="score"),
    shell:
        "{params.command} {log:q}"


use rule score_test as score_network with:
    input:
        **graph.declare_inputs("score_network", **TEST_INPUTS),
    output:
        **TEST_OUTPUTS,
        predictions=get_prediction_patterns(["final"]),
    wildcard_constraints:
        dataset=get_dataset_constraint("network", "compact"),
    params:
        **graph.declare_params("score_network", "test.splits", module="score"),


rule score_validation:
    """Compute the same metrics over the pooled validation folds."""
    input:
        **graph.declare_inputs("score_validation", **select_score_inputs(get_validation_splits)),
    output:
        json=plan.get_path("{dataset}/validation.json"),
        csv=plan.get_path("{dataset}/validation.csv"),
        md=mark_result("{dataset}/validation.md", "Validation", "tables"),
    log:
        get_log_path("{dataset}/score_validation"),
    benchmark:
        get_benchmark_path("{dataset}/score_validation")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params("score_validation", "validation.splits", module="score"),
    shell:
        "{params.command} {log:q}"


rule compare_ablations:
    """Compute paired differences on the validation folds."""
    input:
        **graph.declare_inputs(
            "compare_ablations",
            truth=select_truths(get_validation_splits),
            predictions=select_results(
                "predict", "predictions", get_validation_splits, plan.get_variants
            ),
        ),
    output:
        json=plan.get_path("{dataset}/ablation.json"),
        md=mark_result("{dataset}/ablation.md", "Validation", "ablations"),
    log:
        get_log_path("{dataset}/compare_ablations"),
    benchmark:
        get_benchmark_path("{dataset}/compare_ablations")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=30, input_factor=10),
    params:
        **graph.declare_params("compare_ablations", AblationsConfig, "validation.splits"),
    shell:
        "{params.command} {log:q}"


rule write_report:
    """Write one self-contained HTML page."""
    input:
        **graph.declare_inputs(
            "write_report",
            metrics=StageInput(get_dataset_paths("metrics.json"), SCORE_RULES),
            times=StageInput(get_dataset_paths("times.json"), SCORE_RULES),
            truth=select_test_splits(TRUTH),
            predictions=select_test_splits(PREDICTIONS),
            training=select_test_splits(TRAINING),
            training_predictions=select_test_splits(TRAINING_PREDICTIONS),
            model=select_test_splits(MODEL),
            mixture=select_test_splits(TRAINED_MIXTURE, engine="hog"),
            clothing=select_test_splits(select_last_round(REPORTED_PRESET), engine="hog"),
        ),
    output:
        report=mark_result("report.html", "Report", "page"),
    log:
        get_log_path("write_report"),
    benchmark:
        get_benchmark_path("write_report")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params("write_report", "datasets"),
    shell:
        "{params.command} {log:q}"
