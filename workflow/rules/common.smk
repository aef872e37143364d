# Paths and input functions that the rules share. A `StageInput` names the rules that write its
# files, and is thereby an edge of the stage graph.

ENVIRONMENT = "../envs/lcapose.yaml"
BACKBONE = plan.get_path("work/backbone.json")


wildcard_constraints:
    dataset="|".join(plan.datasets),
    split=r"test|fold\d",
    variant="|".join([DEFAULT_VARIANT, *plan.ablations]),
    preset="|".join(PRESETS),
    head="finder|pose",
    round=r"[1-9]\d*",
    shard=r"\d+of\d+",


def get_dataset_constraint(*engines):
    """Return a regular expression that matches only the data sets that train one of `engines`."""
    return "|".join(name for engine in engines for name in plan.get_datasets(engine)) or "(?!)"


def get_log_path(name):
    return plan.get_path(f"logs/{name}.log")


def get_benchmark_path(name):
    return plan.get_path(f"benchmarks/{name}.tsv")


def get_dataset_paths(name):
    """Return the path of the file `name` for each data set."""
    return [plan.get_path(f"{dataset}/{name}") for dataset in plan.datasets]


def mark_result(name, category, content):
    """Return the path of the output `name`, marked for `snakemake --report`."""
    labels = {"data set": "{dataset}"} if "{dataset}" in name else {}
    return report(plan.get_path(name), category=category, labels=labels | {"content": content})


def get_split_pattern(name):
    """Return the path pattern of an artifact that all variants of a split share."""
    return plan.get_path(f"{{dataset}}/work/{{split}}/{name}")


def get_config(wildcards):
    """Return the `TrainingConfig` of the job's variant."""
    return plan.get_variant(wildcards).config


def get_default_wildcards(dataset, split):
    return {"dataset": dataset, "split": split, "variant": DEFAULT_VARIANT}


# Constructors of inputs


def select_artifact(producer, name):
    """Select the file `name` that the rule `producer` writes for the job's variant."""

    def get_path(wildcards):
        return graph.get_artifact_path(wildcards, producer, name.format(**wildcards))

    return StageInput(get_path, [producer])


def select_shards(producer, directory, sharded_by=None):
    """Select all shards in `directory`. The rule `sharded_by`, or else `producer`, counts them."""

    def get_paths(wildcards):
        return [
            graph.get_artifact_path(wildcards, producer, f"{directory}/{shard}.h5")
            for shard in shards.get_shard_names(wildcards, sharded_by or producer)
        ]

    return StageInput(get_paths, [producer])


def select_if(condition, stage_input, selectors=()):
    """Select `stage_input` only if `condition(wildcards)`, which reads `selectors`, is true."""

    def get_paths(wildcards):
        return stage_input.get_paths(wildcards) if condition(wildcards) else []

    return stage_input.replace_paths(get_paths, selectors)


def select_test_splits(stage_input, engine=None):
    """Select `stage_input` for the test split of each data set, or of those of `engine`."""

    def get_paths(wildcards):
        return [
            path
            for dataset in plan.get_datasets(engine)
            for path in stage_input.get_paths(get_default_wildcards(dataset, "test"))
        ]

    return stage_input.replace_paths(get_paths)


# Data

TOKEN = StageInput(local(str(plan.token_path)), producers=[])
TRAINING = StageInput(get_split_pattern("training.h5"), ["split_dataset"])
TRUTH = StageInput(get_split_pattern("truth.h5"), ["split_dataset"])
CLOTHING_LABELS = StageInput(get_split_pattern("clothing-labels.h5"), ["split_dataset"])
SYNTHETIC_IMAGES = select_if(
    lambda wildcards: plan.get_definition(wildcards.dataset).synthetic,
    StageInput(plan.get_path("{dataset}/work/figures.h5"), ["draw_figures"]),
)


# The compact networks


