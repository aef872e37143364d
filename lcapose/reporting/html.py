"""The building blocks of self-contained HTML pages: embedded images and Jinja templates."""

import base64
import re
from typing import Any, NamedTuple

import cv2
import jinja2
import numpy as np

_JPEG_QUALITY = 82


class Figure(NamedTuple):
    """An image, embedded as a data URI, with its caption."""

    data_uri: str
    caption: str


class Gallery(NamedTuple):
    """A titled row of figures."""

    title: str
    figures: list[Figure]


def encode_data_uri(content: bytes, media_type: str) -> str:
    """Return a base64 data URI of `content`, whose `media_type` is e.g. "image/svg+xml"."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_image_uri(pixels: np.ndarray) -> str:
    """Return a JPEG data URI of (height, width, 3) RGB or (height, width) grayscale `pixels`."""
    if pixels.ndim == 3:
        pixels = pixels[..., ::-1]
    _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return encode_data_uri(jpeg.tobytes(), "image/jpeg")


def render_template(name: str, **variables: Any) -> str:
    """Render the file `name` of the directory `templates`, escaping all `variables`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lcapose.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["split_code_spans"] = re.compile(r"`([^`]*)`").split
    return environment.get_template(name).render(**variables)
