"""Find and read the videos and images that a SLEAP file refers to.

sleap-io reads frames from HDF5 files, including those embedded in a `.pkg.slp`. Everything else
goes through lcapose's own decoders, so that training sees the pixels that prediction sees.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lcapose.errors import InputError
from lcapose.io.file_types import is_video
from lcapose.io.frames import Frame, estimate_frame_count, read_frames, read_transform
from lcapose.io.geometry import DisplayTransform
from lcapose.io.labels.base import ReadOptions, format_examples
from lcapose.io.labels.media_locator import MediaLocator
from lcapose.io.pixels import convert_to_rgb
from lcapose.io.text_files import split_path

_HDF5_SUFFIXES = (".h5", ".hdf5", ".slp")
# Decoders estimate the frame count of some containers differently.
_FRAME_COUNT_TOLERANCE = 0.02
_ORIENTATION_BY_ROTATION = {90: 8, 270: 6}  # counterclockwise degrees to EXIF


@dataclass(eq=False)
class Media:
    """One video, image or HDF5 dataset.

    Attributes:
        name: Its path, which need not exist, and under which predictions are matched.
        transforms: Applied in order, they map SLEAP's pixels to displayed pixels.
        stored_size: (width, height) in SLEAP's pixels, if known.
        read_frame: Returns the displayed RGB pixels of a frame index. None for an image file.
    """

    name: Path
    transforms: tuple[DisplayTransform, ...] = ()
    stored_size: tuple[int, int] | None = None
    read_frame: Callable[[int], np.ndarray] | None = None

    @property
    def display_size(self) -> tuple[int, int]:
        """(width, height) in displayed pixels, or (0, 0) if unknown."""
        if self.transforms:
            return self.transforms[-1].display_size
        return self.stored_size or (0, 0)

    def to_display(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 2) `points` from SLEAP's pixels to displayed pixels."""
        for transform in self.transforms:
            points = transform.to_display(points)
        return points


@dataclass(frozen=True)
class FrameSource:
    """One frame of a `Media`. Crops of one video frame have equal sources.

    Attributes:
        name: The path of the video or image.
        frame_index: None for an image.
        load_pixels: Returns the displayed RGB pixels. None for an image file.
    """

    media: Media = field(compare=False)
    name: Path
    frame_index: int | None
    load_pixels: Callable[[], np.ndarray] | None = field(compare=False)


