"""Name, write and recognise overlays: copies of the inputs with the poses drawn on them."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lcapose.errors import InputError
from lcapose.io.file_types import IMAGE_OVERLAY_SUFFIX, VIDEO_OVERLAY_SUFFIX, is_video
from lcapose.io.frames import DEFAULT_FPS, Frame
from lcapose.io.generated_files import GeneratedFileBatch, compute_source_id, find_name_for_source

if TYPE_CHECKING:
    from lcapose.io.video_encoder import VideoEncoder

_COMMENT = "lcapose overlay"  # in each JPEG and MP4


@dataclass(frozen=True)
class OverlayTarget:
    """Where the overlays of one input are written.

    Attributes:
        base_path: The overlay's path without the ending `.pose.jpg` or `.pose.mp4`.
        source_id: The input's `compute_source_id`.
    """

    base_path: Path
    source_id: str


def get_overlay_path(base_path: Path, page_index: int | None = None) -> Path:
    """Return `a.png.pose.jpg`, `a.mov.pose.mp4`, or `a.tif.0003.pose.jpg` for page 3 of a stack."""
    if is_video(base_path):
        return Path(f"{base_path}{VIDEO_OVERLAY_SUFFIX}")
    if page_index is None:
        return Path(f"{base_path}{IMAGE_OVERLAY_SUFFIX}")
    return Path(f"{base_path}.{page_index:04}{IMAGE_OVERLAY_SUFFIX}")


def list_overlay_paths(base_path: Path, frame_count: int) -> list[Path]:
    """Return the paths of all overlays of an input with `frame_count` frames."""
    if frame_count == 1 or is_video(base_path):
        return [get_overlay_path(base_path)]
    return [get_overlay_path(base_path, page_index) for page_index in range(frame_count)]


def plan_overlays(
    directory: Path, names: Mapping[Path, Path], frame_counts: Mapping[Path, int]
) -> dict[Path, OverlayTarget]:
    """Choose a target for each readable input. A name that another input's overlay has is numbered.

    Args:
        directory: The directory of the overlays.
        names: The relative name of each input, from `discover_inputs`.
        frame_counts: The number of frames of each input.
    """
    targets = {}
    reserved_names: set[str] = set()
    for path, name in names.items():
        try:
            source_id = compute_source_id(path) if path.is_file() else None
        except OSError:
            source_id = None
        if source_id is None:  # reading its frames reports the error
            continue
        preferred_path = directory / name.with_name(path.name)
        get_paths = partial(list_overlay_paths, frame_count=frame_counts[path])
        base_path = find_name_for_source(preferred_path, source_id, get_paths, reserved_names)
        reserved_names.add(str(base_path).casefold())
        targets[path] = OverlayTarget(base_path, source_id)
    return targets


def is_overlay(path: Path) -> bool:
    """Return whether `path` has an overlay's name and comment, and so is not an input."""
    if not (path.name.endswith((IMAGE_OVERLAY_SUFFIX, VIDEO_OVERLAY_SUFFIX)) and path.is_file()):
        return False
    try:
        if is_video(path):
            from lcapose.io.containers import open_video

            with open_video(path) as container:
                return container.metadata.get("comment") == _COMMENT
        with Image.open(path, formats=["JPEG"]) as image:
            return image.info.get("comment") == _COMMENT.encode()
    except (OSError, InputError, Image.DecompressionBombError):
        return False


class OverlayWriter:
    """Writes the overlays of successive frames. Call `finish`, and `close` in any case.

    Args:
        targets: By input path, from `plan_overlays`.
        batch: Receives the files.
        on_error: Called with a message for each overlay that fails, and is therefore omitted.

    Attributes:
        completed_count: The number of overlay files that are complete.
    """

    def __init__(
        self,
        targets: Mapping[Path, OverlayTarget],
        batch: GeneratedFileBatch,
        on_error: Callable[[str], None],
    ) -> None:
        self.completed_count = 0
        self._targets = targets
        self._batch = batch
        self._on_error = on_error
        self._input_path: Path | None = None  # of the last frame
        self._temporary_path: Path | None = None  # of the unfinished overlay
        self._encoder: VideoEncoder | None = None

    def write(self, frame: Frame, bgr: np.ndarray) -> None:
        """Write (height, width, 3) uint8 `bgr` as the overlay of `frame`."""
        is_first_frame = frame.path != self._input_path
        if is_first_frame:
            self.finish(is_complete=True)
            self._input_path = frame.path
        with self._discard_on_error():
            if not is_video(frame.path):
                self._start_file(frame).write_bytes(_encode_jpeg(bgr))
                self._complete_file()
                return
            # yuv420p needs even dimensions, so an odd last row or column is cropped.
            height, width = (max(length // 2 * 2, 2) for length in bgr.shape[:2])
            if is_first_frame:
                from lcapose.io.video_encoder import VideoEncoder

                self._encoder = VideoEncoder(
                    self._start_file(frame),
                    size=(width, height),
                    fps=frame.fps or DEFAULT_FPS,
                    comment=_COMMENT,
                    audio_path=frame.path,
                    audio_start_time=frame.start_time,
                )
            if self._encoder:
                cropped = bgr[:height, :width]
                self._encoder.write(cropped, time=frame.time or 0, duration=frame.duration)

    def finish(self, is_complete: bool) -> None:
        """Complete the last video. `is_complete` is false if the run stopped before its end."""
        if self._encoder:
            with self._discard_on_error():
                self._encoder.finish(keep_trailing_audio=is_complete)
                self._complete_file()
        self.close()

    def close(self) -> None:
        """Release the encoder, and delete an unfinished overlay."""
        if self._encoder:
            self._encoder.close()
        if self._temporary_path:
            self._batch.discard(self._temporary_path)
        self._encoder = None
        self._temporary_path = None

    def _start_file(self, frame: Frame) -> Path:
        target = self._targets[frame.path]
        path = get_overlay_path(target.base_path, frame.index)
        self._temporary_path = self._batch.add(path, target.source_id)
        return self._temporary_path

    def _complete_file(self) -> None:
        assert self._temporary_path
        self._batch.write_record(self._temporary_path)
        self._temporary_path = None
        self.completed_count += 1

    @contextmanager
    def _discard_on_error(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            self.close()
            self._on_error(f"no overlay for {self._input_path}: {error}")


def _encode_jpeg(bgr: np.ndarray) -> bytes:
    """Encode in memory, because Pillow ignores a short write to a full disk."""
    image = Image.frombytes("RGB", bgr.shape[1::-1], bgr.tobytes(), "raw", "BGR")
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=95, comment=_COMMENT)
    return buffer.getvalue()
