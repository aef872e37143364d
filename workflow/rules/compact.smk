# The compact engine: pack the images, train each network on them, and export the model.

PACKED_IMAGES = select_shards("pack_images", "packed")
INITIAL_MODEL = StageInput(
    get_initial_model_path, producers=[], selectors=["compact.initial_model"]
)
COMPACT_POSE = select_artifact("train_compact", "compact/pose.h5")
COMPACT_DETECTOR = select_artifact("train_compact", "compact/detector.h5")
COMPACT_CLASSIFIERS = select_if(
    lambda wildcards: plan.get_definition(wildcards.dataset).named_attributes,
    select_artifact("learn_compact_attributes", "compact-attributes.h5"),
)


rule pack_images:
    """Resize and crop one shard of the training images."""
    input:
        **graph.declare_inputs("pack_images", training=TRAINING),
    output:
        packed=plan.get_work_pattern("packed/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/pack_images-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/pack_images-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=120, base_mb=2000, input_factor=100),
    params:
        **graph.declare_params(
            "pack_images", PackingConfig, progress_weight=5, shard_patterns=["packed/*of*.h5"]
        ),
    shell:
        "{params.command} {log:q}"


rule train_compact:
    """Train one compact network, on a GPU if JAX finds one."""
    input:
        **graph.declare_inputs(
            "train_compact",
            packed=PACKED_IMAGES,
            backbone=StageInput(BACKBONE, ["fetch_backbone"]),
            initial_model=INITIAL_MODEL,
        ),
    output:
        trained=plan.get_work_pattern("compact/{network}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/train_compact-{network}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/train_compact-{network}")
    wildcard_constraints:
        network="|".join(COMPACT_NETWORKS),
    conda:
        ENVIRONMENT
    # All local cores, so that it runs alone: JAX reserves most of a GPU's memory.
    threads: lambda wildcards: 1024 if workflow.local_exec else 8
    resources:
        **estimate_resources(minutes=240, base_mb=4000, input_factor=15),
    params:
        **graph.declare_params(
            "train_compact",
            NetworkScheduleConfig,
            "seed",
            progress_weight=85,
        ),
    shell:
        "{params.command} {log:q}"


rule learn_compact_attributes:
    """Train the classifiers of the named clothing attributes, along the compact poses."""
    input:
        **graph.declare_inputs(
            "learn_compact_attributes",
            training=TRAINING,
            backbone=StageInput(BACKBONE, ["fetch_backbone"]),
            pose=COMPACT_POSE,
            detector=COMPACT_DETECTOR,
        ),
    output:
        attributes=plan.get_work_pattern("compact-attributes.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/learn_compact_attributes"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/learn_compact_attributes")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, base_mb=1500, input_factor=10),
    params:
        **graph.declare_params("learn_compact_attributes"),
    shell:
        "{params.command} {log:q}"


rule export_compact:
    """Select the threshold, and export the compact model as one file."""
    input:
        **graph.declare_inputs(
            "export_compact",
            training=TRAINING,
            pose=COMPACT_POSE,
            detector=COMPACT_DETECTOR,
            attributes=COMPACT_CLASSIFIERS,
        ),
    output:
        model=plan.get_work_pattern("model.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/export_compact"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/export_compact")
    wildcard_constraints:
        dataset=get_dataset_constraint("compact"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, base_mb=1000, input_factor=10),
    params:
        **graph.declare_params("export_compact", ThresholdConfig),
    shell:
        "{params.command} {log:q}"