class MediaResolver:
    """Resolves the `sleap_io.Video` objects of one file, opening each video's header once."""

    def __init__(self, labels_path: Path, options: ReadOptions) -> None:
        self._labels_path = labels_path
        self._options = options
        self._locator = MediaLocator(labels_path, options.image_directory)
        self._media: dict[tuple[str, str], Media] = {}
        self._written_paths: dict[Path, str] = {}
        self._substitutions: dict[str, Path] = {}
        self._datasets_by_name: dict[Path, Path] = {}

    def resolve_frame(self, video: Any, frame_index: int) -> FrameSource:
        """Return the source of the frame `frame_index` of the sleap-io `video`.

        Raises:
            InputError: If the index exceeds a list of images, or two videos resolve to one file.
        """
        if isinstance(video.filename, list):
            written_path = self._get_listed_image(video.filename, frame_index)
            media = self._get_media(written_path, "", partial(self._open_image, video))
            return FrameSource(media, media.name, None, None)

        image_names = None
        if Path(video.filename).suffix.lower() in _HDF5_SUFFIXES:
            dataset = video.backend_metadata.get("dataset") or ""
            media = self._get_media(video.filename, dataset, partial(self._open_hdf5, video))
            image_names = video.original_video and video.original_video.filename
        else:
            media = self._get_media(video.filename, "", partial(self._open_video, video))
        assert media.read_frame
        load_pixels = partial(media.read_frame, frame_index)
        if isinstance(image_names, list):  # images embedded in a package keep their names
            written_path = self._get_listed_image(image_names, frame_index)
            name = self._get_original_name(video, written_path, dataset_path=media.name)
            return self._resolve_embedded_image(name, written_path, load_pixels)
        if isinstance(media.read_frame, _SequentialReader):
            media.read_frame.requested_indices.add(frame_index)
        return FrameSource(media, media.name, frame_index, load_pixels)

    def list_warnings(self) -> list[str]:
        """Return a message that names the videos that were found under another directory name."""
        if not self._substitutions:
            return []
        pairs = (f"{path} for '{written}'" for written, path in self._substitutions.items())
        return [f"{self._labels_path}: using {format_examples(pairs)}"]

    def _get_media(
        self, written_path: str, dataset: str, open_media: Callable[[str], Media]
    ) -> Media:
        """Return the cached result of `open_media(written_path)`."""
        if (written_path, dataset) not in self._media:
            self._media[written_path, dataset] = open_media(written_path)
        return self._media[written_path, dataset]

    def _get_listed_image(self, written_paths: list[str], frame_index: int) -> str:
        """Return the entry `frame_index` of a video that is a list of images."""
        if not 0 <= frame_index < len(written_paths):
            raise InputError(
                f"{self._labels_path}: labels frame {frame_index} of a list of "
                f"{len(written_paths)} images"
            )
        return written_paths[frame_index]

    def _locate(
        self, written_path: str, describe_mismatch: Callable[[Path], str | None] = lambda _: None
    ) -> Path:
        """Return the most plausible file for `written_path` that has no mismatch.

        Raises:
            InputError: If there is none or several, or it is already another video's file.
        """
        mismatches = {}
        for candidates in self._locator.iterate_candidates(written_path):
            for path in candidates:
                if path not in mismatches:
                    is_sibling = self._locator.is_sibling_recording(path, written_path)
                    mismatches[path] = (
                        "is in the directory of another recording"
                        if is_sibling
                        else describe_mismatch(path)
                    )
            matches = [path for path in candidates if not mismatches[path]]
            if len(matches) == 1:
                return matches[0]
            if matches:
                problem = f"could be {' or '.join(map(str, matches))}"
                break
        else:
            rejections = (f"; {path} {mismatch}" for path, mismatch in mismatches.items())
            problem = "was not found" + "".join(rejections)
        raise InputError(
            f"{self._labels_path}: its video '{written_path}' {problem}. Put it beside that file, "
            "or set the data set's `images` to its directory"
        )

    def _claim(self, path: Path, written_path: str) -> None:
        """Record that `written_path` resolved to `path`, and refuse a second claim to it."""
        location = self._locator.get_written_location(written_path)
        other_path = self._written_paths.setdefault(path, written_path)
        if self._locator.get_written_location(other_path) != location:
            raise InputError(
                f"{self._labels_path}: '{other_path}' and '{written_path}' could both be {path}"
            )
        if path.parts[-2:] != location.parts[-2:] and len(split_path(written_path)) > 1:
            self._substitutions[written_path] = path

    def _create_missing_media(self, video: Any, written_path: str, error: InputError) -> Media:
        """Return a `Media` whose labels can be scored, and whose pixels raise `error`."""

        def raise_error(frame_index: int) -> np.ndarray:
            raise error

        name = self._locator.get_written_location(written_path)
        return Media(name, stored_size=_get_recorded_size(video), read_frame=raise_error)

    def _open_image(self, video: Any, written_path: str) -> Media:
        """Resolve one file of a list of images."""
        try:
            path = self._locate(written_path)
            transform = read_transform(path)
        except InputError:  # training reports it along with other unreadable images
            return Media(self._locator.get_written_location(written_path))
        self._claim(path, written_path)
        # sleap-io ignores the EXIF orientation. SLEAP's earlier reader, which records a height but
        # no backend type, applies it.
        is_legacy = "height_" in video.backend_metadata and "type" not in video.backend_metadata
        default_orientation = "displayed" if is_legacy else "stored"
        if (self._options.label_orientation or default_orientation) == "displayed":
            return Media(path, stored_size=transform.display_size)
        return Media(path, (transform,), transform.stored_size)

    def _resolve_embedded_image(
        self, name: Path, written_path: str, load_pixels: Callable[[], np.ndarray]
    ) -> FrameSource:
        """Return the source of an embedded image, oriented as its original file if that exists."""
        try:
            transform = read_transform(self._locate(written_path))
        except InputError:
            return FrameSource(Media(name), name, None, load_pixels)
        if transform.is_identity or load_pixels().shape[1::-1] != transform.stored_size:
            return FrameSource(Media(name), name, None, load_pixels)
        media = Media(name, (transform,), transform.stored_size)
        return FrameSource(media, name, None, lambda: transform.to_display_pixels(load_pixels()))

    def _locate_video(
        self, written_path: str, size: tuple[int, int] | None, frame_count: int | None
    ) -> tuple[Path, tuple[DisplayTransform, ...]]:
        """Return the video file with the recorded `size` and `frame_count`, and its transforms."""
        transforms = {}

        def describe_mismatch(path: Path) -> str | None:
            try:
                transforms[path] = _read_video_transforms(path, size)
            except InputError as error:
                return f"is unreadable ({error})"
            width, height = transforms[path][0].stored_size
            if size and size != (width, height):
                return f"is {width}x{height}, expected {size[0]}x{size[1]}"
            if frame_count and path != self._locator.get_written_location(written_path):
                actual_count = estimate_frame_count(path)
                if abs(actual_count - frame_count) > max(_FRAME_COUNT_TOLERANCE * frame_count, 1):
                    return f"has {actual_count} frames, expected {frame_count}"
            return None

        path = self._locate(written_path, describe_mismatch)
        return path, transforms[path]

    def _open_video(self, video: Any, written_path: str) -> Media:
        """Resolve a video file or an image stack."""
        shape = _get_recorded_shape(video)
        try:
            path, transforms = self._locate_video(
                written_path, _get_recorded_size(video), shape[0] if shape else None
            )
        except InputError as error:
            return self._create_missing_media(video, written_path, error)
        self._claim(path, written_path)
        return Media(path, transforms, transforms[0].stored_size, _SequentialReader(path))

    def _open_hdf5(self, video: Any, written_path: str) -> Media:
        """Resolve a dataset in an HDF5 file, which may be the labels themselves."""
        import sleap_io

        size = _get_recorded_size(video)
        dataset = video.backend_metadata.get("dataset") or None
        backends = {}

        def describe_mismatch(path: Path) -> str | None:
            try:
                backends[path] = sleap_io.Video.from_filename(
                    str(path),
                    dataset=dataset,
                    grayscale=False,
                    keep_open=False,
                    input_format=video.backend_metadata.get("input_format") or "channels_last",
                ).backend
                height, width = backends[path].img_shape[:2]
            except Exception as error:  # sleap-io passes on whatever HDF5 raises
                return f"has no readable dataset '{dataset}' ({type(error).__name__})"
            if size and size != (width, height) and path != self._labels_path:
                return f"is {width}x{height}, expected {size[0]}x{size[1]}"
            return None

        try:
            path = self._locate(written_path, describe_mismatch)
        except InputError as error:
            media = self._create_missing_media(video, written_path, error)
            media.name = self._name_hdf5_video(video, media.name, dataset)
            return media
        self._claim(path, written_path)
        height, width = backends[path].img_shape[:2]
        transforms = self._find_source_transforms(video, (width, height))

        def read_frame(frame_index: int) -> np.ndarray:
            try:
                pixels = convert_to_rgb(backends[path].get_frame(frame_index))
            except Exception as error:  # sleap-io passes on whatever HDF5 and OpenCV raise
                raise InputError(
                    f"{path}: frame {frame_index} of '{dataset}' is unreadable "
                    f"({type(error).__name__}: {error})"
                ) from None
            for transform in transforms:
                pixels = transform.to_display_pixels(pixels)
            return pixels

        name = self._name_hdf5_video(video, path, dataset)
        return Media(name, transforms, (width, height), read_frame)

    def _find_source_transforms(
        self, video: Any, size: tuple[int, int]
    ) -> tuple[DisplayTransform, ...]:
        """Return the transforms of the video that frames of `size` were embedded from, if found."""
        written_path = video.original_video and video.original_video.filename
        if not isinstance(written_path, str) or not is_video(Path(written_path)):
            return ()
        try:
            return self._locate_video(written_path, size, frame_count=None)[1]
        except InputError:
            return ()

    def _name_hdf5_video(self, video: Any, path: Path, dataset: str | None) -> Path:
        """Return a unique name for a dataset in `path`: its original video's, if it has one."""
        dataset_path = path.joinpath(*split_path((dataset or "").removesuffix("/video")))
        written_path = video.original_video and video.original_video.filename
        if not isinstance(written_path, str) or Path(written_path).suffix in _HDF5_SUFFIXES:
            return dataset_path
        return self._get_original_name(video, written_path, dataset_path)

    def _get_original_name(self, video: Any, written_path: str, dataset_path: Path) -> Path:
        """Return the path of an embedded original, made unique if another dataset has it too.

        Merged packages may embed different files of one path. Crops share theirs on purpose.
        """
        name = self._locator.get_written_location(written_path)
        first_dataset_path = self._datasets_by_name.setdefault(name, dataset_path)
        if video.is_cropped or first_dataset_path == dataset_path:
            return name
        return dataset_path / name.name


