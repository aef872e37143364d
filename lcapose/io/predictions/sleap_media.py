"""Give a `.slp` file media that SLEAP can open.

An input that SLEAP reads correctly is referenced by its path. Any other is replaced by a proxy in
the directory `NAME.slp.media`: a PNG of an image, or an MP4 with the same frame indices.
"""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from lcapose.io.file_types import PROXY_DIRECTORY_SUFFIX, is_video
from lcapose.io.frames import DEFAULT_FPS, Frame
from lcapose.io.generated_files import compute_source_id, find_name_for_source
from lcapose.io.geometry import DisplayTransform
from lcapose.io.predictions.base import FramePrediction, OutputFile
from lcapose.structures.selection import format_frame_range

_PROXY_KEYFRAME_INTERVAL = 15  # frames; SLEAP seeks for every frame that it shows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MediaReference:
    """The file, and the frame of it, that SLEAP shows for a prediction.

    Attributes:
        path: The input or its proxy.
        index: The frame index; None if `path` is a single image.
        transform: From the stored pixels of `path` to the displayed pixels of the prediction.
        fps: The nominal frame rate, if known.
    """

    path: Path
    index: int | None
    transform: DisplayTransform
    fps: float | None = None


class SleapMedia:
    """Maps successive predictions to media. Call `finish`, and `close` in any case.

    Args:
        output: The `.slp` file, which gets the proxies as companions.
        is_sparse: Whether the predictions are a few frames of each video. A proxy is then a PNG
            of each frame rather than a video.
        frame_range: The frames that are analysed, if not all. It is part of a video proxy's name,
            so that the proxy of other frames is not replaced.
    """

    def __init__(self, output: OutputFile, *, is_sparse: bool, frame_range: range | None) -> None:
        self._output = output
        self._video_suffix = ".mp4"
        if frame_range:
            self._video_suffix = f".{format_frame_range(frame_range).replace(':', '-')}.mp4"
        self._is_sparse = is_sparse
        self._directory = output.path.with_name(output.path.stem + PROXY_DIRECTORY_SUFFIX)
        self._proxy_names: set[str] = set()  # case-folded
        self._input_path: Path | None = None
        self._needs_proxy = False
        self._video_proxy: _VideoProxy | None = None

    def add(self, prediction: FramePrediction) -> MediaReference:
        """Return the media of `prediction`, writing it to a proxy if necessary."""
        frame = prediction.frame
        transform = frame.read_transform()
        if frame.path != self._input_path:
            self._finish_video_proxy()
            self._input_path = frame.path
            self._needs_proxy = not _can_sleap_open(frame, transform)
        if not self._needs_proxy:
            return MediaReference(frame.path, frame.index, transform, frame.fps)
        if frame.index is None or self._is_sparse:
            name = frame.path.name
            if frame.index is not None:
                name += f"/{frame.index:06d}"
            path, temporary_path = self._add_proxy_file(frame.path, f"{name}.png")
            Image.fromarray(prediction.pixels).save(temporary_path, "PNG", compress_level=1)
            size = (prediction.width, prediction.height)
            return MediaReference(path, None, DisplayTransform.from_orientation(size))
        if self._video_proxy is None:
            paths = self._add_proxy_file(frame.path, frame.path.name + self._video_suffix)
            self._video_proxy = _VideoProxy(*paths, first_prediction=prediction)
        return self._video_proxy.add(prediction)

    def finish(self) -> None:
        """Complete the proxies."""
        self._finish_video_proxy()
        if self._proxy_names:
            logger.info(
                "SLEAP cannot open some inputs as they are, so %s refers to copies in %s",
                self._output.path,
                self._directory,
            )

    def close(self) -> None:
        """Release the encoder of an unfinished proxy."""
        if self._video_proxy:
            self._video_proxy.encoder.close()
            self._video_proxy = None

    def _finish_video_proxy(self) -> None:
        if self._video_proxy:
            self._video_proxy.encoder.finish()
        self.close()

    def _add_proxy_file(self, input_path: Path, name: str) -> tuple[Path, Path]:
        """Return a proxy's final and temporary paths.

        The proxy of another input is never replaced, since a saved project may refer to it.
        """
        source_id = compute_source_id(input_path)
        path = find_name_for_source(
            self._directory / _replace_undecodable_bytes(name),
            source_id,
            lambda candidate: [candidate],
            self._proxy_names,
        )
        self._proxy_names.add(str(path).casefold())
        return path, self._output.add_companion(path, source_id)


class _VideoProxy:
    """A constant-rate MP4 of displayed frames, in which frames without a prediction are black."""

    def __init__(self, path: Path, temporary_path: Path, first_prediction: FramePrediction) -> None:
        from lcapose.io.video_encoder import VideoEncoder

        self._path = path
        self._fps = first_prediction.frame.fps or DEFAULT_FPS
        self._size = _pad_to_even(first_prediction.pixels).shape[1::-1]
        self._frame_count = 0
        self.encoder = VideoEncoder(
            temporary_path,
            size=self._size,
            fps=self._fps,
            comment="lcapose proxy",
            keyframe_interval=_PROXY_KEYFRAME_INTERVAL,
        )

    def add(self, prediction: FramePrediction) -> MediaReference:
        bgr = _pad_to_even(prediction.pixels)[..., ::-1]
        while self._frame_count < (prediction.frame.index or 0):
            self._append(np.zeros_like(bgr))
        self._append(bgr)
        transform = DisplayTransform(stored_size=self._size, display_size=bgr.shape[1::-1])
        return MediaReference(self._path, prediction.frame.index, transform, self._fps)

    def _append(self, bgr: np.ndarray) -> None:
        self.encoder.write(bgr, time=self._frame_count / self._fps, duration=1 / self._fps)
        self._frame_count += 1


def _pad_to_even(pixels: np.ndarray) -> np.ndarray:
    """Repeat an odd last row or column, as yuv420p needs even dimensions."""
    height, width = pixels.shape[:2]
    return np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")


def _replace_undecodable_bytes(name: str) -> str:
    """Replace the bytes of a file name that are not valid UTF-8 with `_`."""
    return re.sub("[\udc80-\udcff]", "_", name)


def _can_sleap_open(frame: Frame, transform: DisplayTransform) -> bool:
    """Return whether sleap-io decodes the file of `frame` to the stored pixels of `transform`."""
    import cv2  # noqa: F401  sleap-io prefers OpenCV once it is imported, as SLEAP does
    from sleap_io.io.video_reading import ImageVideo, VideoBackend

    suffix = frame.path.suffix.lower().removeprefix(".")
    if frame.index is None and suffix not in ImageVideo.EXTS:
        return False
    if frame.index is not None and not is_video(frame.path):
        return False  # it opens no animation, and guesses the axes of a TIFF stack from their sizes
    # Its decoders disagree on the orientation of a TIFF and on the mirroring of a video.
    if transform.orientation != 1 and (frame.index is not None or suffix in ("tif", "tiff")):
        return False
    path = str(frame.path.absolute())
    if path != _replace_undecodable_bytes(path):  # OpenCV would crash
        return False
    try:
        backend = VideoBackend.from_filename(
            [path] if frame.index is None else path, grayscale=False, keep_open=False
        )
        return backend.read_test_frame().shape[1::-1] == transform.stored_size
    except Exception:  # each decoder has its own exceptions, and a proxy is right for all of them
        return False
