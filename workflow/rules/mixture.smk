# The mixture of parts: rounds of sharded mining and solving, then the candidates.


rule start_mixture:
    """Initialize the part types and anchors from the labels."""
    input:
        **graph.declare_inputs("start_mixture", training=TRAINING),
    output:
        mixture=plan.get_work_pattern("mixture/round0.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/start_mixture"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/start_mixture")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=10, input_factor=10),
    params:
        **graph.declare_params("start_mixture", StructureConfig, "seed"),
    shell:
        "{params.command} {log:q}"


rule mine_examples:
    """Mine positives, incorrect poses and false positives with the previous weights."""
    input:
        **graph.declare_inputs(
            "mine_examples",
            training=TRAINING,
            mixture=PREVIOUS_MIXTURE,
        ),
    output:
        examples=temp(get_model_paths("examples{round}/{shard}")),
    log:
        get_log_path("{dataset}/{split}/{variant}/mine_examples-{round}-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/mine_examples-{round}-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, base_mb=2000, input_factor=10),
    params:
        **graph.declare_params(
            "mine_examples",
            MiningConfig,
            "seed",
            progress_weight=40,
            shard_patterns=["mixture/round1.h5", "mixture/examples*/*of*.h5"],
        ),
    shell:
        "{params.command} {log:q}"


rule solve_mixture:
    """Solve the SVM on the mined examples, concatenated in shard order."""
    input:
        **graph.declare_inputs(
            "solve_mixture",
            mixture=PREVIOUS_MIXTURE,
            support=StageInput(get_previous_support_paths, ["solve_mixture"]),
            examples=StageInput(get_example_paths, ["mine_examples"]),
        ),
    output:
        mixture=plan.get_work_pattern("mixture/round{round}.h5"),
        support=temp(get_model_paths("support{round}")),
    log:
        get_log_path("{dataset}/{split}/{variant}/solve_mixture-{round}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/solve_mixture-{round}")
    conda:
        ENVIRONMENT
    threads: 2  # one for the full model, and one for the two fold models in turn
    resources:
        **estimate_resources(minutes=10, input_factor=2),
    params:
        **graph.declare_params("solve_mixture", SolverConfig, "seed", progress_weight=15),
    shell:
        "{params.command} {log:q}"


rule import_weights:
    """Import pretrained weights instead of training."""
    input:
        **graph.declare_inputs("import_weights", token=TOKEN, downloaded=DOWNLOADED_WEIGHTS),
    output:
        mixture=plan.get_work_pattern("mixture/released.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/import_weights"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/import_weights")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5),
    params:
        **graph.declare_params("import_weights", "weights_digest"),
    shell:
        "{params.command} {log:q}"


rule find_candidates:
    """Find candidates for each stick of each training instance."""
    input:
        **graph.declare_inputs(
            "find_candidates",
            training=TRAINING,
            mixture=TRAINED_MIXTURE,
        ),
    output:
        candidates=plan.get_work_pattern("candidates/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/find_candidates-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/find_candidates-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, base_mb=1500, input_factor=10),
    params:
        **graph.declare_params(
            "find_candidates",
            SearchConfig,
            CandidatePoolConfig,
            SamplingConfig,
            "seed",
            progress_weight=6,
            shard_patterns=["candidates/*of*.h5"],
        ),
    shell:
        "{params.command} {log:q}"


rule score_backgrounds:
    """Score held-out instances and negative images, to calibrate the threshold."""
    input:
        **graph.declare_inputs(
            "score_backgrounds",
            training=TRAINING,
            mixture=TRAINED_MIXTURE,
        ),
    output:
        alarms=plan.get_work_pattern("alarms/{shard}.h5"),
        scores=plan.get_work_pattern("scores/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/score_backgrounds-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/score_backgrounds-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params(
            "score_backgrounds", SearchConfig, "seed", shard_patterns=["alarms/*of*.h5"]
        ),
    shell:
        "{params.command} {log:q}"
