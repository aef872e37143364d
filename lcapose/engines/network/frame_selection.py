"""Select diverse frames for labeling, by clustering the backbone's tokens."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.transforms import Window

_BLOCKS = (10,)
_TOKEN_COUNT = 200
_BACKGROUND_SAMPLE_COUNT = 25  # frames per video from which the background is estimated
_GLOBAL_WEIGHT = 0.5  # of a frame's mean token, relative to its mean foreground token
_UNCERTAINTY_EXPONENT = 2


def compute_frame_tokens(image: ImagePyramid) -> np.ndarray:
    """Return the float16 tokens of the whole `image`, of shape (rows, columns, channels)."""
    window = Window.cover_image(image.width, image.height, _TOKEN_COUNT)
    return load_backbone(_BLOCKS).compute_tokens(window.extract_pixels(image)).astype(np.float16)


def compute_frame_descriptors(
    frame_tokens: Sequence[np.ndarray], video_ids: Sequence[Hashable]
) -> np.ndarray:
    """Describe each frame by its mean foreground token and its mean token.

    The foreground is what differs from the median frame of the same video. Averaging makes the
    descriptor depend on a subject's appearance, and not on its position.

    Args:
        frame_tokens: The result of `compute_frame_tokens` for each frame.
        video_ids: For each frame, a value that identifies its video.

    Returns:
        Shape (frame_count, 2 * channels).
    """
    frames_by_video = defaultdict(list)
    for frame_index, (tokens, video_id) in enumerate(zip(frame_tokens, video_ids, strict=True)):
        frames_by_video[video_id, tokens.shape].append(frame_index)
    descriptors = {}
    for frame_indices in frames_by_video.values():
        stride = 1 + len(frame_indices) // _BACKGROUND_SAMPLE_COUNT
        sample = np.array([frame_tokens[index] for index in frame_indices[::stride]], np.float32)
        background = np.median(sample, 0)
        for frame_index in frame_indices:
            tokens = frame_tokens[frame_index].astype(np.float32)
            weights = np.square(tokens - background).sum(-1) ** 2 + 1e-6
            foreground = np.tensordot(weights / weights.sum(), tokens, 2)
            descriptors[frame_index] = np.r_[foreground, _GLOBAL_WEIGHT * tokens.mean((0, 1))]
    return np.array([descriptors[index] for index in range(len(frame_tokens))])


def select_diverse_frames(
    descriptors: np.ndarray, count: int, seed: int, uncertainties: np.ndarray | None = None
) -> list[int]:
    """Cluster the frames with K-Means, and select one frame from each cluster.

    Args:
        descriptors: Shape (frame_count, n), from `compute_frame_descriptors`.
        count: The number of clusters. Identical frames count once, so fewer may be selected.
        seed: The seed of K-Means.
        uncertainties: Shape (frame_count,), from 0 to 1. If given, they weight the clustering,
            and each cluster contributes its most uncertain frame instead of its most central one.

    Returns:
        The indices of the selected frames, in ascending order.
    """
    from sklearn.cluster import KMeans  # slow to import

    unique_indices = np.sort(np.unique(descriptors, axis=0, return_index=True)[1])
    if len(unique_indices) <= count:
        return unique_indices.tolist()
    descriptors = descriptors[unique_indices]
    kmeans = KMeans(count, n_init=3, random_state=seed)
    if uncertainties is None:
        priorities = -kmeans.fit(descriptors).transform(descriptors).min(1)
    else:
        priorities = (uncertainties[unique_indices] + 0.02) ** _UNCERTAINTY_EXPONENT
        kmeans.fit(descriptors, sample_weight=priorities)
    selected_indices = []
    for cluster in np.unique(kmeans.labels_):
        members = np.flatnonzero(kmeans.labels_ == cluster)
        selected_indices.append(int(unique_indices[members[priorities[members].argmax()]]))
    return sorted(selected_indices)
