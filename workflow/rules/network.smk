# The network engine: cache the backbone's tokens of augmented views, and train the heads on them.

TRAINING_PLAN = select_artifact("plan_views", "recipe.h5")
DETECTION_TOKENS = select_shards("cache_tokens", "finder-tokens")
POSE_TOKENS = select_shards("cache_tokens", "pose-tokens")
DETECTION_HEAD = select_artifact("train_finder", "finder.h5")
POSE_HEAD = select_artifact("train_pose", "pose.h5")
REFINEMENT_HEAD = select_if(
    lambda wildcards: get_config(wildcards).network.use_refinement_head,
    select_artifact("train_pixel", "pixel.h5"),
)
ATTRIBUTE_CLASSIFIERS = select_if(
    lambda wildcards: plan.get_definition(wildcards.dataset).named_attributes,
    select_artifact("learn_attributes", "attributes.h5"),
)


rule fetch_backbone:
    """Verify or download the backbone. Local, as nodes are often offline."""
    input:
        **graph.declare_inputs("fetch_backbone", token=TOKEN),
    output:
        backbone=BACKBONE,
    log:
        get_log_path("fetch_backbone"),
    benchmark:
        get_benchmark_path("fetch_backbone")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=30),
    params:
        **graph.declare_params("fetch_backbone"),
    shell:
        "{params.command} {log:q}"


rule plan_views:
    """Derive input sizes, augmentation and view counts from the labels."""
    input:
        **graph.declare_inputs("plan_views", training=TRAINING),
    output:
        recipe=plan.get_work_pattern("recipe.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/plan_views"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/plan_views")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5, input_factor=10),
    params:
        **graph.declare_params("plan_views", AugmentationConfig),
    shell:
        "{params.command} {log:q}"


rule cache_tokens:
    """Compute the backbone's tokens for one shard of a head's training views."""
    input:
        **graph.declare_inputs(
            "cache_tokens",
            training=TRAINING,
            recipe=TRAINING_PLAN,
            backbone=StageInput(BACKBONE, ["fetch_backbone"]),
        ),
    output:
        tokens=plan.get_work_pattern("{head}-tokens/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/cache_tokens-{head}-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/cache_tokens-{head}-{shard}")
    priority: 1  # the longest job waits for it
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, base_mb=1000, input_factor=10),
    params:
        **graph.declare_params(
            "cache_tokens", "seed", progress_weight=34, shard_patterns=["*-tokens/*of*.h5"]
        ),
    shell:
        "{params.command} {log:q}"


rule train_finder:
    """Train the detection head, which predicts centres and boxes from an image's tokens."""
    input:
        **graph.declare_inputs(
            "train_finder",
            training=TRAINING,
            recipe=TRAINING_PLAN,
            tokens=DETECTION_TOKENS,
        ),
    output:
        trial=plan.get_work_pattern("trial-finder.h5"),
        finder=plan.get_work_pattern("finder.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/train_finder"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/train_finder")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, base_mb=1500, input_factor=0),
    params:
        **graph.declare_params(
            "train_finder", HeadConfig, OptimizerConfig, "seed", progress_weight=9
        ),
    shell:
        "{params.command} {log:q}"


rule train_pose:
    """Train the pose head, which predicts keypoint heatmaps from a crop's tokens."""
    input:
        **graph.declare_inputs("train_pose", recipe=TRAINING_PLAN, tokens=POSE_TOKENS),
    output:
        pose=plan.get_work_pattern("pose.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/train_pose"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/train_pose")
    priority: 2  # the longest job
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, base_mb=1500, input_factor=0),
    params:
        **graph.declare_params(
            "train_pose", HeadConfig, OptimizerConfig, "seed", progress_weight=22
        ),
    shell:
        "{params.command} {log:q}"


rule train_pixel:
    """Train the refinement head, which corrects a keypoint from a pixel patch."""
    input:
        **graph.declare_inputs(
            "train_pixel",
            training=TRAINING,
            recipe=TRAINING_PLAN,
        ),
    output:
        pixel=plan.get_work_pattern("pixel.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/train_pixel"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/train_pixel")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, base_mb=1500, input_factor=10),
    params:
        **graph.declare_params("train_pixel", OptimizerConfig, "seed", progress_weight=15),
    shell:
        "{params.command} {log:q}"


rule score_finder:
    """Score held-out instances and false positives, to calibrate the threshold."""
    input:
        **graph.declare_inputs(
            "score_finder",
            training=TRAINING,
            recipe=TRAINING_PLAN,
            trial=select_artifact("train_finder", "trial-finder.h5"),
            pose=POSE_HEAD,
        ),
    output:
        scores=plan.get_work_pattern("finder-scores.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/score_finder"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/score_finder")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, base_mb=1000, input_factor=10),
    params:
        **graph.declare_params("score_finder", InferenceConfig, progress_weight=2),
    shell:
        "{params.command} {log:q}"


rule learn_attributes:
    """Train the classifiers of the named clothing attributes."""
    input:
        **graph.declare_inputs(
            "learn_attributes",
            training=TRAINING,
            recipe=TRAINING_PLAN,
            finder=DETECTION_HEAD,
            pose=POSE_HEAD,
        ),
    output:
        attributes=plan.get_work_pattern("attributes.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/learn_attributes"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/learn_attributes")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20, base_mb=1500, input_factor=10),
    params:
        **graph.declare_params("learn_attributes", InferenceConfig),
    shell:
        "{params.command} {log:q}"


rule export_network:
    """Export the network model as one file."""
    input:
        **graph.declare_inputs(
            "export_network",
            training=TRAINING,
            recipe=TRAINING_PLAN,
            finder=DETECTION_HEAD,
            pose=POSE_HEAD,
            pixel=REFINEMENT_HEAD,
            attributes=ATTRIBUTE_CLASSIFIERS,
            scores=select_artifact("score_finder", "finder-scores.h5"),
        ),
    output:
        model=plan.get_work_pattern("model.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/export_network"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/export_network")
    wildcard_constraints:
        dataset=get_dataset_constraint("network"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5),
    params:
        **graph.declare_params("export_network", InferenceConfig, ThresholdConfig),
    shell:
        "{params.command} {log:q}"