def get_initial_model_path(wildcards):
    """Return the model file that `compact.initial_model` names, or [] if it is not set."""
    name = get_config(wildcards).compact.initial_model
    if not name:
        return []
    from lcapose.model import resolve_model_path  # slow to import

    try:
        return local(str(resolve_model_path(name).absolute()))
    except InputError as error:
        exit_with_error(InputError(f"compact.initial_model: {error}"))


# The mixture of parts. The examples and support vectors of its rounds are temporary files, so all
# rounds of a training belong to one variant.


def get_model_paths(*stems):
    """Return a path per stem for the full model and each fold model, to bound a job's memory."""
    return [
        plan.get_work_pattern(f"mixture/{stem}-{model}.h5")
        for stem in stems
        for model in ("whole", "half1", "half2")
    ]


def get_previous_mixture_path(wildcards):
    return plan.get_work_pattern(f"mixture/round{int(wildcards.round) - 1}.h5")


def get_previous_support_paths(wildcards):
    previous_round = int(wildcards.round) - 1
    return get_model_paths(f"support{previous_round}") if previous_round else []


def get_example_paths(wildcards):
    shard_names = shards.get_shard_names(wildcards, "mine_examples")
    return get_model_paths(*(f"examples{wildcards.round}/{shard}" for shard in shard_names))


def get_trained_mixture_path(wildcards):
    mixture = get_config(wildcards).mixture
    if mixture.weights_path:
        return graph.get_artifact_path(wildcards, "import_weights", "mixture/released.h5")
    name = f"mixture/round{mixture.round_count}.h5"
    return graph.get_artifact_path(wildcards, "solve_mixture", name)


def get_downloaded_weights_path(wildcards):
    """Return the released weights that `mixture.weights` names, or [] if it is a path."""
    name = get_config(wildcards).mixture.weights_path
    return plan.get_path(f"work/weights/{name}.mat") if name in RELEASED_WEIGHTS else []


DOWNLOADED_WEIGHTS = StageInput(
    get_downloaded_weights_path, ["download_weights"], selectors=["mixture.weights"]
)
PREVIOUS_MIXTURE = StageInput(
    get_previous_mixture_path, ["start_mixture", "solve_mixture"], selectors=[ScheduleConfig]
)
TRAINED_MIXTURE = StageInput(
    get_trained_mixture_path, ["solve_mixture", "import_weights"], selectors=[ScheduleConfig]
)
CANDIDATES = select_shards("find_candidates", "candidates")
FEATURES = select_shards("describe_candidates", "features", sharded_by="find_candidates")


# The clothing model


def get_kmeans_path(wildcards, preset):
    return graph.get_artifact_path(wildcards, "group_clothing", f"{preset}/kmeans.h5", preset)


def get_relabel_path(wildcards, preset, round_index):
    name = f"{preset}/round{round_index}.h5"
    return graph.get_artifact_path(wildcards, "relabel", name, preset)


def get_previous_clothing_path(wildcards):
    """Return the previous round's model. Round 0 trains on the K-Means labels."""
    if wildcards.round == "0":
        return get_kmeans_path(wildcards, wildcards.preset)
    return get_relabel_path(wildcards, wildcards.preset, int(wildcards.round) - 1)


def get_last_round_path(wildcards, preset):
    round_index = get_config(wildcards).get_preset(preset).relabel_round_count
    return get_relabel_path(wildcards, preset, round_index)


def select_last_round(preset):
    """Select the trained clothing model of `preset`."""
    return StageInput(
        lambda wildcards: get_last_round_path(wildcards, preset),
        ["relabel"],
        selectors=[RelabelingConfig],
        preset=preset,
    )


def get_methods(wildcards):
    return [METHODS[name] for name in plan.get_variant(wildcards).methods]


def get_used_presets(wildcards):
    """Return the presets whose clothing models the variant's methods need."""
    used_presets = {method.preset for method in get_methods(wildcards)}
    return [preset for preset in PRESETS if preset in used_presets]


