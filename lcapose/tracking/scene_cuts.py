"""Detect a scene cut from the thumbnails of two frames.

Two frames show different scenes only if all of these hold:

1. Most pixels changed. This excludes a static camera, whatever its subjects do.
2. Their intensities are uncorrelated. This excludes a change of lighting, a zoom and a roll.
3. No translation aligns their edges. This excludes a pan, with or without a flash.
"""

import cv2
import numpy as np

_THUMBNAIL_SIZE = (64, 48)  # width and height, whatever the frame's aspect ratio
_OVERSAMPLING = 4  # frame pixels that are averaged along each side of a thumbnail pixel

_MIN_CONTRAST = 3.0  # standard deviation in gray levels; a frame below it is blank
_MAX_BAR_LEVEL = 20  # gray levels, of a letterbox or pillarbox bar
_MAX_BAR_FRACTION = 0.36  # of the side, for each of two bars
_MIN_SPAN = 0.8  # fraction of the bars' length along which there is content
_MIN_PIXEL_CHANGE = 10  # gray levels, in any channel
_MIN_CHANGED_FRACTION = 0.6
_MAX_INTENSITY_CORRELATION = 0.8

_EDGE_SIGMA = 2.0  # thumbnail pixels; coarser structure is illumination
_NOISE_LEVEL = 2.0  # gray levels; weaker edges are not amplified
_MAX_SHIFT_FRACTION = 0.25  # of the side: the fastest pan, per frame
_MAX_EDGE_CORRELATION = 0.3


class SceneCutDetector:
    """Compares each frame with the last one that was not blank, so a cut through black counts."""

    def __init__(self) -> None:
        self._reference: np.ndarray | None = None

    def detect_cut(self, pixels: np.ndarray) -> bool:
        """Return whether the next frame, (height, width, 3) uint8 RGB, starts a new scene."""
        thumbnail = create_thumbnail(pixels)
        if is_blank(thumbnail):
            return False
        is_cut = self._reference is not None and is_scene_cut(self._reference, thumbnail)
        self._reference = thumbnail
        return is_cut


def create_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Reduce (height, width, 3) uint8 `pixels` to a (48, 64, 3) thumbnail, in constant time."""
    width, height = _THUMBNAIL_SIZE
    sample_size = (_OVERSAMPLING * width, _OVERSAMPLING * height)
    samples = cv2.resize(pixels, sample_size, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(samples, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)


def is_blank(thumbnail: np.ndarray) -> bool:
    """Return whether `thumbnail` has too little contrast to identify a scene."""
    return bool(cv2.meanStdDev(thumbnail)[1].max() < _MIN_CONTRAST)


def is_scene_cut(previous: np.ndarray, current: np.ndarray) -> bool:
    """Return whether two results of `create_thumbnail` show different scenes.

    The result is False if either is blank, as in a fade or a saturated flash.
    """
    content = _find_content_region(np.maximum(previous, current))
    previous = previous[content]
    current = current[content]
    if _compute_changed_fraction(previous, current) < _MIN_CHANGED_FRACTION:
        return False
    if is_blank(previous) or is_blank(current):
        return False
    if _correlate_intensities(previous, current) > _MAX_INTENSITY_CORRELATION:
        return False
    return _correlate_edges(previous, current) < _MAX_EDGE_CORRELATION


def _find_content_region(thumbnail: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns between a pair of black bars, which no cut changes."""
    is_lit = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY) > _MAX_BAR_LEVEL
    lit_rows = np.count_nonzero(is_lit, axis=1) > 0
    lit_columns = np.count_nonzero(is_lit, axis=0) > 0
    # Content spans the other axis, unlike a subject on a black background.
    rows = _find_range_between_bars(lit_rows) if lit_columns.mean() > _MIN_SPAN else slice(None)
    columns = _find_range_between_bars(lit_columns) if lit_rows.mean() > _MIN_SPAN else slice(None)
    return rows, columns


def _find_range_between_bars(is_lit: np.ndarray) -> slice:
    """Return the range of a 1-D mask without its two black ends, if they are equally long."""
    first_size = int(is_lit.argmax())
    last_size = int(is_lit[::-1].argmax())
    if abs(first_size - last_size) > 1 or not 0 < first_size <= _MAX_BAR_FRACTION * len(is_lit):
        return slice(None)
    return slice(first_size + 1, -last_size - 1)  # the next pixel is partly bar


def _compute_changed_fraction(previous: np.ndarray, current: np.ndarray) -> float:
    """Return the fraction of pixels whose color changed by more than noise."""
    differences = np.maximum.reduce(cv2.split(cv2.absdiff(previous, current)))
    return float(np.count_nonzero(differences > _MIN_PIXEL_CHANGE) / differences.size)


def _correlate_intensities(previous: np.ndarray, current: np.ndarray) -> float:
    """Return the Pearson correlation of the pixel values, centered in each channel."""
    return float(cv2.matchTemplate(previous, current, cv2.TM_CCOEFF_NORMED)[0, 0])


def _extract_edges(thumbnail: np.ndarray) -> np.ndarray:
    """Return the high-pass filtered gray image, divided by its local amplitude."""
    gray = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).astype(np.float32)
    edges = gray - cv2.GaussianBlur(gray, (0, 0), _EDGE_SIGMA)
    amplitude = cv2.GaussianBlur(np.abs(edges), (0, 0), _EDGE_SIGMA)
    return edges / (amplitude + _NOISE_LEVEL)


def _correlate_edges(previous: np.ndarray, current: np.ndarray) -> float:
    """Return the maximum over translations of the edges' normalized cross-correlation."""
    row_margin, column_margin = (round(_MAX_SHIFT_FRACTION * side) for side in current.shape[:2])
    margins = ((row_margin, row_margin), (column_margin, column_margin))
    padded_edges = np.pad(_extract_edges(previous), margins)
    correlations = cv2.matchTemplate(padded_edges, _extract_edges(current), cv2.TM_CCORR_NORMED)
    return float(correlations.max())
