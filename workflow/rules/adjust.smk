# The fitted adjustment, the refinement, and the export of the model.

ADJUSTMENT = select_artifact("fit_adjustment", "adjustment.h5")
REFINEMENT = select_artifact("fit_refinement", "refinement.h5")


rule record_adjustments:
    """Record the adjustment's options and cues on the training instances."""
    input:
        **graph.declare_inputs(
            "record_adjustments",
            training=TRAINING,
            mixture=TRAINED_MIXTURE,
            clothing=select_last_round(get_step_preset("adjust_fitted")),
            features=select_artifact("describe_candidates", "features/{shard}.h5"),
        ),
    output:
        decisions=plan.get_work_pattern("decisions/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/record_adjustments-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/record_adjustments-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=20),
    params:
        **graph.declare_params("record_adjustments"),
    shell:
        "{params.command} {log:q}"


rule fit_adjustment:
    """Fit the weights of the adjustment's cues."""
    input:
        **graph.declare_inputs(
            "fit_adjustment",
            decisions=select_shards(
                "record_adjustments", "decisions", sharded_by="find_candidates"
            ),
        ),
    output:
        adjustment=plan.get_work_pattern("adjustment.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/fit_adjustment"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/fit_adjustment")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5, input_factor=4),
    params:
        **graph.declare_params("fit_adjustment", AdjustmentFitConfig),
    shell:
        "{params.command} {log:q}"


rule fit_refinement:
    """Fit the regression from patches to keypoint offsets."""
    input:
        **graph.declare_inputs(
            "fit_refinement",
            training=TRAINING,
            features=FEATURES,
        ),
    output:
        refinement=plan.get_work_pattern("refinement.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/fit_refinement"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/fit_refinement")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=10, input_factor=3),
    params:
        **graph.declare_params("fit_refinement"),
    shell:
        "{params.command} {log:q}"


rule export_model:
    """Export the hog model as one file."""
    input:
        **graph.declare_inputs(
            "export_model",
            training=TRAINING,
            mixture=TRAINED_MIXTURE,
            alarms=select_shards("score_backgrounds", "alarms"),
            scores=select_shards("score_backgrounds", "scores"),
            clothing_labels=CLOTHING_LABELS,
            candidates=select_if(get_used_presets, CANDIDATES),
            clothing=TRAINED_CLOTHING,
            adjustment=select_fitted_step("adjust_fitted", "adjust", ADJUSTMENT),
            refinement=select_fitted_step("refine_joints", "refine", REFINEMENT),
        ),
    output:
        model=plan.get_work_pattern("model.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/export_model"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/export_model")
    wildcard_constraints:
        dataset=get_dataset_constraint("hog"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5),
    params:
        **graph.declare_params(
            "export_model", SearchConfig, CandidatePoolConfig, AdjustmentConfig, ThresholdConfig
        ),
    shell:
        "{params.command} {log:q}"


rule publish_model:
    """Copy the model of the full training split to the data set's directory."""
    input:
        **graph.declare_inputs("publish_model", model=select_first_split(MODEL, get_test_split)),
    output:
        model=plan.get_path("{dataset}/model.h5"),
    log:
        get_log_path("{dataset}/publish_model"),
    benchmark:
        get_benchmark_path("{dataset}/publish_model")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5),
    params:
        **graph.declare_params("publish_model"),
    shell:
        "{params.command} {log:q}"
