"""Neurodata Without Borders, with the extension ndx-pose.

A file describes one subject: `poses.nwb` holds track 1, and `poses.individual2.nwb` track 2.
Each has a row for every frame, with NaN where its subject is absent.
"""

import io
import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from lcapose.errors import InputError
from lcapose.io.coco_writer import get_edge_indices
from lcapose.io.frame_timing import TIMESTAMP_TOLERANCE
from lcapose.io.frames import Frame
from lcapose.io.predictions.base import (
    MAX_DENSE_TRACKS,
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
    check_dense_track_count,
    get_individual_name,
)
from lcapose.io.predictions.hdf5 import BATCH_SIZE, append_rows, extend_hdf5, split_into_batches
from lcapose.io.predictions.spool import Spool, open_spool
from lcapose.structures.skeleton import PERSON_CATEGORY, Skeleton

_POSE_ESTIMATION_PATH = "processing/behavior/PoseEstimation"
_REFERENCE_FRAME = "(0, 0) is the centre of the top left stored pixel; x runs right and y down"
_UNKNOWN_AGE = "P0D/"  # NWB's notation for an age range without an upper bound
_UNKNOWN_SPECIES = "http://purl.obolibrary.org/obo/NCBITaxon_32644"  # "unidentified"

logger = logging.getLogger(__name__)


@contextmanager
def _open_writer(output: OutputFile, context: PredictionContext) -> Iterator[WritePrediction]:
    first_frame: Frame | None = None
    with open_spool(output.temporary_path.parent) as spool:

        def write_prediction(prediction: FramePrediction) -> None:
            nonlocal first_frame
            if prediction.frame.time is None:
                raise InputError(
                    f"{prediction.frame.path} has no frame times, which NWB needs; "
                    "use another format for it"
                )
            first_frame = first_frame or prediction.frame
            spool.add(prediction)
            check_dense_track_count(spool.max_track_id)

        yield write_prediction
        if first_frame is None:
            raise InputError("there are no frames to write")
        paths = [output.temporary_path]
        for track_id in range(2, spool.max_track_id + 1):
            paths.append(output.add_companion(_get_track_path(output.path, track_id)))
        _write_tracks(paths, spool, context.skeleton, first_frame)
        if len(paths) > 1:
            logger.info(
                "an NWB file holds one subject: track 1 is in %s, and track %d, the last, in %s",
                output.path,
                len(paths),
                _get_track_path(output.path, len(paths)),
            )


def _get_track_path(path: Path, track_id: int) -> Path:
    """Return the file of a track after the first, given the output `path`."""
    return path.with_stem(f"{path.stem}.{get_individual_name(track_id)}")


def _find_track_files(path: Path) -> list[Path]:
    """Return the existing files of the tracks after the first."""
    paths = (_get_track_path(path, track_id) for track_id in range(2, MAX_DENSE_TRACKS + 1))
    return [track_path for track_path in paths if track_path.exists()]


def _get_series_names(skeleton: Skeleton) -> list[str]:
    """Return the joint names, without the two characters that NWB forbids in names."""
    return [re.sub("[/:]", "_", name) for name in skeleton.joint_names]


def _find_constant_fps(spool: Spool, first_frame: Frame) -> float | None:
    """Return the nominal frame rate if it gives the time of every frame, and otherwise None."""
    fps = first_frame.fps
    if fps is None:
        return None
    for frame in spool:
        expected_time = ((frame.index or 0) - first_frame.origin_index) / fps
        if abs((frame.time or 0) - expected_time) > TIMESTAMP_TOLERANCE:
            return None
    return fps


