"""Training samples: one person's candidates in an augmented view of an image, with their labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from lcapose.engines.base import MIN_SCORE
from lcapose.engines.hog.clothing.features import (
    CandidateFeatures,
    append_pose_candidate,
    compute_descriptors,
    find_padding,
)
from lcapose.engines.hog.features.crop import PersonCrop
from lcapose.engines.hog.mixture.candidates import propose_candidates
from lcapose.engines.hog.mixture.detection import detect_labeled_subjects, detect_subjects
from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.search import SearchParameters
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.io.images import read_image
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_norm, create_rotation_matrix
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

_MAX_ROTATION_DEGREES = 12
_MIN_STICK_LENGTH_CELLS = 3  # errors of foreshortened sticks are normalized by this length


@dataclass(frozen=True, eq=False)
class AugmentedView:
    """A flipped and rotated version of an image, of the same size.

    Attributes:
        image: The original image.
        index: 0 is the original, odd indices are flipped horizontally, and indices from 2 are
            also rotated.
        angle: The rotation about the image's center, in degrees.
    """

    image: LabeledImage = stored("image")
    index: int = stored("index")
    angle: float = stored("angle")

    @property
    def _is_flipped(self) -> bool:
        return self.index % 2 == 1

    def _compute_transform(self) -> np.ndarray:
        """Return the (2, 3) affine matrix from view coordinates to image coordinates."""
        linear = create_rotation_matrix(self.angle) * (-1 if self._is_flipped else 1, 1)
        center = np.array([self.image.width, self.image.height]) / 2
        return np.column_stack([linear, center - linear @ center])

    def render(self, original: ImagePyramid) -> ImagePyramid:
        """Return the view's pixels, given the `original` pixels of `image`."""
        if self.index == 0:
            return original
        pixels = original.warp_affine(self._compute_transform(), original.width, original.height)
        return ImagePyramid(pixels)

    def transform_joints(self, skeleton: Skeleton, joints: np.ndarray) -> np.ndarray:
        """Map (joint_count, 2) `joints` from the image to the view. A flip swaps left and right."""
        transform = self._compute_transform()
        view_joints = (joints - transform[:, 2]) @ transform[:, :2]
        if self._is_flipped:
            return view_joints[skeleton.mirror_indices]
        return view_joints


def sample_views(
    image: LabeledImage, count: int, skeleton: Skeleton, rng: np.random.Generator
) -> list[AugmentedView]:
    """Draw `count` views of `image`, the original first. Only symmetric skeletons are flipped."""
    indices = range(count) if skeleton.is_symmetric else range(0, 2 * count, 2)
    views = []
    for index in indices:
        angle = rng.uniform(-_MAX_ROTATION_DEGREES, _MAX_ROTATION_DEGREES)
        views.append(AugmentedView(image, index, angle if index >= 2 else 0.0))
    return views


def render_views(
    views: Iterable[AugmentedView], directories: Mapping[str, str]
) -> Iterator[ImagePyramid]:
    """Yield the pixels of each view. Consecutive views of one image decode it once.

    Args:
        views: The views to render.
        directories: The image directories by source name.
    """
    for _, group in groupby(views, key=lambda view: view.image.key):
        image_views = list(group)
        original = ImagePyramid(read_image(image_views[0].image.get_path(directories)))
        for view in image_views:
            yield view.render(original)


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """One labeled person in one view, or the best false positive in a negative image.

    Attributes:
        view: The view that the candidates lie in.
        instance_index: The index into `view.image.instances`, or -1 for a false positive.
        joints: Shape (joint_count, 2); the labels in the view, or None for a false positive.
        features: The candidates. The last candidate of each stick is the ground truth.
    """

    view: AugmentedView = stored("view")
    instance_index: int = stored("instance_index")
    joints: np.ndarray | None = stored("joints")
    features: CandidateFeatures = stored("features")


def select_positive_samples(samples: Iterable[TrainingSample]) -> list[TrainingSample]:
    """Return the `samples` that show a labeled person, in order."""
    return [sample for sample in samples if sample.joints is not None]


def detect_samples(
    mixture: Mixture,
    view: AugmentedView,
    image: ImagePyramid,
    search: SearchParameters,
    candidate_count: int,
) -> Iterator[TrainingSample]:
    """Run the detector on one view, and yield its samples without descriptors.

    Args:
        mixture: The detector.
        view: The view and its labels.
        image: The view's pixels.
        search: The detector's search parameters.
        candidate_count: The number of candidates a stick, excluding the ground truth.

    Yields:
        A sample for each labeled person that is detected. If the view has no labeled person, one
        sample for the best false positive.
    """
    skeleton = mixture.skeleton
    propose = partial(propose_candidates, count=candidate_count)
    labeled_joints = [
        view.transform_joints(skeleton, instance.joints) for instance in view.image.instances
    ]
    if not labeled_joints:
        false_positives = detect_subjects(
            mixture, image, search, threshold=MIN_SCORE, max_count=1, threads=1, postprocess=propose
        )
        for candidates in false_positives:
            candidates = append_pose_candidate(skeleton, candidates, candidates.pose)
            yield TrainingSample(view, -1, None, CandidateFeatures(candidates, {}))
        return
    matches = detect_labeled_subjects(mixture, image, search, labeled_joints, propose)
    for index, (joints, match) in enumerate(zip(labeled_joints, matches, strict=True)):
        if match is not None:
            parts = skeleton.compute_part_positions(joints)
            candidates = append_pose_candidate(skeleton, match, parts)
            yield TrainingSample(view, index, joints, CandidateFeatures(candidates, {}))


def add_descriptors(
    skeleton: Skeleton,
    sample: TrainingSample,
    image: ImagePyramid,
    sticks_by_descriptor: Mapping[str, Sequence[int]],
) -> TrainingSample:
    """Return `sample` with the descriptors of its candidates.

    Args:
        skeleton: The mixture's skeleton.
        sample: A result of `detect_samples`.
        image: The pixels of `sample.view`.
        sticks_by_descriptor: The indices of the sticks to describe, by descriptor name.
    """
    candidates = sample.features.candidates
    crop = PersonCrop(image, skeleton, candidates.pose, candidates.cell_size)
    padding_mask = find_padding(candidates.ends)
    descriptors = compute_descriptors(crop, candidates.ends, sticks_by_descriptor, padding_mask)
    return replace(sample, features=CandidateFeatures(candidates, descriptors))


def compute_endpoint_errors(skeleton: Skeleton, sample: TrainingSample) -> np.ndarray:
    """Measure each candidate of a positive `sample` against the labels.

    Returns:
        Shape (stick_count, candidate_count); the larger of the two endpoint distances, in stick
        lengths. It is 0 for a stick without labels.
    """
    assert sample.joints is not None
    candidates = sample.features.candidates
    true_ends = skeleton.compute_stick_ends(sample.joints)
    lengths = compute_norm(true_ends[:, 1] - true_ends[:, 0])
    lengths = np.maximum(lengths, _MIN_STICK_LENGTH_CELLS * candidates.cell_size)
    distances = compute_norm(candidates.ends - true_ends[:, None]).max(axis=2)
    return np.nan_to_num(distances / lengths[:, None]).astype(np.float32)


def compute_losses(endpoint_errors: np.ndarray) -> np.ndarray:
    """Map `endpoint_errors` to losses: 0 up to 0.15 stick lengths, rising linearly to 1 at 0.75."""
    return ((endpoint_errors - 0.15) / 0.6).clip(0, 1)
