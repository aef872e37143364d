"""The image region around one person, at a standard scale, and oriented patches of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.runtime.jit import kernel
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.skeleton import Skeleton

SKIN_CHANNEL = 0  # of `PersonCrop.color_similarity`

_PIXELS_PER_CELL = 6
_MARGIN_CELLS = 7  # around the pose
_LIMB_WIDTH_CELLS = 2.0
_COLOR_BIN_COUNT = 16  # per channel, in a color histogram
_HISTOGRAM_BLUR = (
    0.6 * np.eye(_COLOR_BIN_COUNT)
    + 0.2 * (np.eye(_COLOR_BIN_COUNT, k=1) + np.eye(_COLOR_BIN_COUNT, k=-1))
).astype(np.float32)
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 12)
# From log RGB to redness, yellowness and brightness, in units of one person's variation.
_COLOR_AXES = np.array([[7, -7, 0], [0, 7, -7], [0.7, 0.7, 0.7]], np.float32)
_SKIN_PRIOR_MEAN = _COLOR_AXES @ _LOG_TABLE[[180, 135, 110]]
_SKIN_PRIOR_DEVIATION = (1.2, 1.2, 2.0)
_IMAGE_ORIGIN = np.zeros(2)
_MAX_REMAP_WIDTH = 32_000  # OpenCV holds coordinates in 16 bits


@dataclass(frozen=True, eq=False)
class OrientedBoxes:
    """Oriented boxes, in image pixels.

    Attributes:
        ends: Shape (box_count, 2, 2); the midpoints of each box's two short sides.
        widths: Shape (box_count,).
    """

    ends: np.ndarray
    widths: np.ndarray

    def create_sampling_grid(
        self,
        along: tuple[float, float],
        across: float,
        rows: int,
        columns: int,
        origin: np.ndarray = _IMAGE_ORIGIN,
        pixel_size: float = 1.0,
    ) -> np.ndarray:
        """Return the coordinates of a regular grid on each box, for `remap`.

        Args:
            along: The grid's range along a box, where 0 and 1 are its ends.
            across: The grid's width, as a multiple of a box's width.
            rows: The number of samples along a box.
            columns: The number of samples across a box.
            origin: Shape (2,); the top-left corner of the sampled array, in image pixels.
            pixel_size: The side of the sampled array's pixels, in image pixels.

        Returns:
            Shape (2, rows, box_count * columns); x and y in the sampled array, whose pixel
            centers are integers. The boxes lie side by side.
        """
        points = np.empty((2, rows, len(self.widths) * columns), np.float32)
        ends = np.ascontiguousarray(self.ends, np.float64)
        extent = float(along[0]), float(along[1]), float(across)
        _fill_sampling_grid(ends, self.widths, extent, origin, pixel_size, points)
        return points


@kernel
def _fill_sampling_grid(
    ends: np.ndarray,
    widths: np.ndarray,
    extent: tuple,
    origin: np.ndarray,
    pixel_size: float,
    output: np.ndarray,
) -> None:
    """Write the result of `OrientedBoxes.create_sampling_grid`; `extent` is (*along, across)."""
    first, last, across = extent
    rows = output.shape[1]
    columns = output.shape[2] // len(ends)
    for box in range(len(ends)):
        axis = ends[box, 1, 0] - ends[box, 0, 0], ends[box, 1, 1] - ends[box, 0, 1]
        length = np.hypot(axis[0], axis[1])
        normal = (axis[1] / length, -axis[0] / length) if length > 1e-6 else (1.0, 0.0)
        for xy in range(2):
            step = normal[xy] * widths[box] * across / pixel_size / columns
            for row in range(rows):
                center = ends[box, 0, xy] + axis[xy] * (first + (last - first) * (row + 0.5) / rows)
                start = (center - origin[xy]) / pixel_size - 0.5 - step * (columns - 1) / 2
                output_row = output[xy, row, box * columns :]
                for column in range(columns):
                    output_row[column] = start + step * column


def remap(
    source: np.ndarray, x: np.ndarray, y: np.ndarray, interpolation: int, border_mode: int
) -> np.ndarray:
    """Call `cv2.remap`, for coordinate arrays `x` and `y` of any width."""
    chunks = []
    for start in range(0, x.shape[1], _MAX_REMAP_WIDTH):
        columns = slice(start, start + _MAX_REMAP_WIDTH)
        chunk = cv2.remap(source, x[:, columns], y[:, columns], interpolation, None, border_mode)
        chunks.append(chunk)
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks, 1)


def quantize_to_bytes(values: np.ndarray) -> np.ndarray:
    """Convert `values` from 0 to 1, of shape (count, ...), to uint8 of shape (count, size)."""
    return cv2.convertScaleAbs(values.reshape(len(values), -1), alpha=255)


class PersonCrop:
    """The region around one person, resampled to 6 pixels per cell, and its color maps.

    Args:
        image: The full image.
        skeleton: The person's skeleton.
        parts: Shape (part_count, 2); an approximate pose in image pixels.
        cell_size: The side of that pose's cells, in image pixels.

    Attributes:
        stick_ends: Shape (stick_count, 2, 2); the approximate pose's sticks.
        pixels: The region, uint8 RGB.
        half_size_pixels: The region at half the resolution, which the next two maps share.
        color_features: float32 redness, yellowness and brightness.
        color_similarity: uint8 similarity to the colors of this person's skin, torso and body.
        gradient_map_cache: Maps that the garment descriptors reuse between calls.
    """

    def __init__(
        self, image: ImagePyramid, skeleton: Skeleton, parts: np.ndarray, cell_size: float
    ) -> None:
        self.image = image
        self.skeleton = skeleton
        self.cell_size = cell_size
        self.stick_ends = skeleton.stick_end_parts @ parts
        relative_widths = np.array([stick.width for stick in skeleton.sticks])
        self._stick_widths = relative_widths * _LIMB_WIDTH_CELLS * cell_size

        box = compute_bounding_box(parts).astype(np.float64)
        self._pixel_size = cell_size / _PIXELS_PER_CELL
        self._origin = box[:2] - _MARGIN_CELLS * cell_size
        region_size = box[2:] - box[:2] + 2 * _MARGIN_CELLS * cell_size
        width, height = 2 * (region_size / self._pixel_size / 2).astype(int)
        to_image = np.column_stack([np.eye(2) * self._pixel_size, self._origin])
        self.pixels = image.warp_affine(to_image, int(width), int(height))
        self.half_size_pixels = cv2.resize(
            self.pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
        )
        self.color_features = cv2.transform(cv2.LUT(self.half_size_pixels, _LOG_TABLE), _COLOR_AXES)
        self.color_similarity = self._compute_color_similarity()
        self.gradient_map_cache: dict[object, tuple] = {}

    def get_stick_boxes(
        self, ends: np.ndarray, stick_indices: np.ndarray | list[int] | slice
    ) -> OrientedBoxes:
        """Return the boxes of all candidates of some sticks, ordered by stick.

        Args:
            ends: Shape (stick_count, candidate_count, 2, 2), in image pixels.
            stick_indices: The sticks to select.
        """
        widths = self._stick_widths[stick_indices].repeat(ends.shape[1])
        return OrientedBoxes(ends[stick_indices].reshape(-1, 2, 2), widths)

    def sample_patches(
        self,
        source: np.ndarray,
        boxes: OrientedBoxes,
        along: tuple[float, float],
        across: float,
        rows: int,
        columns: int,
        nearest: bool = False,
    ) -> np.ndarray:
        """Sample a patch for each box. See `OrientedBoxes.create_sampling_grid` for the grid.

        Args:
            source: `pixels`, or a map of the same region at any resolution.
            boxes: The boxes, in image pixels.
            along: The patch's range along a box, where 0 and 1 are its ends.
            across: The patch's width, as a multiple of a box's width.
            rows: The number of samples along a box.
            columns: The number of samples across a box.
            nearest: Whether to take the nearest pixel instead of interpolating bilinearly.

        Returns:
            Shape (rows, box_count, columns, channel_count), with the dtype of `source`.
        """
        pixel_size = self._pixel_size * len(self.pixels) / len(source)
        x, y = boxes.create_sampling_grid(along, across, rows, columns, self._origin, pixel_size)
        interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
        patches = remap(source, x, y, interpolation, cv2.BORDER_REPLICATE)
        return patches.reshape(rows, len(boxes.widths), columns, -1)

    def _compute_color_similarity(self) -> np.ndarray:
        """Return three uint8 maps: each pixel's similarity to the skin, the torso and the body."""
        bins = (self.half_size_pixels // (256 // _COLOR_BIN_COUNT)).astype(np.int16)
        codes = (bins[..., 0] * _COLOR_BIN_COUNT + bins[..., 1]) * _COLOR_BIN_COUNT + bins[..., 2]
        boxes = self.get_stick_boxes(self.stick_ends[:, None], slice(None))
        body_codes = self.sample_patches(
            codes, boxes, along=(0.05, 0.95), across=0.6, rows=12, columns=6, nearest=True
        )
        crop_histogram = _compute_color_histogram(codes)
        maps = [self._compute_skin_similarity()]
        for region_codes in (body_codes[:, 0], body_codes):
            histogram = _compute_color_histogram(region_codes)
            similarity = 255 * histogram / (histogram + crop_histogram + 1e-6)
            maps.append(similarity.astype(np.uint8).take(codes))
        return cv2.merge(maps)

    def _compute_skin_similarity(self) -> np.ndarray:
        """Compare each pixel with the face, mostly by hue, since arms are lit differently."""
        if self.skeleton.skin_stick is None:
            return np.zeros(self.half_size_pixels.shape[:2], np.uint8)
        stick_index = self.skeleton.stick_names.index(self.skeleton.skin_stick)
        box = self.get_stick_boxes(self.stick_ends[:, None], [stick_index])
        face_colors = self.sample_patches(
            self.color_features, box, along=(0.05, 0.6), across=0.5, rows=8, columns=6
        ).reshape(-1, 3)
        # The skin prior gives hair, eyes and background small weights.
        prior_errors = (face_colors - _SKIN_PRIOR_MEAN) / _SKIN_PRIOR_DEVIATION
        weights = np.exp(-0.5 * np.square(prior_errors).sum(1)) + 1e-9
        skin_color = (weights @ face_colors / weights.sum()).astype(np.float32)
        differences = self.color_features - skin_color
        exponents = cv2.transform(differences * differences, np.full((1, 3), -0.5, np.float32))
        return cv2.convertScaleAbs(cv2.exp(exponents), alpha=255)


def _compute_color_histogram(codes: np.ndarray) -> np.ndarray:
    """Return the normalized and smoothed histogram of quantized color `codes`."""
    counts = np.bincount(codes.ravel(), minlength=_COLOR_BIN_COUNT**3)
    histogram = counts.astype(np.float32) / codes.size
    for _ in range(3):  # blur along the first channel, then rotate the next one to the front
        histogram = (_HISTOGRAM_BLUR @ histogram.reshape(_COLOR_BIN_COUNT, -1)).T
    return histogram.ravel()
