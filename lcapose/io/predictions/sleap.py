"""SLEAP's `.slp`, for proofreading and for the tools that read it.

sleap-io serialises the skeleton, the videos, the tracks and the suggestions. It would hold every
pose in memory, so the poses are appended to its empty tables in batches.
"""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lcapose.io.coco_writer import get_edge_indices
from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
    get_individual_name,
)
from lcapose.io.predictions.hdf5 import append_rows, extend_hdf5, split_into_batches
from lcapose.io.predictions.sleap_media import MediaReference, SleapMedia
from lcapose.io.predictions.spool import Spool, SpooledFrame, open_spool
from lcapose.structures.skeleton import Skeleton

if TYPE_CHECKING:
    import h5py

_TABLE_NAMES = ("frames", "instances", "pred_points")
_PREDICTED_INSTANCE_TYPE = 1
_NO_INDEX = -1


@dataclass
class _Video:
    """An entry of SLEAP's video list: a video or a stack, or single images of one size."""

    index: int
    first_reference: MediaReference
    image_paths: list[str] = field(default_factory=list)
    track_count: int = 0
    first_track_index: int = 0

    @property
    def is_image_list(self) -> bool:
        return self.first_reference.index is None


class _VideoList:
    """Assigns a SLEAP video and frame index to each spooled frame."""

    def __init__(self) -> None:
        self._videos: dict[Any, _Video] = {}
        # By input path and frame index for an image, and by input path alone for a video.
        self._locations: dict[tuple[Path, int | None], tuple[_Video, int | None]] = {}

    @property
    def videos(self) -> list[_Video]:
        return list(self._videos.values())

    def add(self, prediction: FramePrediction, reference: MediaReference) -> _Video:
        """Register the media of `prediction`, and return its video."""
        frame = prediction.frame
        key: Any = frame.path
        if frame.index is None:
            key = reference.transform.stored_size
        elif reference.index is None:
            key = (frame.path, reference.transform.stored_size)
        video = self._videos.setdefault(key, _Video(len(self._videos), reference))
        if video.is_image_list:
            self._locations[frame.path, frame.index] = (video, len(video.image_paths))
            video.image_paths.append(str(reference.path.absolute()))
        else:
            self._locations[frame.path, None] = (video, None)
        return video

    def locate(self, frame: SpooledFrame) -> tuple[_Video, int]:
        """Return the video of `frame`, and the frame's index in it."""
        location = self._locations.get((frame.path, frame.index))
        video, image_index = location or self._locations[frame.path, None]
        return video, (frame.index or 0) if image_index is None else image_index


@contextmanager
def open_sleap_writer(
    output: OutputFile,
    skeleton: Skeleton | None,
    *,
    as_suggestions: bool = False,
    frame_range: range | None = None,
) -> Iterator[WritePrediction]:
    """Yield a function that adds a prediction to a `.slp` file.

    Args:
        output: The file to write.
        skeleton: None writes a skeleton without nodes.
        as_suggestions: List the frames as SLEAP's labelling suggestions, and write no tracks.
        frame_range: The frames of each input that are analysed, if not all.
    """
    video_list = _VideoList()
    with (
        open_spool(output.temporary_path.parent) as spool,
        closing(SleapMedia(output, is_sparse=as_suggestions, frame_range=frame_range)) as media,
    ):

        def write_prediction(prediction: FramePrediction) -> None:
            reference = media.add(prediction)
            video = video_list.add(prediction, reference)
            if not (as_suggestions or video.is_image_list):
                video.track_count = max([video.track_count, *prediction.track_ids])
            spool.add(prediction, reference.transform)

        yield write_prediction
        media.finish()
        suggestions = [video_list.locate(frame) for frame in spool] if as_suggestions else []
        content = _build_empty_file(skeleton, video_list.videos, suggestions)
        with extend_hdf5(output.temporary_path, content) as file:
            _append_poses(file, spool, video_list)


