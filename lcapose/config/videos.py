"""The `videos` section: batch inference by the target `videos`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from lcapose.config.base import BaseConfig
from lcapose.structures.selection import MIN_ROI_SIDE

OutputFormatName = Literal["json", "csv", "dlc.csv", "dlc.h5", "slp", "nwb"]


def _validate_frames(bounds: tuple[int, int | None]) -> tuple[int, int | None]:
    start, stop = bounds
    if stop is not None and stop <= start:
        raise ValueError("expected [start, stop] with a stop above the start")
    return bounds


# The items of a list in `--config` arrive as strings.
_FrameStop = Annotated[int | None, BeforeValidator(lambda stop: None if stop == "null" else stop)]
_FrameBounds = Annotated[tuple[NonNegativeInt, _FrameStop], AfterValidator(_validate_frames)]
_RoiSide = Annotated[int, Field(ge=MIN_ROI_SIDE)]


class VideosConfig(BaseConfig):
    """Batch inference by the target `videos`."""

    directory: Annotated[str | None, Field(alias="folder")] = None
    """directory that is searched recursively for videos"""
    model: str | None = None
    """a model file, a shipped model or a name in `datasets`; default: the first custom data set's
    model, otherwise `people`"""
    formats: Annotated[tuple[OutputFormatName, ...], Field(min_length=1)] = ("dlc.csv",)
    """output formats: any of json, csv, dlc.csv, dlc.h5, slp and nwb"""
    subject_count: Annotated[int | None, Field(alias="subjects", ge=1)] = None
    """number of subjects in each video, if known"""
    smooth: bool = False
    """smooth each track's keypoints over time"""
    frame_bounds: Annotated[_FrameBounds | None, Field(alias="frames")] = None
    """[start, stop]: analyse only these frames of each video; stop is excluded, and null is the
    end"""
    roi: tuple[NonNegativeInt, NonNegativeInt, _RoiSide, _RoiSide] | None = None
    """[x, y, width, height]: analyse only this region of each video, in displayed pixels"""
