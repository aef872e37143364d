"""COCO keypoint JSON, as CVAT, Roboflow and pose estimators write it."""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from lcapose.errors import InputError
from lcapose.io.labels.base import (
    Category,
    CategoryId,
    LabelSet,
    ReadOptions,
    raise_if_errors,
    select_categories,
)
from lcapose.structures.attribute_labels import normalize_attribute_labels
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance

_Id = Annotated[int | str, Field(union_mode="left_to_right")]
_NULL_AS_EMPTY_LIST = BeforeValidator(lambda value: [] if value is None else value)
_EMPTY_LIST_AS_NULL = BeforeValidator(lambda value: None if value == [] else value)
_MAX_NORMALIZED_COORDINATE = 1.5  # if no coordinate exceeds it, they are fractions of the image
_CVAT_FIELDS = {"occluded", "rotation", "track_id", "keyframe"}  # stored among the attributes


class _ImageRecord(BaseModel):
    id: _Id
    file_name: str
    width: int | None = None
    height: int | None = None
    frame: int | None = None  # lcapose's extension: the frame index in a video


class _CategoryRecord(BaseModel, coerce_numbers_to_str=True):
    id: _Id
    name: str = ""
    keypoints: Annotated[list[str], _NULL_AS_EMPTY_LIST] = []
    skeleton: list[tuple[_Id, _Id]] | None = None
    # lcapose's extensions:
    sides: str | None = None
    mirror: list[tuple[str, str]] | None = None
    sigmas: Annotated[list[Annotated[FiniteFloat, Field(gt=0)]], _NULL_AS_EMPTY_LIST] = []


class _AnnotationRecord(BaseModel):
    id: _Id | None = None
    image_id: _Id
    category_id: _Id
    keypoints: Annotated[list[float | None], _NULL_AS_EMPTY_LIST] = []
    num_keypoints: int | None = None
    bbox: list[float | None] | None = None
    area: float | None = None
    iscrowd: bool | None = False
    score: FiniteFloat | None = None
    attributes: Annotated[dict[str, Any] | None, _EMPTY_LIST_AS_NULL] = None


class _Document(BaseModel):
    images: list[_ImageRecord]
    categories: list[_CategoryRecord]
    annotations: list[_AnnotationRecord]
    score_threshold: float | None = None  # lcapose's extension


def find_labels(directory: Path) -> list[Path]:
    """Return the JSON files in `directory` and in its subdirectory `annotations`."""
    return [
        path
        for parent in (directory, directory / "annotations")
        for path in sorted(parent.glob("[!.]*.json"))
    ]


def matches_path(path: Path) -> bool:
    """Return True: a file of no other format is read as COCO, whatever its suffix."""
    return True


def list_dependencies(path: Path, image_directory: Path) -> list[Path]:
    """Return `path` and the images that it lists."""
    file_names = (image["file_name"] for image in _read_json(path)["images"])
    return [path, *(image_directory / name.replace("\\", "/") for name in file_names)]


def read_labels(path: Path, options: ReadOptions) -> LabelSet:
    """Read a COCO document, or a bare list of results for the labels `options.truth`.

    `LabeledImage.file` is the `file_name` as written, so it is relative to the image directory.

    Raises:
        InputError: With every invalid record, by its id or position.
    """
    content = _read_json(path)
    if options.truth and isinstance(content, list):
        content = _wrap_results(content, options.truth)
    document = _parse_document(path, content)

    instance_counts = Counter(annotation.category_id for annotation in document.annotations)
    categories = [
        Category(record.id, record.name, record.keypoints, instance_counts[record.id])
        for record in document.categories
        if record.keypoints
    ]
    if not categories:
        raise InputError(f"{path}: needs one category that names its keypoints, and has none")
    selected = select_categories(path, categories, options)
    names_by_id = {category.id: category.name for category in selected}
    joint_names = list(selected[0].joint_names)
    errors = _find_errors(document, names_by_id, joint_names)
    raise_if_errors([f"{path}: {error}" for error in errors])

    instances_by_image = defaultdict(list)
    for annotation in document.annotations:
        if annotation.category_id in names_by_id:
            instance = _create_instance(
                annotation,
                names_by_id[annotation.category_id],
                joint_count=len(joint_names),
                is_prediction=options.truth is not None,
            )
            instances_by_image[annotation.image_id].append(instance)
    images = [
        LabeledImage(
            source="",
            file=record.file_name.replace("\\", "/"),
            width=record.width or 0,
            height=record.height or 0,
            instances=tuple(instances_by_image[record.id]),
            frame_index=record.frame,
            image_id=record.id,
        )
        for record in document.images
    ]
    _check_pixel_units(path, images)

    main_record = next(record for record in document.categories if record.id == selected[0].id)
    warnings = []
    try:
        edges = _get_edge_names(main_record)
    except KeyError as error:
        edges = None
        warnings.append(f"{path}: ignored the category's `skeleton`: there is no joint {error}")
    all_category_ids = frozenset(record.id for record in document.categories)
    return LabelSet(
        path=path,
        joint_names=joint_names,
        images=images,
        category_ids={category.name: category.id for category in selected},
        other_category_ids=all_category_ids.difference(names_by_id),
        edges=edges,
        symmetries=main_record.mirror,
        sides=main_record.sides,
        sigmas=main_record.sigmas if len(main_record.sigmas) == len(joint_names) else [],
        score_threshold=document.score_threshold,
        warnings=warnings,
    )


