"""Render synthetic people with known joints and clothing on cluttered backgrounds.

Body measurements are in head lengths. An angle is in degrees: 0 points down, and 90 to the right.
"""

import colorsys
from typing import NamedTuple

import cv2
import numpy as np

from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS, SIDES
from lcapose.structures.instance import Instance

SKELETON = BUILTIN_SKELETONS["full-body"]
WIDTH = 280
HEIGHT = 320
# The covered fractions of the upper arm and of the forearm.
SLEEVES = {"sleeveless": (0.0, 0.0), "short": (0.7, 0.0), "long": (1.0, 0.92)}
# Half of the opening's outline, in torso coordinates.
NECKLINES = {
    "crew": [(0.2, -0.3), (0.16, -0.1), (0, -0.06)],
    "v": [(0.3, -0.3), (0.22, 0.3), (0, 1.0)],
    "scoop": [(0.55, -0.3), (0.58, 0.6), (0.4, 0.9), (0, 1.0)],
    "boat": [(0.68, -0.3), (0.62, 0.28), (0, 0.34)],
}
PATTERNS = ("solid", "hoops", "stripes", "check", "print")

_SUPERSAMPLING = 2
_SKIN_COLORS = [(244, 200, 172), (224, 168, 132), (190, 132, 96), (146, 96, 68), (104, 68, 48)]
_HALF_TORSO_OUTLINE = [(0.2, -0.28), (0.88, -0.12), (0.72, 2.45)]
_HALF_SHOULDER_WIDTH = 0.8
_BORDER_PIXELS = 8


class _Body(NamedTuple):
    """A pose, with torso coordinates: an origin between the shoulders, and axes one head long."""

    joints: dict[str, np.ndarray]  # in pixels
    head_length: float  # in pixels
    origin: np.ndarray
    x_axis: np.ndarray  # toward the left shoulder
    y_axis: np.ndarray  # toward the hips


def render_image(
    rng: np.random.Generator, with_person: bool
) -> tuple[np.ndarray, tuple[Instance, ...]]:
    """Return a (HEIGHT, WIDTH, 3) RGB image, and its instances: one if `with_person`, else none."""
    canvas = _render_background(rng)
    instances = (_draw_person(canvas, rng),) if with_person else ()
    pixels = cv2.resize(canvas, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)
    brightness = np.interp(range(WIDTH), (0, WIDTH - 1), rng.uniform(0.8, 1.05, 2))[:, None]
    noisy_pixels = pixels * brightness + 3 * rng.standard_normal(pixels.shape, np.float32)
    return noisy_pixels.clip(0, 255).astype(np.uint8), instances


def _sample_color(rng: np.random.Generator, hue_range: tuple[float, float] = (0, 1)) -> np.ndarray:
    hue = rng.uniform(*hue_range)
    saturation = rng.uniform(0.1, 0.9)
    value = rng.uniform(0.15, 0.95)
    return 255 * np.array(colorsys.hsv_to_rgb(hue, saturation, value))


def _get_direction(degrees: float) -> np.ndarray:
    return np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])


def _to_canvas_indices(points: np.ndarray) -> np.ndarray:
    return np.rint(points * _SUPERSAMPLING - 0.5).astype(np.int32)


def _draw_line(
    canvas: np.ndarray, start: np.ndarray, end: np.ndarray, width: float, color: np.ndarray
) -> None:
    """Draw a line with round ends. `start`, `end` and `width` are in pixels of the final image."""
    cv2.line(
        canvas,
        _to_canvas_indices(start).tolist(),
        _to_canvas_indices(end).tolist(),
        color=color.tolist(),
        thickness=max(round(width * _SUPERSAMPLING), 1),
    )


def _render_background(rng: np.random.Generator) -> np.ndarray:
    """Return a canvas of smooth colors and of lines that resemble limbs, some in skin colors."""
    color_grid = np.array([_sample_color(rng) for _ in range(12)]).reshape(4, 3, 3)
    canvas_size = (WIDTH * _SUPERSAMPLING, HEIGHT * _SUPERSAMPLING)
    canvas = cv2.resize(color_grid.astype(np.uint8), canvas_size, interpolation=cv2.INTER_CUBIC)
    for width in [*rng.uniform(30, 90, size=6), *rng.uniform(2, 18, size=80)]:
        start = rng.uniform((0, 0), (WIDTH, HEIGHT))
        end = start + rng.uniform(15, 90) * _get_direction(rng.uniform(0, 360))
        is_skin = width < 20 and rng.random() < 0.3
        color = rng.choice(_SKIN_COLORS) if is_skin else _sample_color(rng)
        _draw_line(canvas, start, end, width, color)
    return canvas


