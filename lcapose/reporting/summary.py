"""A data set's headline results, and whether they support the papers' claims."""

from lcapose.config.methods import METHODS
from lcapose.reporting.formats import Table, format_interval, format_number
from lcapose.reporting.tables import Metrics, format_method_legend
from lcapose.structures.skeleton import DEFAULT_CATEGORY, PERSON_CATEGORY

_POOL_CONDITION = (
    "The clothing model's gain requires a narrow candidate pool, which its paper does not use. "
    "On Buffy, the paper's gain is reproduced only with `pool: 0.03`, from Yang and Ramanan's "
    "weights. In an ablation on Buffy's validation folds with all of the paper's 40 candidates, "
    "the method loses 22.6 points of strict PCP."
)


def format_instance_count(count: int, category: str) -> str:
    """Return `count` with a noun for `category`: "3 people", "1 subject", "3 mouse instances"."""
    if category == PERSON_CATEGORY:
        return "1 person" if count == 1 else f"{count} people"
    noun = category if category == DEFAULT_CATEGORY else f"{category} instance"
    return _format_count(count, noun)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def format_summary(metrics: Metrics, category: str | None = None) -> str:
    """Summarize the training data, and the accuracy with default options, in one paragraph.

    Args:
        metrics: The contents of `metrics.json`.
        category: The labels' category name. If None, it follows from the skeleton's type.
    """
    if category is None:
        category = PERSON_CATEGORY if metrics["human"] else DEFAULT_CATEGORY
    default = metrics["default_threshold"]
    sentences = []
    if training := metrics.get("training"):
        sentences.append(_describe_training(training, category))
    sentences.append(
        f"Evaluation used {format_instance_count(metrics['people'], category)} in "
        f"{_format_count(metrics['images'], 'held-out image')}."
    )
    if metrics["human"]:
        sentences.append(_describe_strict_pcp(default))
    else:
        sentences.append(_describe_pixel_error(metrics["pixel_error"]))
    if negative_count := default["person_free_images"]:
        sentences.append(
            f"False positives occur in {default['with_false_people']} of "
            f"{_format_count(negative_count, 'negative image')}."
        )
    else:
        sentences.append("False positives on negative images were not measured: there are none.")
    if note := default.get("note"):
        sentences.append(note)
    return " ".join(sentences)


def _describe_training(training: Metrics, category: str) -> str:
    sentence = "The model was trained"
    if training["released"]:
        sentence = "The model uses Yang and Ramanan's released mixture. The rest was trained"
    sentence += f" on {format_instance_count(training['people'], category)}"
    sentence += f" in {_format_count(training['images'], 'image')}"
    if negative_count := training["person_free_images"]:
        sentence += f", and on {_format_count(negative_count, 'negative image')}"
    return f"{sentence}."


def _describe_strict_pcp(default: Metrics) -> str:
    interval = default["methods"][default["method"]]["strict_pcp"]["interval"]
    return (
        f"At the default threshold, recall is {format_number(default['recall'])}% and "
        f"strict PCP is {format_number(default['strict_pcp'])}% "
        f"(95% CI {format_interval(interval)}); all sticks of a missed instance count as incorrect."
    )


def _describe_pixel_error(pixel_error: Metrics) -> str:
    matched_percent = format_number(pixel_error["found"])
    text = f"At the default threshold, {matched_percent}% of the instances have a prediction."
    if pixel_error["mean"] is None:
        return text
    outlier_text = ""
    if (outlier_percent := pixel_error["outlier_percent"]) is not None:
        outlier_text = (
            f"{outlier_percent:.1f}% of the joints are off by over a tenth of their subject's "
            "size. "
        )
    return (
        f"{text} The mean joint error is {pixel_error['mean']:.2f} pixels, and the median "
        f"{pixel_error['median']:.2f}. {outlier_text}Detections in excess of the labelled "
        f"instances: {pixel_error['surplus']}."
    )


def build_claim_tables(metrics: Metrics) -> list[Table]:
    """Return a table of the papers' claims in a list, or [] if none of their methods ran.

    A claim is supported if the paired confidence interval of its gain lies above 0.
    """
    methods = [METHODS[name] for name in metrics["against_mixture"] if METHODS[name].claim]
    if not methods:
        return []
    rows = []
    for method in methods:
        conditions = method.name
        if pool := metrics.get("pools", {}).get(method.preset):
            conditions += f" with pool {pool:g}"
        comparison = metrics["against_mixture"][method.name]
        rows.append(format_claim(f"{method.claim} ({conditions})", "strict PCP", comparison))
    for attribute, by_grouping in (metrics["clothing_photos"] | metrics["clothing"]).items():
        for method in methods:
            if comparison := by_grouping.get(method.name, {}).get("against_kmeans"):
                claim = f"Relabelling clusters {attribute} better than K-Means ({method.name})"
                rows.append(format_claim(claim, "ARI", comparison))

    baselines = [method.baseline for method in methods if method.baseline]
    note = format_method_legend([*baselines, *(method.name for method in methods)])
    if any(method.preset for method in methods):
        note = f"{_POOL_CONDITION} {note}"
    return [Table("The papers' claims", ["claim", "result", "gain (paired 95% CI)"], rows, note)]


def format_claim(claim: str, metric_name: str, comparison: Metrics) -> list[str]:
    """Return a row with `claim`, the verdict of the paired `comparison`, and its gain."""
    low, high = comparison["interval"]
    if low > 0:
        verdict = "supported"
    elif high < 0:
        verdict = "contradicted"
    else:
        verdict = "no significant difference"
    difference = format_number(comparison["difference"], "+.1f")
    interval = format_interval(comparison["interval"], "+.1f")
    return [claim, verdict, f"{difference} {metric_name} ({interval})"]