def _read_json(path: Path) -> Any:
    """Parse `path`, or raise `InputError`."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error}); save it again as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None


def _wrap_results(results: list[Any], truth: LabelSet) -> dict[str, Any]:
    """Complete a bare list of `results` with the images and categories that its ids refer to."""
    images = [
        {"id": image.image_id, "file_name": image.file, "frame": image.frame_index}
        for image in truth.images
    ]
    categories: list[dict[str, Any]] = [
        {"id": category_id, "name": name, "keypoints": truth.joint_names, "sides": truth.sides}
        for name, category_id in truth.category_ids.items()
    ]
    categories += [{"id": category_id} for category_id in truth.other_category_ids]
    return {"images": images, "categories": categories, "annotations": results}


def _parse_document(path: Path, content: Any) -> _Document:
    """Validate the types in `content`, and name the JSON path of each wrong value."""
    try:
        return _Document.model_validate(content)
    except ValidationError as error:
        raise_if_errors(
            [
                f"{path}: {'/'.join(map(str, detail['loc'])) or 'top level'}: {detail['msg']}"
                for detail in error.errors()
            ]
        )
        raise


def _find_errors(
    document: _Document, names_by_id: dict[CategoryId, str], joint_names: list[str]
) -> Iterator[str]:
    """Yield a message for each duplicate, dangling reference and wrong keypoint count."""
    image_ids = set()
    image_keys = set()
    for image in document.images:
        if image.id in image_ids:
            yield f"image id {image.id} is used twice"
        image_ids.add(image.id)
        image_key = (posixpath.normpath(image.file_name.replace("\\", "/")), image.frame)
        if image_key in image_keys:
            yield (
                f"file_name '{image.file_name}' is used twice; give each image one entry, and "
                "different images different paths"
            )
        image_keys.add(image_key)

    for name, count in Counter(joint_names).items():
        if count > 1:
            yield f"the category names the keypoint '{name}' twice"

    category_ids = {category.id for category in document.categories}
    for position, annotation in enumerate(document.annotations):
        identifier = f"at position {position}" if annotation.id is None else annotation.id
        value_count = len(annotation.keypoints)
        if annotation.category_id not in category_ids:
            yield f"annotation {identifier}: unknown category_id {annotation.category_id}"
        elif annotation.image_id not in image_ids:
            yield f"annotation {identifier}: unknown image_id {annotation.image_id}"
        elif annotation.category_id in names_by_id and value_count not in (0, 3 * len(joint_names)):
            yield (
                f"annotation {identifier}: has {value_count / 3:g} joints, but the category names "
                f"{len(joint_names)}"
            )


def _create_instance(
    annotation: _AnnotationRecord, category: str, *, joint_count: int, is_prediction: bool
) -> Instance:
    """Convert `annotation`. Its third keypoint value is a flag, or a prediction's confidence."""
    triples = np.array(annotation.keypoints or [0] * 3 * joint_count, float).reshape(-1, 3)
    triples[~np.isfinite(triples).all(axis=1)] = 0
    is_present = triples.any(axis=1) if is_prediction else triples[:, 2] > 0

    box = None
    bbox = np.array(annotation.bbox or [], float)
    if len(bbox) == 4 and np.isfinite(bbox).all():
        box = np.concatenate([bbox[:2], bbox[:2] + bbox[2:]])
    labels = normalize_attribute_labels(annotation.attributes or {})
    return Instance(
        joints=np.where(np.reshape(is_present, (-1, 1)), triples[:, :2], np.nan),
        attributes={name: label for name, label in labels.items() if name not in _CVAT_FIELDS},
        area=annotation.area if annotation.area and 0 < annotation.area < np.inf else None,
        category=category,
        box=box,
        score=annotation.score,
        confidence=triples[:, 2] if is_prediction else None,
        is_crowd=bool(annotation.iscrowd),
        ignore_in_oks=annotation.num_keypoints == 0,
    )


def _check_pixel_units(path: Path, images: list[LabeledImage]) -> None:
    """Raise `InputError` if the keypoints are fractions of the image size."""
    poses = [instance.joints for image in images for instance in image.instances]
    max_coordinate = np.abs(np.nan_to_num(poses)).max(initial=0)
    if 0 < max_coordinate <= _MAX_NORMALIZED_COORDINATE:
        raise InputError(f"{path}: its keypoints all lie between 0 and 1; give them in pixels")


def _get_edge_names(category: _CategoryRecord) -> list[tuple[str, str]] | None:
    """Return the category's edges as names. COCO numbers joints from 1, and some tools from 0.

    Raises:
        KeyError: If an edge refers to an unknown joint.
    """
    if category.skeleton is None:
        return None
    first_index = 0 if any(0 in edge for edge in category.skeleton) else 1
    names: dict[CategoryId, str] = {name: name for name in category.keypoints}
    names.update(enumerate(category.keypoints, first_index))
    return [(names[start], names[end]) for start, end in category.skeleton if start != end]