def select_fitted_step(step, switch, stage_input):
    """Select `stage_input` if a method has `step`, and the setting `final.<switch>` is true."""

    def is_needed(wildcards):
        is_used = any(step in method.steps for method in get_methods(wildcards))
        return is_used and getattr(get_config(wildcards).final, switch)

    return select_if(is_needed, stage_input, selectors=[FittedStepsConfig])


KMEANS_CLOTHING = StageInput(
    lambda wildcards: [get_kmeans_path(wildcards, preset) for preset in PRESETS],
    ["group_clothing"],
)
TRAINED_CLOTHING = StageInput(
    lambda wildcards: [
        get_last_round_path(wildcards, preset) for preset in get_used_presets(wildcards)
    ],
    ["relabel"],
    selectors=[RelabelingConfig],
)


# Evaluation. `get_splits` is `get_test_split` or `get_validation_splits`.

EXPORT_RULES = ["export_model", "export_network", "export_compact"]
MODEL = StageInput(plan.get_work_pattern("model.h5"), EXPORT_RULES, selectors=["engine"])
PREDICTIONS = select_shards("predict", "predictions")
PREDICTION_SHARD = StageInput(plan.get_work_pattern("predictions/{shard}.h5"), ["predict"])


def get_test_split(wildcards):
    return ["test"]


def get_validation_splits(wildcards):
    return plan.get_variant(wildcards).folds


def select_first_split(stage_input, get_splits):
    """Select `stage_input` for the default variant of the first split."""

    def get_paths(wildcards):
        split = get_splits(wildcards)[0]
        return stage_input.get_paths(get_default_wildcards(wildcards.dataset, split))

    return stage_input.replace_paths(get_paths)


def select_truths(get_splits):
    """Select the labels of each split."""

    def get_paths(wildcards):
        return expand(TRUTH.paths, dataset=wildcards.dataset, split=get_splits(wildcards))

    return TRUTH.replace_paths(get_paths)


def select_results(producer, directory, get_splits, get_variants=None):
    """Select the shards in `directory` for each split.

    They are those of the default variant, or of the variants `get_variants(dataset)`.
    """

    def get_paths(wildcards):
        variants = get_variants(wildcards.dataset) if get_variants else [DEFAULT_VARIANT]
        jobs = [
            {"dataset": wildcards.dataset, "split": split, "variant": variant}
            for variant in variants
            for split in get_splits(wildcards)
        ]
        return [
            plan.get_work_pattern(f"{directory}/{shard}.h5").format(**job)
            for job in jobs
            for shard in shards.get_shard_names(job, "predict")
        ]

    return StageInput(get_paths, [producer])


def select_score_inputs(get_splits):
    """Return the inputs that scoring the test split and scoring the folds have in common."""
    return {
        "truth": select_truths(get_splits),
        "predictions": select_results("predict", "predictions", get_splits),
        "baselines": select_if(
            lambda wildcards: ENGINES[plan.get_engine(wildcards.dataset)].has_baselines,
            select_results("measure_baselines", "baselines", get_splits),
        ),
        "clothing": select_first_split(TRAINED_CLOTHING, get_splits),
    }


def get_prediction_patterns(methods):
    return [plan.get_path(f"{{dataset}}/predictions/{method}.json") for method in methods]


# The target `papers`


def get_paper_variants(dataset):
    """Return the default variant, and the ablations of the clothing paper's method."""
    ablations = plan.get_variants(dataset)[DEFAULT_VARIANT].ablations
    names = [
        name for name, ablation in ablations.items() if ablation.method == CLOTHING_PAPER_METHOD
    ]
    return [DEFAULT_VARIANT, *names]


def get_paper_score_paths(wildcards):
    datasets = plan.get_datasets("hog")
    if not datasets:
        message = (
            "the target `papers` needs a data set with `engine: hog`, but `datasets` is "
            f"{plan.datasets}; pass --configfile config/released.yaml"
        )
        exit_with_error(InputError(message))
    return [plan.get_path(f"{dataset}/papers.json") for dataset in datasets]
