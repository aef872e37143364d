"""Read the MATLAB weights of Yang and Ramanan's releases 1.3 and 1.4."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lcapose.engines.hog.mixture.model import INVALID_SCORE, Mixture
from lcapose.errors import InputError
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.geometry import compute_extent

_MAX_DISPLACEMENT = 6  # the release has no limit; a larger one does not change its best poses
_SKELETON_NAMES_BY_PART_COUNT = {18: "upper-body", 26: "full-body"}


class _Spring(NamedTuple):
    child_type: int
    bias_by_parent_type: np.ndarray


def read_matlab_weights(path: Path) -> Mixture:
    """Read a `.mat` file of the upper-body or the full-body model.

    Raises:
        InputError: The file is missing, truncated or of another format.
    """
    import scipy.io  # slow to import, and only this format needs it

    try:
        return _convert_model(scipy.io.loadmat(path, simplify_cells=True)["model"])
    except (OSError, ValueError, LookupError, TypeError, scipy.io.matlab.MatReadError) as error:
        raise InputError(
            f"{path}: not a complete Yang-Ramanan model of release 1.3 or 1.4 ({error!r}); "
            "download it again"
        ) from None


def _convert_model(model: dict[str, Any]) -> Mixture:
    """Convert the MATLAB structure `model`, whose indices start at 1."""
    parts = model["components"]
    skeleton = BUILTIN_SKELETONS[_SKELETON_NAMES_BY_PART_COUNT[len(parts)]]
    parents = [int(part["parent"]) - 1 for part in parts]
    if parents != skeleton.part_parents.tolist():
        raise ValueError(f"the parts' parents are {parents}, expected {skeleton.part_parents}")
    filters = np.array(
        [[model["filters"][int(index) - 1]["w"] for index in part["filterid"]] for part in parts]
    )
    type_count = filters.shape[1]
    springs_by_part = [_collect_springs(model, part, type_count) for part in parts[1:]]

    shape = (len(parts), max(map(len, springs_by_part)))
    child_types = np.zeros(shape, np.int64)
    anchors = np.zeros((*shape, 2), np.int64)
    spring_costs = np.zeros((*shape, 4), np.float32)
    bias = np.full((*shape, type_count), INVALID_SCORE)
    mean_pose = np.zeros((len(parts), 2))
    for part, springs in enumerate(springs_by_part, 1):
        for index, (spring_id, spring) in enumerate(springs.items()):
            deformation = model["defs"][spring_id - 1]
            child_types[part, index] = spring.child_type
            bias[part, index] = spring.bias_by_parent_type
            anchors[part, index] = deformation["anchor"][:2].astype(np.int64) - 1
            # The release measures a displacement from the child to the anchor.
            spring_costs[part, index] = deformation["w"] * [1, -1, 1, -1]
        mean_pose[part] = mean_pose[parents[part]] + anchors[part, : len(springs)].mean(0)
    return Mixture(
        skeleton=skeleton,
        cell_size=int(model["sbin"]),
        filters=filters.astype(np.float32),
        root_bias=float(model["bias"][int(parts[0]["biasid"]) - 1]["w"]),
        child_types=child_types,
        anchors=anchors,
        springs=spring_costs,
        bias=bias,
        max_displacement=_MAX_DISPLACEMENT,
        subject_size=float(compute_extent(mean_pose)),
    )


def _collect_springs(
    model: dict[str, Any], part: dict[str, Any], type_count: int
) -> dict[int, _Spring]:
    """Return the springs between `part` and its parent, by their index in `model["defs"]`."""
    spring_ids = np.broadcast_to(part["defid"], (type_count, type_count))
    springs: dict[int, _Spring] = {}
    for parent_type, child_type in np.argwhere(part["biasid"]):
        spring_id = int(spring_ids[parent_type, child_type])
        if spring_id not in springs:
            springs[spring_id] = _Spring(child_type, np.full(type_count, INVALID_SCORE))
        bias_id = int(part["biasid"][parent_type, child_type])
        springs[spring_id].bias_by_parent_type[parent_type] = model["bias"][bias_id - 1]["w"]
    return springs
