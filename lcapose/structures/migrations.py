"""Upgrade the JSON trees of older artifact formats to the current one, in memory.

Trees carry no type names, so a record is recognized by the keys that it had in its format. The
constants here are those that the older releases had built in, and must never change.
"""

import json
from typing import Any

from lcapose.structures.builtin_skeletons import find_builtin_skeleton
from lcapose.structures.joint_names import normalize_joint_names
from lcapose.structures.skeleton import DEFAULT_CATEGORY, DEFAULT_SIGMA, PERSON_CATEGORY

Node = dict[str, Any]

_SKELETON_KEYS = {"joints", "bones", "sticks", "limbs", "sigmas"}
_PERSON_KEYS = {"joints", "confidence", "outside", "score", "attributes"}
_IMAGE_KEYS = {"source", "file", "width", "height", "people", "shot", "fold"}
_PREDICTION_KEYS = {"people", "steps", "seconds", "threshold"}
_SEARCH_KEYS = {"smallest", "levels_per_octave"}
_FEATURE_LAYOUT_KEYS = {"skeleton", "descriptors", "mixture_scores", "rich_links", "attributes"}

_VERSION_1_SCORE_WINDOWS = {"body_window": 1e4, "upper_window": 1e4, "lower_window": 1e4}
_VERSION_2_ADJUSTMENT_CONSTANTS = {
    "score_threshold": -1.0, "option_count": 100, "max_forearm_match": 0.4,
    "max_shank_match": 0.8, "arm_area_offset": 3.0, "leg_area_offset": 1.0,
}  # fmt: skip
_VERSION_2_HOG_KEYS = ("candidates", "clothing", "group_names")
_VERSION_2_HUMAN_SIGMAS = {
    "nose": 0.026, "eye": 0.025, "ear": 0.035, "elbow": 0.072, "wrist": 0.062,
    "hip": 0.107, "knee": 0.087, "ankle": 0.089,
}  # fmt: skip


def parse_and_migrate(text: bytes, kind: str, version: int) -> Any:
    """Return the format 3 tree for the JSON `text` of an artifact of format `version` 1 or 2.

    `kind` is the artifact's type, such as "model".
    """

    def migrate_record(node: Node) -> Node:
        if version == 1:
            _migrate_record_to_version_2(node)
        _migrate_record_to_version_3(node)
        return node

    tree = json.loads(text, object_hook=migrate_record)
    if kind == "model" and version == 1:  # it had one engine, and no score windows
        tree |= {"engine": "hog", "reading": _VERSION_1_SCORE_WINDOWS}
    if kind == "model" and "reading" in tree:
        tree["reading"] = tree["reading"] | _VERSION_2_ADJUSTMENT_CONSTANTS
    if kind == "model" and "network" in tree:  # one class held the fields of both engines
        for key in _VERSION_2_HOG_KEYS:
            tree.pop(key, None)
    return tree


def _migrate_record_to_version_2(node: Node) -> None:
    keys = node.keys()
    if keys >= _SKELETON_KEYS:
        node["symmetric"] = True
        for limb in node["limbs"]:  # its mirror limb was the first other limb of its kind
            others = [each for each in node["limbs"] if each is not limb]
            lower_sticks = [other["lower"] for other in others if other["kind"] == limb["kind"]]
            limb["twin"] = lower_sticks[0] if lower_sticks else None
    elif keys >= _IMAGE_KEYS:
        node["bystanders"] = False
    elif keys == _PERSON_KEYS:
        node["attribute_confidence"] = {}
    elif keys == _PREDICTION_KEYS:
        node["shown"] = [each for each in node["people"] if each["score"] >= node["threshold"]]
        node |= {"captions": [], "starts": [], "ceilings": []}
    elif keys == _SEARCH_KEYS:
        node |= {"min_cell": 3.0, "size_prior": 0.0}
    elif keys == _FEATURE_LAYOUT_KEYS:
        node["pool"] = 3.0


def _migrate_record_to_version_3(node: Node) -> None:
    """Give a skeleton its category. Formats 1 and 2 treated every subject as a person."""
    if not node.keys() >= _SKELETON_KEYS:
        return
    if find_builtin_skeleton(node["joints"]) is not None:
        node["category"] = PERSON_CATEGORY
        return
    node["category"] = DEFAULT_CATEGORY
    body_parts = [name.split("_")[-1] for name in normalize_joint_names(node["joints"])]
    default_sigmas = [_VERSION_2_HUMAN_SIGMAS.get(part, DEFAULT_SIGMA) for part in body_parts]
    if node["sigmas"] == default_sigmas:  # sigmas that the user set are kept
        node["sigmas"] = [DEFAULT_SIGMA] * len(body_parts)
