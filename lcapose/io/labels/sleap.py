"""SLEAP's `.slp` and `.pkg.slp` files, parsed by sleap-io."""

import json
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lcapose.errors import InputError
from lcapose.io.geometry import PIXEL_CENTER_OFFSET
from lcapose.io.labels.base import (
    Category,
    LabelSet,
    ReadOptions,
    describe_images_without_keypoints,
    select_categories,
)
from lcapose.io.labels.media_locator import MediaLocator
from lcapose.io.labels.sleap_media import FrameSource, MediaResolver
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton import DEFAULT_CATEGORY

_EMBEDDED_FILE_NAME = "."
_GENERATED_NAME_PATTERN = re.compile(r"([Ss]keleton(-\d+)?)?|.*\.(mat|json|slp|ya?ml)")


def find_labels(directory: Path) -> list[Path]:
    """Return the `.slp` files in `directory`, except SLEAP's files of predictions."""
    paths = sorted(directory.glob("[!.]*.slp"))
    return [path for path in paths if not path.name.endswith(".predictions.slp")]


def matches_path(path: Path) -> bool:
    """Return whether `path` has the suffix `.slp`."""
    return path.suffix.lower() == ".slp"


def list_dependencies(path: Path, image_directory: Path) -> list[Path]:
    """Return `path` and the files that its videos may be, without importing sleap-io."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        backends = [json.loads(row)["backend"] for row in file["videos_json"]]
    locator = MediaLocator(path, image_directory)
    dependencies = [path]
    for backend in backends:
        for written_path in backend.get("filenames") or [backend["filename"]]:
            if written_path != _EMBEDDED_FILE_NAME:
                dependencies += next(locator.iterate_candidates(written_path), [])
    return dependencies


def read_labels(path: Path, options: ReadOptions) -> LabelSet:
    """Read the user instances of a file, in the displayed pixels of its uncropped videos.

    If `options.truth` is given and the file has predicted instances, those are read instead.
    Videos need not exist until `LabeledImage.load_pixels` is called.
    """
    labels = _load_file(path)
    has_predictions = any(frame.predicted_instances for frame in labels)
    use_predictions = has_predictions and options.truth is not None

    def get_instances(frame: Any) -> list[Any]:
        instances = frame.predicted_instances if use_predictions else frame.user_instances
        return [instance for instance in instances if not instance.is_empty]

    all_instances = [instance for frame in labels for instance in get_instances(frame)]
    if not all_instances:
        hint = "; predictions do not count" if has_predictions else ""
        raise InputError(f"{path}: has no frame that a person labeled{hint}")
    skeletons, category = _select_skeletons(path, all_instances, options)
    joint_names = list(category.joint_names)
    skeleton_ids = {id(skeleton) for skeleton in skeletons}

    video_indices = {id(video): index for index, video in enumerate(labels.videos)}
    resolver = MediaResolver(path, options)
    instances_by_frame: dict[FrameSource, list[Instance]] = defaultdict(list)
    crops_by_frame: dict[FrameSource, list[Any]] = defaultdict(list)
    empty_frame_names = []
    for frame in sorted(
        labels, key=lambda frame: (video_indices[id(frame.video)], frame.frame_idx)
    ):
        instances = [each for each in get_instances(frame) if id(each.skeleton) in skeleton_ids]
        # A frame of predictions without instances is a result too.
        if not (instances or frame.is_negative or use_predictions):
            if not frame.predicted_instances and not get_instances(frame):
                empty_frame_names.append(f"frame {frame.frame_idx}")
            continue
        source = resolver.resolve_frame(frame.video, int(frame.frame_idx))
        crop = frame.video.crop_rect
        crops_by_frame[source].append(crop)
        offset = np.add(crop[:2] if crop else (0, 0), PIXEL_CENTER_OFFSET)
        instances_by_frame[source] += [
            _convert_instance(each, category, source, offset, use_predictions) for each in instances
        ]

    images = [
        LabeledImage(
            "",
            source.name.as_posix(),
            *source.media.display_size,
            instances=tuple(instances),
            ignore_boxes=_compute_uncovered_boxes(source, crops_by_frame[source]),
            frame_index=source.frame_index,
            load_pixels=source.load_pixels,
        )
        for source, instances in instances_by_frame.items()
    ]
    warnings = resolver.list_warnings()
    if empty_frame_names:
        warnings.append(describe_images_without_keypoints(path, empty_frame_names))
    return LabelSet(
        path=path,
        joint_names=joint_names,
        images=images,
        category_ids={category.name: category.id},
        edges=_merge_pairs([skeleton.edge_names for skeleton in skeletons]),
        symmetries=_merge_pairs([skeleton.symmetry_names for skeleton in skeletons]),
        is_exhaustive=True,
        is_in_display_coordinates=True,
        warnings=warnings,
    )


def _load_file(path: Path) -> Any:
    """Return the `sleap_io.Labels` in `path`, without opening its videos."""
    import sleap_io

    try:
        return sleap_io.load_slp(str(path), open_videos=False)
    except Exception as error:  # sleap-io passes on whatever HDF5 and its own parsing raise
        raise InputError(
            f"{path}: not a readable SLEAP file ({type(error).__name__}: {error})"
        ) from None


def _select_skeletons(
    path: Path, instances: list[Any], options: ReadOptions
) -> tuple[list[Any], Category]:
    """Return the skeletons to read, the largest first, and their category.

    Skeletons describe the same animal if most nodes of the smaller are in the larger, as after
    reordering or adding nodes. Other skeletons are separate categories, named after the skeleton.
    """
    skeletons = list({id(each.skeleton): each.skeleton for each in instances}.values())
    skeletons = [each for each in skeletons if each.name == options.category] or skeletons
    groups: list[list[Any]] = []
    for skeleton in sorted(skeletons, key=lambda skeleton: -len(skeleton.nodes)):
        for group in groups:
            shared_names = set(skeleton.node_names) & set(group[0].node_names)
            if 2 * len(shared_names) > len(skeleton.nodes):
                group.append(skeleton)
                break
        else:
            groups.append([skeleton])

    categories = []
    for index, group in enumerate(groups):
        name = group[0].name or ""
        if len(groups) == 1 and _GENERATED_NAME_PATTERN.fullmatch(name):
            name = options.category or DEFAULT_CATEGORY
        joint_names = list(dict.fromkeys(node for each in group for node in each.node_names))
        categories.append(Category(index, name or str(index), joint_names, instance_count=1))
    category = select_categories(path, categories, options)[0]
    return groups[int(category.id)], category


def _merge_pairs(pair_lists: list[list[Any]]) -> list[tuple[str, str]]:
    """Return the first list of name pairs unchanged, followed by the others' new pairs."""
    merged_pairs = [(first, second) for first, second in pair_lists[0]]
    for pairs in pair_lists[1:]:
        known_pairs = set(map(frozenset, merged_pairs))
        merged_pairs += [(a, b) for a, b in pairs if frozenset((a, b)) not in known_pairs]
    return merged_pairs