def _write_tracks(paths: list[Path], spool: Spool, skeleton: Skeleton, first_frame: Frame) -> None:
    """Write track 1 to `paths[0]`, track 2 to `paths[1]`, and so on."""
    fps = _find_constant_fps(spool, first_frame)
    series_names = _get_series_names(skeleton)
    # Unreadable frames at the start have rows too, so time 0 is that of frame 0.
    frame_duration = 1 / first_frame.fps if first_frame.fps else TIMESTAMP_TOLERANCE
    start_time = first_frame.origin_index * frame_duration
    # The rows before the first frame that was analysed divide the time up to it evenly.
    padding_interval = (start_time + (first_frame.time or 0)) / (first_frame.index or 1)
    with ExitStack() as stack:
        groups = []
        for track_id, path in enumerate(paths, 1):
            content = _build_empty_file(skeleton, first_frame.path, track_id, fps)
            groups.append(stack.enter_context(extend_hdf5(path, content))[_POSE_ESTIMATION_PATH])
        for batch in split_into_batches(spool.iterate_without_gaps()):
            keypoints = np.full((len(paths), len(series_names), len(batch), 3), np.nan, np.float32)
            times = np.empty(len(batch))
            for row, frame in enumerate(batch):
                if frame.time is None:
                    times[row] = (frame.index or 0) * padding_interval
                else:
                    times[row] = start_time + frame.time
                for track_id, values in zip(frame.track_ids, frame.keypoints, strict=True):
                    keypoints[track_id - 1, :, row] = values
            for group, track_keypoints in zip(groups, keypoints, strict=True):
                if fps is None:
                    append_rows(group[series_names[0]]["timestamps"], times)
                for name, joint_keypoints in zip(series_names, track_keypoints, strict=True):
                    append_rows(group[name]["data"], joint_keypoints[:, :2])
                    append_rows(group[name]["confidence"], joint_keypoints[:, 2])


def _build_empty_file(
    skeleton: Skeleton, video_path: Path, track_id: int, fps: float | None
) -> bytes:
    """Return an NWB file whose series have no rows. They have timestamps if `fps` is None."""
    from importlib.metadata import version

    import h5py
    import ndx_pose
    import pynwb

    video_name = video_path.as_posix().encode(errors="backslashreplace").decode()
    subject = pynwb.file.Subject(
        subject_id=f"{Path(video_name).stem}-{get_individual_name(track_id)}",
        description=f"Track {track_id} of category '{skeleton.category}'. Age and sex are unknown.",
        species="Homo sapiens" if skeleton.category == PERSON_CATEGORY else _UNKNOWN_SPECIES,
        age=_UNKNOWN_AGE,
        sex="U",
    )
    nwb_file = pynwb.NWBFile(
        session_description=f"Poses in {Path(video_name).name}. The session's start time is that "
        "file's modification time.",
        identifier=str(uuid.uuid4()),
        session_start_time=min(
            datetime.fromtimestamp(video_path.stat().st_mtime, UTC), datetime.now(UTC)
        ),
        subject=subject,
    )
    series_names = _get_series_names(skeleton)
    edges = np.array(get_edge_indices(skeleton), np.min_scalar_type(len(series_names)))
    pose_skeleton = ndx_pose.Skeleton(
        name=re.sub("[/:]", "_", skeleton.category),
        nodes=series_names,
        edges=edges.reshape(-1, 2),
        subject=subject,
    )
    series: list[Any] = []
    for name in series_names:
        timing: dict[str, Any] = {"rate": fps, "starting_time": 0.0}
        if fps is None:  # the later series link to the timestamps of the first
            timing = {"timestamps": series[0] if series else _create_resizable_data("f8")}
        series.append(
            ndx_pose.PoseEstimationSeries(
                name=name,
                description=f"The position of the joint '{name}', or NaN without a detection.",
                data=_create_resizable_data("f4", 2),
                confidence=_create_resizable_data("f4"),
                reference_frame=_REFERENCE_FRAME,
                **timing,
            )
        )
    module = nwb_file.create_processing_module("behavior", "Poses that lcapose estimated")
    module.add(ndx_pose.Skeletons(skeletons=[pose_skeleton]))
    module.add(
        ndx_pose.PoseEstimation(
            name="PoseEstimation",
            pose_estimation_series=series,
            skeleton=pose_skeleton,
            description=f"Track {track_id} of {video_name}, with a row for every frame",
            source_software="lcapose",
            source_software_version=version("lcapose"),
        )
    )
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file, pynwb.NWBHDF5IO(file=file, mode="w") as nwb_io:
        nwb_io.write(nwb_file)
    return buffer.getvalue()


def _create_resizable_data(dtype: str, *row_shape: int) -> Any:
    """Describe an empty, compressed dataset that `append_rows` can extend."""
    import pynwb

    return pynwb.H5DataIO(
        np.zeros((0, *row_shape), dtype),
        maxshape=(None, *row_shape),
        chunks=(BATCH_SIZE, *row_shape),
        compression="gzip",
    )


FORMAT = OutputFormat(
    ".nwb",
    _open_writer,
    is_single_video=True,
    assumes_constant_fps=True,
    find_companions=_find_track_files,
)
