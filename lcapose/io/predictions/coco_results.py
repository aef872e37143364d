"""The bare list of results that pycocotools' `loadRes` reads.

Such a list has no file or joint names, so it takes its ids and its joint order from the ground
truth that it will be scored against. Without ground truth, the output is an ordinary COCO file.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lcapose.errors import InputError
from lcapose.io.coco_writer import build_annotation
from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
)
from lcapose.io.predictions.coco_json import JsonListWriter, open_coco_writer
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.joint_names import find_joint_indices

if TYPE_CHECKING:
    from lcapose.io.labels.base import LabelSet

logger = logging.getLogger(__name__)


def _open_writer(
    output: OutputFile, context: PredictionContext
) -> AbstractContextManager[WritePrediction]:
    if context.ids_from is None:
        logger.info("writing a whole COCO file; a bare list of results needs --ids-from TRUTH.json")
        return open_coco_writer(output.temporary_path, context)
    from lcapose.io.labels.loading import load_ground_truth

    return _open_list_writer(output.temporary_path, context, load_ground_truth(context.ids_from))


@contextmanager
def _open_list_writer(
    path: Path, context: PredictionContext, truth: "LabelSet"
) -> Iterator[WritePrediction]:
    joint_indices = _match_joints(context.skeleton.joint_names, truth)
    truth_images = _match_inputs(context.input_paths, truth)
    category_id = next(iter(truth.category_ids.values()))
    with path.open("w", encoding="ascii", newline="") as file:
        results = JsonListWriter(file)

        def write_prediction(prediction: FramePrediction) -> None:
            image = truth_images.get(prediction.frame.path)
            if image is None:
                return
            _check_same_image(prediction, image, truth.path)
            for person in prediction.people:
                annotation = build_annotation(person, annotation_id=0, image_id=0)
                keypoints = []
                scores = []
                for index in joint_indices:
                    if index is None:
                        keypoints += [0, 0, 0]
                        scores.append(0)
                    else:
                        keypoints += annotation["keypoints"][3 * index : 3 * index + 3]
                        scores.append(annotation["keypoint_scores"][index])
                results.append(
                    {
                        "image_id": image.image_id,
                        "category_id": category_id,
                        "keypoints": keypoints,
                        "score": annotation["score"],
                        "keypoint_scores": scores,
                    }
                )

        file.write("[")
        yield write_prediction
        file.write("]\n")


def _check_same_image(prediction: FramePrediction, image: LabeledImage, truth_path: Path) -> None:
    """Raise `InputError` unless `prediction` can be of the ground truth's `image`."""
    path = prediction.frame.path
    if prediction.frame.index is not None:
        raise InputError(f"{path}: has several frames, but only one image id in {truth_path}")
    if image.width and (image.width, image.height) != (prediction.width, prediction.height):
        raise InputError(
            f"{path}: is {prediction.width}x{prediction.height}, "
            f"but {image.width}x{image.height} in {truth_path}"
        )


def _match_joints(joint_names: Sequence[str], truth: "LabelSet") -> list[int | None]:
    """Return the index in `joint_names` of each ground-truth joint, or None if it is missing."""
    indices = find_joint_indices(joint_names, truth.joint_names)
    missing_names = [
        name for name, index in zip(truth.joint_names, indices, strict=True) if index is None
    ]
    if len(missing_names) == len(indices):
        raise InputError(
            f"{truth.path}: names none of the model's joints, {', '.join(joint_names)}"
        )
    if missing_names:
        logger.warning("the model lacks %s; the list has 0, 0, 0 there", ", ".join(missing_names))
    return indices


def _match_inputs(input_paths: Sequence[Path], truth: "LabelSet") -> dict[Path, LabeledImage]:
    """Return the ground-truth image of each input that has one."""
    from lcapose.io.labels.matching import match_images

    paths_by_name = {path.absolute().as_posix(): path for path in input_paths}
    inputs = [LabeledImage(source="", file=name, width=0, height=0) for name in paths_by_name]
    matches = zip(match_images(truth, inputs, "the input"), truth.images, strict=True)
    truth_images = {paths_by_name[match.file]: image for match, image in matches if match}
    if unmatched_count := len(input_paths) - len(truth_images):
        logger.warning("%d inputs are not in %s, and are omitted", unmatched_count, truth.path)
    return truth_images


FORMAT = OutputFormat(".results.json", _open_writer, uses_ids=True)
