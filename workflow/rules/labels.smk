# Predictions on the training images of custom data sets, which the report compares with the labels.

TRAINING_PREDICTIONS = select_if(
    lambda wildcards: plan.get_definition(wildcards["dataset"]).annotations,
    select_shards("predict_training", "training-predictions"),
)


rule predict_training:
    """Run the model on one shard of its own training images."""
    input:
        **graph.declare_inputs("predict_training", training=TRAINING, model=MODEL),
    output:
        training_predictions=plan.get_work_pattern("training-predictions/{shard}.h5"),
    log:
        get_log_path("{dataset}/{split}/{variant}/predict_training-{shard}"),
    benchmark:
        get_benchmark_path("{dataset}/{split}/{variant}/predict_training-{shard}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=60, input_factor=10),
    params:
        **graph.declare_params(
            "predict_training",
            progress_weight=4,
            shard_patterns=["training-predictions/*of*.h5"],
        ),
    shell:
        "{params.command} {log:q}"
