"""Sample the frames that `lcapose suggest` selects from, and describe them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose.cli.terminal import show_progress
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.frame_selection import compute_frame_tokens
from lcapose.errors import InputError
from lcapose.estimator import PoseEstimator
from lcapose.evaluation.quality import FrameQuality, QualityCheck
from lcapose.io.frames import Frame, estimate_frame_count, read_frames
from lcapose.runtime.parallel import count_usable_cores, map_in_order
from lcapose.structures.instance import Person

_MAX_WINDOW_LENGTH = 10  # consecutive frames that a model predicts for each candidate


class Candidate(NamedTuple):
    """A sampled frame, without its pixels.

    Attributes:
        path: Its video or image.
        frame_index: None for a single image.
        people: The model's predictions, if there is a model.
        quality: The result of the quality check, if there is a model.
        tokens: Shape (rows, columns, channels), from the backbone.
    """

    path: Path
    frame_index: int | None
    people: list[Person]
    quality: FrameQuality | None
    tokens: np.ndarray


class _Sample(NamedTuple):
    frame: Frame
    people: list[Person]
    quality: FrameQuality | None


def sample_candidates(
    paths: Sequence[Path],
    sample_size: int,
    estimator: PoseEstimator | None,
    excluded_indices: Mapping[Path, Collection[int]],
) -> Iterable[Candidate | InputError]:
    """Describe about `sample_size` evenly spaced frames, and at least one of each video.

    Args:
        paths: Videos and images.
        sample_size: The number of candidates to aim for.
        estimator: If given, it predicts a window of consecutive frames at each position, and the
            candidate is the frame that the quality check rates worst.
        excluded_indices: By video, frames that are no candidates. Nor is the rest of their window.
    """
    frame_counts = {path: estimate_frame_count(path) for path in paths}
    step = math.ceil(sum(frame_counts.values()) / sample_size)
    window_starts: dict[Path, dict[int, int]] = {}  # by file and frame index
    for position, (path, frame_count) in enumerate(frame_counts.items()):
        length = min(step, frame_count, _MAX_WINDOW_LENGTH) if estimator else 1
        starts = range(min(step, frame_count) // 2 - length // 2, frame_count, step)
        if frame_count == 1 and position % step:
            starts = range(0)
        window_starts[path] = {
            index: start
            for start in starts
            if set(range(start, start + length)).isdisjoint(excluded_indices.get(path, ()))
            for index in range(start, start + length)
        }

    frames = (frame for path in paths for frame in read_frames(path, window_starts[path]))
    samples: Iterable[_Sample | InputError]
    if estimator:
        samples = _select_worst_samples(_assess_frames(frames, estimator), window_starts)
    else:
        samples = (
            each if isinstance(each, InputError) else _Sample(each, [], None) for each in frames
        )
    return show_progress(
        map_in_order(_describe_sample, samples, count_usable_cores()),
        sum(len(set(starts.values())) for starts in window_starts.values()),
        unit="frame" if max(frame_counts.values()) > 1 else "image",
    )


def get_video_id(path: Path, frame_index: int | None) -> Path:
    """Return the video of a frame. The single images of one directory count as one video."""
    return path.parent if frame_index is None else path


def _assess_frames(
    frames: Iterable[Frame | InputError], estimator: PoseEstimator
) -> Iterator[_Sample | InputError]:
    checks: dict[Path, QualityCheck] = defaultdict(QualityCheck)
    for prediction in estimator.stream_predictions(frames):
        if isinstance(prediction, InputError):
            yield prediction
            continue
        frame = prediction.frame
        check = checks[get_video_id(frame.path, frame.index)]
        yield _Sample(frame, prediction.people, check.assess_frame(frame.index, prediction.people))


def _select_worst_samples(
    samples: Iterable[_Sample | InputError], window_starts: Mapping[Path, Mapping[int, int]]
) -> Iterator[_Sample | InputError]:
    """Yield the sample with the highest severity in each window, and every error."""
    worst_sample = None
    worst_severity = 0.0
    current_window = None
    for sample in samples:
        if isinstance(sample, InputError):
            yield sample
            continue
        assert sample.quality is not None
        window = (sample.frame.path, window_starts[sample.frame.path][sample.frame.index or 0])
        if worst_sample and window != current_window:
            yield worst_sample
        if window != current_window or sample.quality.severity > worst_severity:
            worst_sample = sample
            worst_severity = sample.quality.severity
        current_window = window
    if worst_sample:
        yield worst_sample


def _describe_sample(sample: _Sample | InputError) -> Candidate | InputError:
    if isinstance(sample, InputError):
        return sample
    frame, people, quality = sample
    try:
        tokens = compute_frame_tokens(ImagePyramid(frame.read_pixels()))
    except InputError as error:
        return error
    return Candidate(frame.path, frame.index, people, quality, tokens)