def _convert_instance(
    instance: Any, category: Category, source: FrameSource, offset: np.ndarray, is_prediction: bool
) -> Instance:
    """Convert a sleap-io `instance`, adding the (2,) `offset` to its stored coordinates."""
    indices = [category.joint_names.index(name) for name in instance.skeleton.node_names]
    joints = np.full((len(category.joint_names), 2), np.nan)
    joints[indices] = instance.numpy()
    joints[~np.isfinite(joints).all(axis=1)] = np.nan
    unannotated_mask = np.ones(len(joints), bool)
    unannotated_mask[indices] = False
    return Instance(
        joints=source.media.to_display(joints + offset),
        unannotated_mask=unannotated_mask if unannotated_mask.any() else None,
        category=category.name,
        score=float(np.nan_to_num(instance.score)) if is_prediction else None,
    )


def _compute_uncovered_boxes(source: FrameSource, crops: list[Any]) -> np.ndarray | None:
    """Return (box_count, 4) boxes that tile the frame outside `crops`, or None if nothing is.

    The user saw only the crops, so the rest of the frame may show unlabeled subjects.
    """
    if None in crops or source.media.stored_size is None:
        return None
    width, height = source.media.stored_size
    boxes = np.clip(crops, 0, (width, height, width, height))
    x_edges = np.unique([0, width, *boxes[:, 0], *boxes[:, 2]])
    y_edges = np.unique([0, height, *boxes[:, 1], *boxes[:, 3]])
    corners = [
        [(left, top), (right, bottom)]
        for top, bottom in pairwise(y_edges)
        for left, right in pairwise(x_edges)
        if not ((boxes[:, :2] <= (left, top)) & (boxes[:, 2:] > (left, top))).all(axis=1).any()
    ]
    if not corners:
        return None
    return compute_bounding_box(source.media.to_display(np.array(corners, float)))
