"""`lcapose suggest`: select the frames that are most worth labelling."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from lcapose.cli.suggest_candidates import Candidate, get_video_id, sample_candidates
from lcapose.engines.network.frame_selection import compute_frame_descriptors, select_diverse_frames
from lcapose.errors import InputError
from lcapose.estimator import PoseEstimator
from lcapose.io.coco_writer import build_coco_document
from lcapose.io.discovery import InputListing, discover_inputs
from lcapose.io.frames import Frame, is_video, read_frames
from lcapose.io.generated_files import GeneratedFileBatch
from lcapose.io.labels.base import YAML_SUFFIXES
from lcapose.io.labels.deeplabcut_suggestions import DeepLabCutProject
from lcapose.io.predictions.base import FramePrediction, OutputFile
from lcapose.io.predictions.sleap import open_sleap_writer
from lcapose.runtime.atomic_write import AtomicWriteBatch
from lcapose.structures.skeleton import Skeleton

_MIN_CANDIDATE_COUNT = 400
_CANDIDATES_PER_SUGGESTION = 5
_DEEPLABCUT_OVERLAY_PATTERN = re.compile(r"(DLC_|DeepCut_).*_(labeled|full)$")

logger = logging.getLogger(__name__)


def suggest_frames(
    paths: Sequence[Path], output: Path, count: int, model: str | None, seed: int, force: bool
) -> int:
    """Write a diverse selection of frames for labelling.

    Args:
        paths: Videos, images and directories.
        output: A `.slp`, a `.json` with a directory of PNG files beside it, or the directory or
            `config.yaml` of a DeepLabCut project.
        count: The number of frames to select.
        model: If given, prefer frames that the quality check flags, and include the model's poses.
        seed: Of the clustering.
        force: Replace an existing `.slp` or `.json`. Without it even an unchanged output is kept,
            since it may be open in a labelling tool.

    Returns:
        The exit status: 1 if an input was skipped, and otherwise 0.
    """
    suffix = output.suffix.lower()
    project = None
    if output.is_dir() or suffix in YAML_SUFFIXES:
        project = DeepLabCutProject(output)
    elif suffix in (".slp", ".json"):
        _check_absent(output, force)
    else:
        raise InputError(
            f"{output}: the output must be an existing DeepLabCut project, or its name must end "
            "in .slp or .json"
        )
    listing = discover_inputs(paths)
    estimator = PoseEstimator.load(model) if model else None
    existing_indices = {}
    if project:
        _keep_videos(listing)
        project.check_videos(listing.files)
        existing_indices = {path: project.list_frame_indices(path) for path in listing.files}
        if estimator:
            project.check_joint_names(estimator.joint_names)

    sample_size = max(_MIN_CANDIDATE_COUNT, _CANDIDATES_PER_SUGGESTION * count)
    results = list(sample_candidates(list(listing.files), sample_size, estimator, existing_indices))
    candidates = [result for result in results if isinstance(result, Candidate)]
    errors = listing.errors + [str(result) for result in results if isinstance(result, InputError)]
    for line in listing.describe_skipped():
        logger.info("%s", line)
    for message in errors:
        logger.warning("skipped %s", message)
    if not candidates:
        cause = "nothing could be read" if errors else f"{output} has every sampled frame"
        raise InputError(f"{cause}, so nothing was written")

    selected = _select_candidates(candidates, count, seed)
    predictions = _reload_frames(selected)
    skeleton = estimator.skeleton if estimator else None
    destinations = [output]
    if project:
        destinations = project.add_frames(predictions, skeleton.joint_names if skeleton else None)
    elif suffix == ".json":
        _write_coco(output, skeleton, predictions, listing.files, force)
    else:
        _write_sleap(output, skeleton, predictions, force)
    logger.info(
        "suggested %d of %d sampled frames, in %s",
        len(selected),
        len(candidates),
        ", ".join(map(str, destinations)),
    )
    if estimator:
        logger.info("%s", _describe_flags(selected))
    return 1 if errors else 0


def _check_absent(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(
            f"{path}: exists, and may hold labels; choose another name, or add --force"
        )


def _keep_videos(listing: InputListing) -> None:
    """Ignore the inputs that a DeepLabCut project cannot take, or raise `InputError` if all."""
    for path in list(listing.files):
        if path.is_file() and not is_video(path):
            listing.ignored["a DeepLabCut project takes only videos"].append(path)
        elif _DEEPLABCUT_OVERLAY_PATTERN.search(path.stem):
            listing.ignored["overlay of DeepLabCut"].append(path)
        else:
            continue
        del listing.files[path]
    if not listing.files:
        raise InputError("\n".join(["no video to add to the project", *listing.describe_skipped()]))


def _select_candidates(candidates: list[Candidate], count: int, seed: int) -> list[Candidate]:
    """Return up to `count` diverse candidates, in their order, preferring those of low quality."""
    descriptors = compute_frame_descriptors(
        [candidate.tokens for candidate in candidates],
        [get_video_id(candidate.path, candidate.frame_index) for candidate in candidates],
    )
    severities = [candidate.quality.severity for candidate in candidates if candidate.quality]
    uncertainties = np.array(severities) if severities else None
    indices = select_diverse_frames(descriptors, count, seed, uncertainties)
    return [candidates[index] for index in indices]


def _describe_flags(candidates: list[Candidate]) -> str:
    """Return how many of `candidates` the quality check flagged, and for which reasons."""
    flag_sets = [each.quality.flags for each in candidates if each.quality and each.quality.flags]
    if not flag_sets:
        return "the quality check flagged none of them"
    flag_counts = Counter(flag for flags in flag_sets for flag in sorted(flags))
    reasons = ", ".join(f"{flag} in {count}" for flag, count in flag_counts.most_common())
    return f"the quality check flagged {len(flag_sets)} of them: {reasons}"


def _reload_frames(candidates: list[Candidate]) -> Iterator[FramePrediction]:
    """Decode the frames of `candidates` again, reading each file only as far as necessary."""
    for path in dict.fromkeys(candidate.path for candidate in candidates):
        pending = {c.frame_index or 0: c.people for c in candidates if c.path == path}
        for frame in read_frames(path, set(pending)):
            if isinstance(frame, Frame):
                yield FramePrediction(frame, frame.read_pixels(), pending.pop(frame.index or 0))
            if not pending:
                break


def _write_sleap(
    output: Path, skeleton: Skeleton | None, predictions: Iterable[FramePrediction], force: bool
) -> None:
    with GeneratedFileBatch(force) as batch:
        with open_sleap_writer(OutputFile(output, batch), skeleton, as_suggestions=True) as write:
            for prediction in predictions:
                write(prediction)
        batch.commit()


def _write_coco(
    output: Path,
    skeleton: Skeleton | None,
    predictions: Iterable[FramePrediction],
    names: Mapping[Path, Path],
    force: bool,
) -> None:
    """Write a COCO file, and its frames as PNG files in a directory named after it."""
    images = []
    with AtomicWriteBatch() as batch:
        for prediction in predictions:
            frame = prediction.frame
            file_name = f"{output.stem}/{names[frame.path].as_posix()}"
            file_name += ".png" if frame.index is None else f"/{frame.index:06d}.png"
            _check_absent(output.parent / file_name, force)
            temporary_path = batch.add(output.parent / file_name)
            Image.fromarray(prediction.pixels).save(temporary_path, compress_level=1)
            images.append((file_name, prediction.width, prediction.height, prediction.people))
        batch.add(output).write_text(json.dumps(build_coco_document(skeleton, images)))
        batch.commit()
