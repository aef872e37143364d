"""Measure every frame of a video segment, cropping around the poses in a neighboring frame."""

from collections.abc import Callable, Sequence

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.suppression import Pose, is_duplicate_pose

_MAX_SCORE_DROP = 0.35  # relative, from one frame to the next; a larger one starts the detector


def measure_segment(
    images: Sequence[ImagePyramid],
    poses_before: list[Pose],
    last_poses: list[Pose],
    *,
    follow_pose: Callable[[ImagePyramid, Pose], Pose],
    find_other_poses: Callable[[ImagePyramid, list[Pose]], list[Pose]],
    select_poses: Callable[[list[Pose]], list[Pose]],
    detection_interval: int,
    threshold: float,
    is_same_subject: Callable[[Pose, Pose], bool] = is_duplicate_pose,
) -> list[list[Pose]]:
    """Return the poses in each of `images`, best first.

    A forward pass runs the detector on every `detection_interval`-th frame, and where a score
    drops. A backward pass extends each newly detected subject to the earlier frames.

    Args:
        images: Consecutive frames of one scene.
        poses_before: The poses in the frame before the first.
        last_poses: The result of a full search of the last frame.
        follow_pose: Measures a subject in an image, given its pose in a neighboring frame.
        find_other_poses: Detects the subjects in an image, except those with the given poses.
        select_poses: Sorts one frame's poses, and removes duplicates and those beyond the limit.
        detection_interval: In frames.
        threshold: The minimum score of a pose.
        is_same_subject: Tells whether two poses in neighboring frames are of one subject.
    """

    def find_unmatched_poses(poses: list[Pose], others: list[Pose]) -> list[Pose]:
        return [pose for pose in poses if not any(is_same_subject(pose, other) for other in others)]

    def follow_poses(poses: list[Pose], image: ImagePyramid) -> list[Pose]:
        return [follow_pose(image, pose) for pose in poses]

    def select_confident_poses(poses: list[Pose]) -> list[Pose]:
        return select_poses([pose for pose in poses if pose.score >= threshold])

    results = []
    previous = poses_before
    for frame_number, image in enumerate(images[:-1], start=1):
        followed = follow_poses(previous, image)
        stable = [
            pose
            for pose, earlier in zip(followed, previous, strict=True)
            if pose.score >= max(threshold, (1 - _MAX_SCORE_DROP) * earlier.score)
        ]
        if frame_number % detection_interval == 0 or len(stable) < len(previous):
            followed += find_other_poses(image, stable)
        previous = select_confident_poses(followed)
        results.append(previous)
    undetected = find_unmatched_poses(previous, last_poses)
    results.append(select_confident_poses(last_poses + follow_poses(undetected, images[-1])))

    for index in reversed(range(len(images) - 1)):
        appearing = find_unmatched_poses(results[index + 1], results[index])
        followed = follow_poses(appearing, images[index])
        results[index] = select_confident_poses(results[index] + followed)
    return results
