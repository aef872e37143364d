"""Assemble the page's sections, and render them as HTML or Markdown."""

from collections.abc import Sequence

from lcapose.config.methods import METHODS, get_engine_methods
from lcapose.reporting.formats import Table, format_markdown
from lcapose.reporting.html import render_template
from lcapose.reporting.papers import adjustment, clothing_figures, clothing_tables, quoted
from lcapose.reporting.papers.claims import build_claim_table
from lcapose.reporting.papers.content import DatasetResults, Panel, Section

_TITLE = "The two papers beside lcapose's results"
_LEGEND = [
    "Green boxes are correct sticks under strict PCP, and red boxes incorrect ones. A red frame "
    "marks an incorrect member of a group.",
    "A row marked as quoted is copied from a paper. All others are measured on the test split, "
    "with each image's best detections at any score. Parentheses hold 95% bootstrap intervals "
    "over images, or on Buffy over shots.",
    "Strict PCP is the percentage of all sticks with both ends within half their length. Toolkit "
    "PCP is the Buffy toolkit's more lenient measure, on the clothing paper's six upper-body "
    "sticks. It leaves out people without a detection, so read it with the column Detected.",
    "F1 is counted over pairs of people, and is high for one large group. The adjusted Rand index "
    "(ARI) is 0 at chance and 100 for a perfect grouping.",
]
_DL_NOTE = (
    "The paper's own set, DL, could not be found. Fashionista stands in for it, since it also "
    "consists of everyday photos from the web, with varied clothes and labelled joints. The two "
    "sets differ, so compare the gains and not the totals."
)
_KMEANS_NOTE = (
    "lcapose's K-Means rows assign the paper's descriptors to the centroids that `lca-paper` "
    "starts from, at the poses of `mixture` or at the true poses. `final` uses lcapose's "
    "descriptors. Total is the mean of the three attributes. The paper does not define its F1."
)
_BUFFY_LABEL_NOTE = (
    "The paper's labels for Buffy could not be found. lcapose's are model-labelled, without sight "
    "of any clustering; docs/buffy-labels.md has the rules."
)
_FASHIONISTA_LABEL_NOTE = (
    "Fashionista's sleeve labels are derived by rule from its garment masks. It has no labels for "
    "neckline and pattern."
)


def build_sections(datasets: Sequence[DatasetResults]) -> list[Section]:
    """Return the page's content for `datasets`, of which there is at least one."""
    descriptions = [
        [name, METHODS[name].description.replace("`", "")] for name in get_engine_methods("hog")
    ]
    methods = Table("Methods", ["Method", "What it runs"], descriptions)
    return [
        Section("Summary", list(map(_describe_dataset, datasets)), [build_claim_table(datasets)]),
        Section("Legend", _LEGEND, [methods]),
        _build_clothing_section(datasets),
        _build_adjustment_section(datasets),
    ]


def _describe_dataset(dataset: DatasetResults) -> str:
    scores = dataset.scores
    weights = "Yang and Ramanan's released weights" if scores["released"] else "a trained mixture"
    return (
        f"{dataset.label}: {scores['people']} test people, from {weights}. `lca-paper` has "
        f"`pool: {scores['pool']:g}`."
    )


def _select_source(datasets: Sequence[DatasetResults], source: str) -> list[DatasetResults]:
    """Return the data sets whose test images all come from the published `source`."""
    return [dataset for dataset in datasets if dataset.scores["sources"] == [source]]


def _build_clothing_section(datasets: Sequence[DatasetResults]) -> Section:
    """Buffy's data sets go to Tables 2 and 4, and all others but PARSE's to Tables 3 and 5."""
    buffy = _select_source(datasets, "buffy")
    others = [each for each in datasets if each.scores["sources"] not in (["buffy"], ["parse"])]
    shown = [*buffy, *others]
    grouped_attributes = [(dataset, "sleeve") for dataset in buffy]
    grouped_attributes += [  # the paper shows DL's necklines
        (dataset, "neckline" if "neckline" in dataset.scores["clothing"] else "sleeve")
        for dataset in others
    ]
    blocks: list[Table | Panel] = [
        clothing_tables.build_pcp_table(
            "Table 2: toolkit PCP on Buffy", "Buffy", quoted.BUFFY_PCP, buffy, ""
        ),
        clothing_tables.build_pcp_table(
            "Table 3: toolkit PCP on DL and its substitute", "DL", quoted.DL_PCP, others, _DL_NOTE
        ),
        clothing_tables.build_gain_table(datasets),
        clothing_figures.build_comparison_panel(shown),
        clothing_tables.build_f1_table(
            "Table 4: clothing groups on Buffy",
            "Buffy",
            quoted.BUFFY_F1,
            buffy,
            f"{_BUFFY_LABEL_NOTE} {_KMEANS_NOTE}",
        ),
        clothing_tables.build_f1_table(
            "Table 5: clothing groups on DL and its substitute",
            "DL",
            quoted.DL_F1,
            others,
            _FASHIONISTA_LABEL_NOTE,
        ),
        clothing_figures.build_group_panel(grouped_attributes),
        clothing_figures.build_pose_panel(shown),
        clothing_tables.build_ablation_table(datasets),
    ]
    introduction = (
        "By Weipeng Zhang, Jie Shen, Guangcan Liu and Yong Yu, 2014 (the clothing paper). Its "
        "Table 1 and Figures 1 to 3 describe the method, and hold no results. The paper re-ranks "
        "40 candidates for each stick. `lca-paper` re-ranks only those within `pool` of the "
        "mixture's best score, and the ablation `wide-pool` re-ranks all of them."
    )
    title = "A Latent Clothing Attribute Approach for Human Pose Estimation"
    return Section(title, [introduction], [block for block in blocks if block.rows])


def _build_adjustment_section(datasets: Sequence[DatasetResults]) -> Section:
    """The pictures are PARSE's, like the paper's model of 26 parts, or else the last data set's."""
    dataset = (_select_source(datasets, "parse") or datasets)[-1]
    parameters = (
        "T = {score_threshold:g}, N = {option_count}, β = {max_forearm_match:g} for forearms and "
        "{max_shank_match:g} for shanks, and k = {arm_area_offset:g} for arms and "
        "{leg_area_offset:g} for legs. lcapose adds a window of scores to each step, outside of "
        "which it discards poses: {body_window:g}, {upper_window:g} and {lower_window:g}."
    ).format(**dataset.scores["adjustment"])
    introduction = (
        "From Beijing University of Technology, 2015 (the adjustment paper). It shows pictures and "
        f"times, but no accuracy. On {dataset.label}, `adjusted` runs with {parameters}"
    )
    return Section(
        "Pose Estimation Using Local Adjustment with Mixtures-of-Parts Models",
        [introduction],
        [
            *adjustment.build_picture_blocks(dataset),
            *adjustment.build_option_count_blocks(datasets),
        ],
    )


def render_page(sections: Sequence[Section]) -> str:
    """Return the self-contained HTML page with `sections`."""
    return render_template("papers.html", title=_TITLE, sections=sections)


def format_tables(sections: Sequence[Section]) -> str:
    """Return the text and the tables of `sections` as Markdown, without the figures."""
    return "\n".join(
        format_markdown(
            section.title,
            [block for block in section.blocks if isinstance(block, Table)],
            "\n\n".join(section.paragraphs),
        )
        for section in sections
    )
