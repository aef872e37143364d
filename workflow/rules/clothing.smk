# The latent clothing attribute model, for each of its presets.


rule describe_candidates:
    """Compute the candidates' descriptors."""
    input:
        **graph.declare_inputs(
            "describe_candidates",
            training=TRAINING,
            candidates=select_artifact("find_candidates", "candidates/{shard}.h5"),
        ),
    output:
        features=plan.get_work_pattern("features/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/describe_candidates-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/describe_candidates-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=10),
    params:
        **graph.declare_params("describe_candidates", "descriptor_sticks"),
    shell:
        "{params.command} {log:q}"


rule group_clothing:
    """Initialize the latent attribute values with K-Means."""
    input:
        **graph.declare_inputs(
            "group_clothing",
            training=TRAINING,
            features=FEATURES,
        ),
    output:
        clothing=plan.get_work_pattern("{preset}/kmeans.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/group_clothing-{preset}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/group_clothing-{preset}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=10),
    params:
        **graph.declare_params("group_clothing", FeatureConfig, PresetAttributesConfig, "seed"),
    shell:
        "{params.command} {log:q}"


rule relabel:
    """Run one round of the latent structured SVM. Round 0 keeps the K-Means labels."""
    input:
        **graph.declare_inputs(
            "relabel",
            clothing=StageInput(get_previous_clothing_path, ["group_clothing", "relabel"]),
            features=FEATURES,
        ),
    output:
        clothing=plan.get_work_pattern("{preset}/round{round}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/relabel-{preset}-{round}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/relabel-{preset}-{round}")
    wildcard_constraints:
        round=r"\d+",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, input_factor=4),
    params:
        **graph.declare_params("relabel", LearningConfig, "seed", progress_weight=12),
    shell:
        "{params.command} {log:q}"
