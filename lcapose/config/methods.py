"""The tables of engines and methods.

The command line, the workflow and the report read these tables. The module imports no pydantic.
"""

from collections.abc import Iterable
from typing import NamedTuple


class EngineSpec(NamedTuple):
    """What the workflow and the commands need to know about an engine without importing it.

    Attributes:
        sections: The top-level configuration keys that affect all methods of the engine.
        uses_backbone: Whether it needs the pretrained backbone, and JAX for training.
        is_distilled: Whether its models predict without the backbone, except for attributes.
        uses_kernels: Whether its Numba kernels must be compiled before jobs run concurrently.
        has_baselines: Whether evaluation includes the oracle and K-Means baselines.
        methods_from: The engine whose methods it runs, if it has none of its own.
        skeleton: The only built-in skeleton that it supports; None means any skeleton.
    """

    sections: tuple[str, ...]
    uses_backbone: bool = False
    is_distilled: bool = False
    uses_kernels: bool = False
    has_baselines: bool = False
    methods_from: str | None = None
    skeleton: str | None = None


ENGINES = {
    "network": EngineSpec(sections=("network",), uses_backbone=True),
    "hog": EngineSpec(sections=("mixture", "search"), uses_kernels=True, has_baselines=True),
    "compact": EngineSpec(
        sections=("compact",),
        uses_backbone=True,
        is_distilled=True,
        methods_from="network",
        skeleton="coco",
    ),
}
CUSTOM_DATASET_ENGINE = "network"  # the default for a data set with `annotations`
BUILT_IN_DATASET_ENGINE = "hog"  # the default for published and synthetic data sets
CLOTHING_PAPER_METHOD = "lca-paper"  # the methods that follow each paper as it is written
ADJUSTMENT_PAPER_METHOD = "adjusted"


class Method(NamedTuple):
    """One way to estimate poses.

    Attributes:
        name: The public name, as in `--method`.
        engine: A key of `ENGINES`.
        steps: The engine's post-processing steps, in order of execution.
        description: One line for `--help` and the report.
        preset: The key of `presets.PRESETS` whose clothing model it needs, if any.
        baseline: The method that it is compared with, if any.
        rank: A model's default method is the available one of highest rank.
        claim: The paper's claim that the comparison with `baseline` tests.
    """

    name: str
    engine: str
    steps: tuple[str, ...]
    description: str
    preset: str | None = None
    baseline: str | None = None
    rank: int = 0
    claim: str = ""


METHODS = {
    method.name: method
    for method in (
        Method(
            name="mixture",
            engine="hog",
            steps=(),
            description="Yang and Ramanan's mixture of parts",
            rank=1,
        ),
        Method(
            name="adjusted",
            engine="hog",
            steps=("adjust_limbs",),
            description="mixture, then the paper's local adjustment",
            baseline="mixture",
            claim="Local adjustment improves the mixture's poses",
        ),
        Method(
            name="lca-paper",
            engine="hog",
            steps=("rerank",),
            description="the paper's latent clothing model, which re-ranks only the candidates "
            "within `pool` of the mixture's best score",
            preset="lca-paper",
            baseline="mixture",
            rank=2,
            claim="The clothing model improves the mixture's poses",
        ),
        Method(
            name="lca",
            engine="hog",
            steps=("rerank",),
            description="the same learner with lcapose's features and loss",
            preset="lca",
            baseline="mixture",
            rank=3,
        ),
        Method(
            name="final",
            engine="hog",
            steps=("rerank", "adjust_fitted", "refine_joints"),
            description="lca, then the adjustment with fitted weights, and sub-cell refinement",
            preset="lca",
            baseline="lca",
            rank=4,
        ),
        Method(
            name="network",
            engine="network",
            steps=(),
            description="a neural detector and keypoint heatmaps",
        ),
    )
}


# The top-level configuration keys that affect every method, and those that each step adds.
_COMMON_SECTIONS = ("seed", "detection")
_STEP_SECTIONS = {
    "rerank": ("candidates", "attributes"),
    "adjust_limbs": ("adjusted",),
    "adjust_fitted": ("final",),
    "refine_joints": ("final",),
}


def get_engine_methods(engine: str) -> list[str]:
    """Return the names of the methods of `engine`, in table order."""
    owner = ENGINES[engine].methods_from or engine
    return [method.name for method in METHODS.values() if method.engine == owner]


def get_default_method(names: Iterable[str]) -> str:
    """Return the method of highest rank among `names`."""
    return max(names, key=lambda name: METHODS[name].rank)


def get_step_preset(step: str) -> str:
    """Return the preset whose poses the fitted `step` is trained to correct."""
    return next(
        method.preset for method in METHODS.values() if method.preset and step in method.steps
    )


def get_config_sections(method_name: str, engine: str | None = None) -> set[str]:
    """Return the top-level configuration keys that can change the results of a method.

    Args:
        method_name: A key of `METHODS`.
        engine: The engine that runs the method; None means any that does.
    """
    method = METHODS[method_name]
    sections = set(_COMMON_SECTIONS)
    for name, spec in ENGINES.items():
        if engine in (None, name) and method_name in get_engine_methods(name):
            sections.update(spec.sections)
    for step in method.steps:
        sections.update(_STEP_SECTIONS.get(step, ()))
    if method.preset:
        sections.add(method.preset)
    return sections
