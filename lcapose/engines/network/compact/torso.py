"""The torso's coordinate frame, which orients pose crops and locates invisible hips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

TORSO_LENGTH_PER_UNIT = 1.45

_MIN_UNIT_PER_TORSO_LENGTH = 0.6  # shoulders look narrow from the side
_TORSO_LENGTH_PER_FACE_DISTANCE = 2.4
_FACE_PARTS = ("nose", "eye", "ear")


class TorsoFrame(NamedTuple):
    """The shoulders' midpoint and an axis toward the hips, each of shape (..., 2), in pixels.

    The axis is one torso unit long: the shoulder width of a person who faces the camera.
    """

    neck: np.ndarray
    down: np.ndarray


def find_side_indices(joint_names: Sequence[str], part: str) -> list[int]:
    """Return the indices of the left and the right joint of a body part, such as "hip"."""
    return [joint_names.index(f"left_{part}"), joint_names.index(f"right_{part}")]


def compute_torso_frame(
    keypoints: np.ndarray, is_visible: np.ndarray, joint_names: Sequence[str]
) -> TorsoFrame:
    """Locate the torso. Where the hips are not visible, the shoulders and the face determine it.

    Args:
        keypoints: Shape (..., joint_count, 2) in pixels. The shoulders must be finite.
        is_visible: Shape (..., joint_count); whether each keypoint can be trusted.
        joint_names: COCO's names, in the order of `keypoints`.
    """

    def average_visible(indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of the visible joints' mean from the neck (or 0), and their count."""
        mask = is_visible[..., indices, None]
        offsets = np.where(mask, keypoints[..., indices, :] - neck[..., None, :], 0)
        count = mask.sum(axis=-2)
        return offsets.sum(axis=-2) / np.maximum(count, 1), count

    def get_length(vectors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6

    shoulders = keypoints[..., find_side_indices(joint_names, "shoulder"), :]
    neck = shoulders.mean(axis=-2)
    shoulder_line = shoulders[..., 0, :] - shoulders[..., 1, :]
    hip_offset, hip_count = average_visible(find_side_indices(joint_names, "hip"))
    face_indices = [i for i, name in enumerate(joint_names) if name.endswith(_FACE_PARTS)]
    face_offset, face_count = average_visible(face_indices)

    away_from_face = np.where(face_count > 0, -face_offset, (0, 1e-3))
    normal = shoulder_line[..., ::-1] * (-1, 1)
    normal = np.where((normal * away_from_face).sum(axis=-1, keepdims=True) < 0, -normal, normal)
    direction = normal + away_from_face
    estimated_length = np.maximum(
        TORSO_LENGTH_PER_UNIT * get_length(shoulder_line),
        _TORSO_LENGTH_PER_FACE_DISTANCE * get_length(face_offset),
    )
    estimated_axis = direction / get_length(direction) * estimated_length
    axis = np.where(hip_count == 2, hip_offset, estimated_axis)

    unit = np.maximum(get_length(shoulder_line), _MIN_UNIT_PER_TORSO_LENGTH * get_length(axis))
    return TorsoFrame(neck, axis / get_length(axis) * unit)