class _SequentialReader:
    """Reads frames of one video by index. Ascending indices cost one pass over the video."""

    def __init__(self, path: Path) -> None:
        self.requested_indices: set[int] = set()
        self._path = path
        self._frames: Iterator[Frame | InputError] = iter(())
        self._next_index: int | None = None

    def __call__(self, frame_index: int) -> np.ndarray:
        """Return the displayed RGB pixels of `frame_index`, one of `requested_indices`."""
        if self._next_index is None or frame_index < self._next_index:
            self._frames = read_frames(self._path, self.requested_indices)
        self._next_index = None
        for frame in self._frames:
            if isinstance(frame, InputError) or (frame.index or 0) < frame_index:
                continue
            if (frame.index or 0) > frame_index:
                break
            if frame_index < max(self.requested_indices):
                self._next_index = frame_index + 1
            else:
                self._frames = iter(())  # closes the video
            return frame.read_pixels()
        raise InputError(
            f"{self._path}: the labeled frame {frame_index} is missing or unreadable; the file has "
            f"about {estimate_frame_count(self._path)} frames"
        )


def _get_recorded_shape(video: Any) -> list[int] | None:
    """Return the (frames, height, width, channels) of the uncropped `video`, if recorded."""
    shape = video.backend_metadata.get("source_shape" if video.is_cropped else "shape")
    return [int(value or 0) for value in shape] if shape and len(shape) == 4 else None


def _get_recorded_size(video: Any) -> tuple[int, int] | None:
    """Return the (width, height) of the uncropped `video`, if recorded."""
    shape = _get_recorded_shape(video)
    return (shape[2], shape[1]) if shape and shape[1] and shape[2] else None


def _read_video_transforms(
    path: Path, labeled_size: tuple[int, int] | None
) -> tuple[DisplayTransform, ...]:
    """Return the transforms from the pixels that SLEAP showed at `labeled_size` to displayed ones.

    Most of SLEAP's decoders apply a video's rotation metadata. A transposed `labeled_size` shows
    that this one did not.
    """
    transform = read_transform(path)
    is_transposed = labeled_size == transform.stored_size[::-1] != transform.stored_size
    if labeled_size and is_transposed and is_video(path):
        from lcapose.io.containers import get_video_stream, open_video

        with open_video(path) as container:
            rotation = next(container.decode(get_video_stream(container))).rotation % 360
        if orientation := _ORIENTATION_BY_ROTATION.get(rotation):
            return DisplayTransform.from_orientation(labeled_size, orientation), transform
    return (transform,)