def _build_empty_file(
    skeleton: Skeleton | None, videos: list[_Video], suggestions: list[tuple[_Video, int]]
) -> bytes:
    """Return a `.slp` without labelled frames, and set each video's `first_track_index`."""
    import sleap_io
    from sleap_io.io import slp

    labels = sleap_io.Labels(
        videos=[_convert_video(video) for video in videos], skeletons=[_convert_skeleton(skeleton)]
    )
    multiframe_videos = [video for video in videos if not video.is_image_list]
    for number, video in enumerate(multiframe_videos, 1):
        prefix = f"video{number}_" if len(multiframe_videos) > 1 else ""
        video.first_track_index = len(labels.tracks)
        for track_id in range(1, video.track_count + 1):
            labels.tracks.append(sleap_io.Track(prefix + get_individual_name(track_id)))
    for video, frame_index in suggestions:
        labels.suggestions.append(sleap_io.SuggestionFrame(labels.videos[video.index], frame_index))
    # `save_slp` accepts only a path, which HDF5 would lock. Its steps accept a file object.
    buffer: Any = io.BytesIO()
    slp.write_videos(buffer, labels.videos, verbose=False)
    slp.write_tracks(buffer, labels.tracks)
    slp.write_suggestions(buffer, labels.suggestions, labels.videos)
    slp.write_sessions(buffer, labels.sessions, labels.videos, labels.labeled_frames)
    slp.write_metadata(buffer, labels)
    slp.write_lfs(buffer, labels)
    return buffer.getvalue()


def _convert_video(video: _Video) -> Any:
    """Return a `sleap_io.Video` that does not open its file."""
    import sleap_io

    reference = video.first_reference
    if video.is_image_list:
        width, height = reference.transform.stored_size
        metadata = {
            "type": "ImageVideo",
            "filename": video.image_paths[0],
            "filenames": video.image_paths,
            "grayscale": False,
            "height_": height,
            "width_": width,
            "channels_": 3,
        }
        return sleap_io.Video(video.image_paths, open_backend=False, backend_metadata=metadata)
    metadata = {
        "type": "MediaVideo",
        "grayscale": False,
        "bgr": True,
        "dataset": "",
        "input_format": "",
        "fps": reference.fps,
    }
    filename = str(reference.path.absolute())
    return sleap_io.Video(filename, open_backend=False, backend_metadata=metadata)


def _convert_skeleton(skeleton: Skeleton | None) -> Any:
    """Return a `sleap_io.Skeleton` with the edges and symmetries of the training labels."""
    import sleap_io

    if skeleton is None:
        return sleap_io.Skeleton([], name="skeleton")
    symmetries = skeleton.label_symmetries
    return sleap_io.Skeleton(
        nodes=list(skeleton.joint_names),
        edges=get_edge_indices(skeleton),
        symmetries=list(skeleton.mirror_pairs if symmetries is None else symmetries),
        name=skeleton.category,
    )


def _append_poses(file: "h5py.File", spool: Spool, video_list: _VideoList) -> None:
    """Fill the tables of frames, instances and points. An id is a row index in its table."""
    tables = [
        file.create_dataset(name, (0,), file.pop(name).dtype, maxshape=(None,), chunks=(1024,))
        for name in _TABLE_NAMES
    ]
    for batch in split_into_batches(spool):
        first_frame_id, first_instance_id, first_point_id = map(len, tables)
        frames: list[tuple] = []
        instances: list[tuple] = []
        points: list[tuple] = []
        for frame_id, frame in enumerate(batch, first_frame_id):
            video, frame_index = video_list.locate(frame)
            instance_start = first_instance_id + len(instances)
            instance_end = instance_start + len(frame.keypoints)
            frames.append((frame_id, video.index, frame_index, instance_start, instance_end))
            subjects = zip(frame.track_ids, frame.scores, frame.keypoints, strict=True)
            for instance_id, (track_id, score, keypoints) in enumerate(subjects, instance_start):
                point_start = first_point_id + len(points)
                instances.append(
                    (
                        instance_id,
                        _PREDICTED_INSTANCE_TYPE,
                        frame_id,
                        0,  # skeleton
                        video.first_track_index + track_id - 1 if video.track_count else _NO_INDEX,
                        _NO_INDEX,  # from_predicted
                        score,
                        point_start,
                        point_start + len(keypoints),
                        0,  # tracking_score
                    )
                )
                # x, y, visible, complete, score
                points += [(x, y, True, False, value) for x, y, value in keypoints.tolist()]
        for table, rows in zip(tables, (frames, instances, points), strict=True):
            append_rows(table, np.array(rows, table.dtype))


def _open_writer(
    output: OutputFile, context: PredictionContext
) -> AbstractContextManager[WritePrediction]:
    return open_sleap_writer(output, context.skeleton, frame_range=context.frame_range)


FORMAT = OutputFormat(".slp", _open_writer, assumes_constant_fps=True)
