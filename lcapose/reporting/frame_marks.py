"""Mark on a drawn frame which part of the video was analysed."""

import cv2
import numpy as np

from lcapose.structures.selection import Roi

_WHITE = (255, 255, 255)
_BLACK = (0, 0, 0)
_REFERENCE_SIDE = 720  # pixels; the longer side of a frame whose marks are one pixel thick


def draw_roi(canvas: np.ndarray, roi: Roi) -> None:
    """Outline `roi` on (height, width, 3) uint8 `canvas`, visibly on any background."""
    thickness = _get_thickness(canvas)
    cv2.rectangle(canvas, roi, _BLACK, 3 * thickness)
    cv2.rectangle(canvas, roi, _WHITE, thickness)


def draw_frame_index(canvas: np.ndarray, frame_index: int) -> None:
    """Write `frame_index` in the top left corner of (height, width, 3) uint8 `canvas`."""
    text = f"frame {frame_index}"
    thickness = _get_thickness(canvas)
    font = (cv2.FONT_HERSHEY_SIMPLEX, thickness / 2)
    (width, height), baseline = cv2.getTextSize(text, *font, thickness)
    cv2.rectangle(canvas, (0, 0, width + 2 * baseline, height + 2 * baseline), _BLACK, cv2.FILLED)
    cv2.putText(canvas, text, (baseline, height + baseline), *font, _WHITE, thickness, cv2.LINE_AA)


def _get_thickness(canvas: np.ndarray) -> int:
    return max(round(max(canvas.shape) / _REFERENCE_SIDE), 1)