def _sample_joints(rng: np.random.Generator, head_length: float) -> dict[str, np.ndarray]:
    """Return joints in pixels, inside the image, for a head of `head_length` pixels."""
    lean = rng.normal(0, 8)
    down = _get_direction(lean) * head_length
    across = _get_direction(lean + 90) * head_length
    joints = {
        "neck": np.zeros(2),
        "head_top": -head_length * _get_direction(lean + rng.normal(0, 8)),
    }

    def add_limb(
        names: list[str], root: np.ndarray, angles: tuple[float, float], segment_length: float
    ) -> None:
        lengths = segment_length * head_length * rng.uniform(0.7, 1.08, size=2)
        middle = root + lengths[0] * _get_direction(angles[0])
        end = middle + lengths[1] * _get_direction(angles[1])
        joints.update(zip(names, (root, middle, end), strict=True))

    for side, sign in zip(SIDES, (-1, 1), strict=True):
        arm_angle = rng.uniform(5, 50) if rng.random() < 0.6 else rng.uniform(50, 170)
        leg_angle = rng.uniform(-8, 40)
        elbow_angle = rng.uniform(-70, 140)
        knee_angle = rng.uniform(-60, 15)
        add_limb(
            [f"{side}_shoulder", f"{side}_elbow", f"{side}_wrist"],
            root=0.3 * down + sign * _HALF_SHOULDER_WIDTH * across,
            angles=(lean + sign * arm_angle, lean + sign * (arm_angle + elbow_angle)),
            segment_length=1.3,
        )
        add_limb(
            [f"{side}_hip", f"{side}_knee", f"{side}_ankle"],
            root=2.7 * down + sign * 0.42 * across,
            angles=(lean + sign * leg_angle, lean + sign * (leg_angle + knee_angle)),
            segment_length=1.65,
        )
    points = np.array(list(joints.values()))
    min_shift = _BORDER_PIXELS - points.min(axis=0)
    max_shift = np.array([WIDTH, HEIGHT]) - _BORDER_PIXELS - points.max(axis=0)
    shift = min_shift + (max_shift - min_shift) * rng.random(2)
    return {name: point + shift for name, point in joints.items()}


def _sample_body(rng: np.random.Generator) -> _Body:
    head_length = rng.uniform(27, 41)
    joints = _sample_joints(rng, head_length)
    origin = (joints["right_shoulder"] + joints["left_shoulder"]) / 2
    x_axis = (joints["left_shoulder"] - origin) / _HALF_SHOULDER_WIDTH
    return _Body(joints, head_length, origin, x_axis, y_axis=x_axis[::-1] * (-1, 1))


def _draw_person(canvas: np.ndarray, rng: np.random.Generator) -> Instance:
    """Draw a random person on `canvas`, and return their labels."""
    body = _sample_body(rng)
    attributes = {
        "sleeve": str(rng.choice(list(SLEEVES))),
        "neckline": str(rng.choice(list(NECKLINES))),
        "pattern": str(rng.choice(PATTERNS)),
    }
    skin_color = rng.choice(_SKIN_COLORS) * rng.uniform(0.9, 1.04)
    shirt_color = _sample_color(rng, hue_range=(0.2, 0.85))
    trouser_color = _sample_color(rng)
    hair_color = _sample_color(rng) / 3
    _draw_legs(canvas, body, skin_color, trouser_color)
    _draw_torso(canvas, body, skin_color, shirt_color, attributes)
    _draw_head(canvas, body, skin_color, hair_color)
    _draw_arms(canvas, body, skin_color, shirt_color, attributes["sleeve"])
    return Instance(np.array([body.joints[name] for name in SKELETON.joint_names]), attributes)


def _draw_legs(
    canvas: np.ndarray, body: _Body, skin_color: np.ndarray, trouser_color: np.ndarray
) -> None:
    for side in SIDES:
        hip, knee, ankle = (body.joints[f"{side}_{name}"] for name in ("hip", "knee", "ankle"))
        _draw_line(canvas, hip, knee, 0.62 * body.head_length, trouser_color)
        _draw_line(canvas, knee, ankle, 0.46 * body.head_length, trouser_color)
        _draw_line(canvas, ankle, ankle, 0.5 * body.head_length, skin_color * 0.2)


