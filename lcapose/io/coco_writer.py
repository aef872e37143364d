"""Build the records of a COCO keypoint document from predictions or labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Instance, Person
from lcapose.structures.skeleton import Skeleton

_NOT_VISIBLE, _VISIBLE = 1, 2  # COCO's visibility flags; 0 is "not labelled"


def build_header() -> dict[str, Any]:
    """Return the top-level keys that hold no poses but that COCO's readers require."""
    return {"info": {"description": "Written by lcapose"}, "licenses": []}


def get_edge_indices(skeleton: Skeleton) -> list[tuple[int, int]]:
    """Return the edges that outputs declare, as pairs of joint indices from 0.

    These are the labels' edges in their order and direction or, if none are recorded, the bones.
    """
    index_by_name = {name: index for index, name in enumerate(skeleton.joint_names)}
    if skeleton.label_edges is not None:
        return [(index_by_name[start], index_by_name[end]) for start, end in skeleton.label_edges]
    pairs = [
        (index_by_name[start], index_by_name[end])
        for bone in skeleton.bones
        for start in skeleton.derived_points.get(bone.start, (bone.start,))
        for end in skeleton.derived_points.get(bone.end, (bone.end,))
        if start != end
    ]
    return sorted({(min(pair), max(pair)) for pair in pairs})


def build_category(skeleton: Skeleton) -> dict[str, Any]:
    """Return the COCO category of `skeleton`, with id 1."""
    return {
        "id": 1,
        "name": skeleton.category,
        "keypoints": list(skeleton.joint_names),
        "skeleton": [[start + 1, end + 1] for start, end in get_edge_indices(skeleton)],
        "sides": skeleton.sides,
        "sigmas": list(skeleton.sigmas),
        "supercategory": "",
    }


def build_annotation(
    instance: Person | Instance, annotation_id: int, image_id: int
) -> dict[str, Any]:
    """Return the COCO annotation of a predicted `Person` or a labelled `Instance`."""
    if isinstance(instance, Person):
        flags = np.where(instance.outside, _NOT_VISIBLE, _VISIBLE)
    else:
        flags = np.where(instance.labeled_mask, _VISIBLE, 0)
    joints = np.nan_to_num(instance.joints).round(2).tolist()
    left, top, right, bottom = compute_bounding_box(instance.joints).tolist()
    keypoints = zip(joints, flags.tolist(), strict=True)
    annotation: dict[str, Any] = {
        "id": annotation_id,
        "image_id": image_id,
        "category_id": 1,
        "keypoints": [value for (x, y), flag in keypoints for value in (x, y, flag)],
        "num_keypoints": int(np.count_nonzero(flags)),
        "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
        "area": round((right - left) * (bottom - top), 2),
        "segmentation": [],
        "iscrowd": 0,
        "attributes": instance.attributes,
    }
    if isinstance(instance, Person):
        annotation["score"] = round(instance.score, 4)
        annotation["keypoint_scores"] = instance.confidence.round(3).tolist()
        if instance.attribute_confidence:
            annotation["attribute_scores"] = {
                name: round(score, 3) for name, score in instance.attribute_confidence.items()
            }
        if instance.track:
            annotation["track_id"] = instance.track
    return annotation


def build_coco_document(
    skeleton: Skeleton | None, images: Iterable[tuple[str, int, int, Sequence[Person | Instance]]]
) -> dict[str, Any]:
    """Return a complete COCO keypoint document.

    Args:
        skeleton: The category; None for a document without categories.
        images: Each image's file name, width, height and instances. Their ids count from 1.
    """
    image_records: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (file_name, width, height, instances) in enumerate(images, 1):
        image_records.append(
            {"id": image_id, "file_name": file_name, "width": width, "height": height}
        )
        for instance in instances:
            annotation_id = len(annotations) + 1
            annotations.append(build_annotation(instance, annotation_id, image_id))
    categories = [build_category(skeleton)] if skeleton else []
    content = {"images": image_records, "categories": categories, "annotations": annotations}
    return content | build_header()
