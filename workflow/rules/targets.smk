# Targets for the stages. Each builds its stage and the missing earlier ones, for all data sets
# whose engine has that stage.


rule data:
    """Download or render the data, validate it, and write the splits."""
    input:
        get_dataset_paths("work/test/training.h5"),


rule tokens:
    """Cache the backbone's tokens (network engine)."""
    input:
        select_test_splits(DETECTION_TOKENS, engine="network").paths,
        select_test_splits(POSE_TOKENS, engine="network").paths,


rule mixture:
    """Train the mixture of parts, or import its pretrained weights (hog engine)."""
    input:
        select_test_splits(TRAINED_MIXTURE, engine="hog").paths,


rule candidates:
    """Find the candidates of each stick on the training images (hog engine)."""
    input:
        select_test_splits(CANDIDATES, engine="hog").paths,


rule features:
    """Compute the candidates' descriptors (hog engine)."""
    input:
        select_test_splits(FEATURES, engine="hog").paths,


rule kmeans:
    """Initialize the latent clothing attributes with K-Means (hog engine)."""
    input:
        select_test_splits(KMEANS_CLOTHING, engine="hog").paths,


rule lssvm:
    """Train the clothing models with the latent structured SVM (hog engine)."""
    input:
        select_test_splits(TRAINED_CLOTHING, engine="hog").paths,


rule adjustment:
    """Fit the weights of the local adjustment (hog engine)."""
    input:
        select_test_splits(ADJUSTMENT, engine="hog").paths,


rule model:
    """Train each data set's model.h5."""
    input:
        get_dataset_paths("model.h5"),


rule predictions:
    """Run every method on the test split."""
    input:
        select_test_splits(PREDICTIONS).paths,


rule metrics:
    """Score the test split, and write each data set's metrics.md."""
    input:
        get_dataset_paths("metrics.md"),


rule validation:
    """Train and score on the cross-validation folds, without the test split."""
    input:
        get_dataset_paths("validation.md"),


rule ablation:
    """Compare each ablation with the default settings, on the validation folds."""
    input:
        get_dataset_paths("ablation.md"),


rule papers:
    """Write papers.html: the two papers' results beside ours. Use it with config/released.yaml."""
    input:
        rules.write_papers.output,


rule ship:
    """Replace the models in the package. Use it with config/people.yaml or config/shipped.yaml."""
    input:
        **graph.declare_inputs(
            "ship", model=StageInput(get_dataset_paths("model.h5"), ["publish_model"])
        ),
    output:
        shipped=plan.get_path("work/shipped.txt"),
    log:
        get_log_path("ship"),
    benchmark:
        get_benchmark_path("ship")
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **estimate_resources(minutes=5),
    params:
        **graph.declare_params("ship", "datasets"),
    shell:
        "{params.command} {log:q}"