def _draw_torso(
    canvas: np.ndarray,
    body: _Body,
    skin_color: np.ndarray,
    shirt_color: np.ndarray,
    attributes: dict[str, str],
) -> None:
    torso_mask = _fill_symmetric_outline(body, _HALF_TORSO_OUTLINE)
    pixel_positions = np.argwhere(torso_mask)[:, ::-1] / _SUPERSAMPLING
    offsets = (pixel_positions - body.origin) / body.head_length**2
    is_light = shirt_color.mean() > 110
    pattern_color = shirt_color * 0.3 if is_light else 255 - (255 - shirt_color) * 0.3
    pattern_mask = _compute_pattern_mask(
        attributes["pattern"], x=offsets @ body.x_axis, y=offsets @ body.y_axis
    )
    canvas[torso_mask] = np.where(pattern_mask[:, None], pattern_color, shirt_color)
    opening_mask = _fill_symmetric_outline(body, NECKLINES[attributes["neckline"]])
    canvas[torso_mask & opening_mask] = skin_color


def _fill_symmetric_outline(body: _Body, half_outline: list[tuple[float, float]]) -> np.ndarray:
    """Return the canvas mask inside `half_outline`, in torso coordinates, and its mirror image."""
    outline = [*half_outline, *((-x, y) for x, y in reversed(half_outline))]
    points = np.array([body.origin + x * body.x_axis + y * body.y_axis for x, y in outline])
    mask = np.zeros((HEIGHT * _SUPERSAMPLING, WIDTH * _SUPERSAMPLING), np.uint8)
    cv2.fillPoly(mask, [_to_canvas_indices(points)], color=(1,))
    return mask > 0


def _compute_pattern_mask(pattern: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return where the shirt has its second color, at the torso coordinates `x` and `y`."""
    hoops = y % 0.2 < 0.1
    stripes = x % 0.2 < 0.1
    print_area = (np.abs(x) < 0.45) & (np.abs(y - 1.55) < 0.32)
    masks = {
        "solid": np.zeros_like(hoops),
        "hoops": hoops,
        "stripes": stripes,
        "check": hoops ^ stripes,
        "print": (hoops ^ stripes) & print_area,
    }
    return masks[pattern]


def _draw_head(
    canvas: np.ndarray, body: _Body, skin_color: np.ndarray, hair_color: np.ndarray
) -> None:
    neck = body.joints["neck"]
    up = body.joints["head_top"] - neck
    _draw_line(canvas, neck + 0.05 * up, neck + 0.3 * up, 0.32 * body.head_length, skin_color)
    _draw_line(canvas, neck + 0.55 * up, neck + 0.62 * up, 0.78 * body.head_length, hair_color)
    _draw_line(canvas, neck + 0.38 * up, neck + 0.5 * up, 0.64 * body.head_length, skin_color)
    for sign in (-1, 1):
        eye = neck + 0.55 * up + 0.14 * sign * body.x_axis
        _draw_line(canvas, eye, eye, 0.08 * body.head_length, skin_color * 0.2)


def _draw_arms(
    canvas: np.ndarray, body: _Body, skin_color: np.ndarray, shirt_color: np.ndarray, sleeve: str
) -> None:
    for side in SIDES:
        shoulder, elbow, wrist = (
            body.joints[f"{side}_{name}"] for name in ("shoulder", "elbow", "wrist")
        )
        fingertips = wrist + 0.1 * (wrist - elbow)
        _draw_line(canvas, shoulder, elbow, 0.38 * body.head_length, skin_color * 0.95)
        _draw_line(canvas, elbow, wrist, 0.32 * body.head_length, skin_color * 0.95)
        _draw_line(canvas, wrist, fingertips, 0.36 * body.head_length, skin_color)
        segments = ((shoulder, elbow), (elbow, wrist))
        for (start, end), covered_fraction in zip(segments, SLEEVES[sleeve], strict=True):
            if covered_fraction:
                cuff = start + covered_fraction * (end - start)
                _draw_line(canvas, start, cuff, 0.42 * body.head_length, shirt_color * 0.88)
