"""DeepLabCut projects, and single tables of labels.

A project has a `config.yaml` and, for each video, a table in `labeled-data/VIDEO_STEM/`.
"""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from lcapose.errors import InputError
from lcapose.io.labels.base import YAML_SUFFIXES, LabelSet, ReadOptions, format_examples
from lcapose.io.labels.keypoint_table import (
    LABEL_FILE_PREFIX,
    normalize_body_part,
    read_keypoint_table,
)
from lcapose.io.labels.machine_labels import list_machine_label_paths, remove_unrefined_rows
from lcapose.io.labels.table_project import (
    LABELED_DATA,
    ProjectMetadata,
    combine_tables,
    find_tables,
    get_project_root,
    list_table_dependencies,
    resolve_image_paths,
)
from lcapose.io.text_files import read_yaml_mapping

_TABLE_SUFFIXES = (".csv", ".h5")
# DeepLabCut derives `NAME_cropped` (random crops) and `NAME_labeled` (overlays) from `NAME`.
_DERIVED_DIRECTORY_PATTERN = re.compile(r"_(cropped|labeled)$")
_CROP_NUMBER_PATTERN = re.compile(r"(?<=\d)c\d+$")  # `img007c3` is crop 3 of `img007`


def find_labels(directory: Path) -> list[Path]:
    """Return the tables in `directory`, or else `directory` itself if it is a project."""
    if tables := find_tables(directory):
        return tables if directory.resolve().parent.name == LABELED_DATA else []
    return [directory] if _is_project(directory) else []


def matches_path(path: Path) -> bool:
    """Return whether `path` is a project's directory or YAML file, or a table."""
    if path.is_dir():
        return _is_project(path)
    if path.suffix.lower() in YAML_SUFFIXES:
        return _is_project(path.parent)
    return path.suffix.lower() in _TABLE_SUFFIXES


def list_dependencies(path: Path, image_directory: Path) -> list[Path]:
    """Return the project's configuration, selected tables, images and machine labels."""
    table_paths, _ = _select_tables(path, _read_config(path))
    tables = map(read_keypoint_table, table_paths)
    return [
        _get_config_path(path),
        *list_table_dependencies(tables, image_directory),
        *(each for table in table_paths for each in list_machine_label_paths(table.parent)),
    ]


def read_labels(path: Path, options: ReadOptions) -> LabelSet:
    """Read the tables of a project, or one table, with the body parts that `config.yaml` lists."""
    config = _read_config(path)
    table_paths, warnings = _select_tables(path, config)
    tables = [remove_unrefined_rows(read_keypoint_table(each), warnings) for each in table_paths]
    metadata = ProjectMetadata(
        body_parts=get_body_parts(config),
        edges=_get_edges(config),
        video_paths=_list_video_paths(_get_config_path(path).parent, config),
        group_paths={
            image_path: _get_uncropped_path(image_path)
            for table in tables
            if table.path.parent.name.endswith("_cropped")
            for image_path in resolve_image_paths(table, options.image_directory)
        },
        warnings=warnings,
    )
    return combine_tables(path, tables, metadata, options)


def get_body_parts(config: dict[str, Any]) -> list[str]:
    """Return the body parts of an animal that a project's `config` lists, or [] if none."""
    body_parts = config.get("bodyparts")
    if not isinstance(body_parts, list):  # it is "MULTI!" in a multi-animal project
        body_parts = config.get("multianimalbodyparts")
    return list(map(normalize_body_part, body_parts)) if isinstance(body_parts, list) else []


def list_written_videos(config: dict[str, Any]) -> dict[PurePosixPath, Any]:
    """Return the project's videos with their settings, including those replaced by crops."""
    return {
        PurePosixPath(written_path.replace("\\", "/")): settings
        for key in ("video_sets", "video_sets_original")
        if isinstance(config.get(key), dict)
        for written_path, settings in config[key].items()
    }


def _is_project(directory: Path) -> bool:
    """Return whether `directory` has a table in `labeled-data`."""
    return any(directory.glob(f"{LABELED_DATA}/*/{LABEL_FILE_PREFIX}*"))


def _get_config_path(path: Path) -> Path:
    """Return the `config.yaml` of the project, YAML file or table `path`. It may not exist."""
    if path.is_dir():
        return path / "config.yaml"
    if path.suffix.lower() in YAML_SUFFIXES:
        return path
    return get_project_root(path) / "config.yaml"


def _read_config(path: Path) -> dict[str, Any]:
    """Return the configuration that applies to `path`, or {} if there is none."""
    config_path = _get_config_path(path)
    return read_yaml_mapping(config_path) if config_path.exists() else {}


def _list_video_paths(root: Path, config: dict[str, Any]) -> list[Path]:
    """Return where each video may be: in the project at `root`, or at its configured path."""
    written_paths = list_written_videos(config)
    return [*sorted(root.glob("videos/*")), *(root / written for written in written_paths)]


def _select_tables(path: Path, config: dict[str, Any]) -> tuple[list[Path], list[str]]:
    """Return the tables to read, and a warning for each reason to skip others.

    As in DeepLabCut, only the directories of the videos in `video_sets` count, unless none of
    them has a table. A derived directory is replaced by its original, whose frames it repeats.
    """
    if path.suffix.lower() in _TABLE_SUFFIXES and not path.is_dir():
        return [path], []
    config_path = _get_config_path(path)
    data_directory = config_path.parent / LABELED_DATA
    tables_by_name = {
        directory.name: table_paths
        for directory in sorted(data_directory.glob("[!.]*/"))
        if (table_paths := find_tables(directory))
    }
    listed_names = {video.stem for video in list_written_videos(config)} & tables_by_name.keys()

    selected_names = set()
    for name in listed_names or tables_by_name:
        original_name = _DERIVED_DIRECTORY_PATTERN.sub("", name)
        # A user may also have cropped a video and labeled it, under such a name.
        is_user_video = name in listed_names and not _has_numbered_crops(data_directory / name)
        is_derived = original_name in tables_by_name and not is_user_video
        selected_names.add(original_name if is_derived else name)

    warnings = []
    if skipped_names := sorted(tables_by_name.keys() - selected_names):
        warnings.append(
            f"{data_directory}: skipped {format_examples(skipped_names)}: not a video of "
            f"`video_sets` in {config_path.name}, or derived from another directory"
        )
    table_paths = [
        _select_scorer_table(tables_by_name[name], config, config_path)
        for name in sorted(selected_names)
    ]
    return table_paths, warnings


def _select_scorer_table(
    table_paths: list[Path], config: dict[str, Any], config_path: Path
) -> Path:
    """Return the only one of a directory's `table_paths`, or else the project scorer's."""
    if len(table_paths) == 1:
        return table_paths[0]
    for table_path in table_paths:
        if table_path.stem == f"{LABEL_FILE_PREFIX}_{config.get('scorer')}":
            return table_path
    names = ", ".join(table_path.name for table_path in table_paths)
    raise InputError(
        f"{table_paths[0].parent}: holds {names}; set `scorer` in {config_path} to choose one"
    )


def _has_numbered_crops(directory: Path) -> bool:
    """Return whether `directory` holds the random crops that DeepLabCut generates."""
    return any(_CROP_NUMBER_PATTERN.search(path.stem) for path in directory.iterdir())


def _get_uncropped_path(image_path: Path) -> Path:
    """Return the path of the frame that the crop `image_path` was cut from."""
    directory = image_path.parent.with_name(image_path.parent.name.removesuffix("_cropped"))
    return directory / (_CROP_NUMBER_PATTERN.sub("", image_path.stem) + image_path.suffix)


def _get_edges(config: dict[str, Any]) -> list[tuple[str, str]] | None:
    """Return the well-formed edges of the configured skeleton, or None if there is none."""
    if not isinstance(config.get("skeleton"), list):
        return None
    return [
        (normalize_body_part(edge[0]), normalize_body_part(edge[1]))
        for edge in config["skeleton"]
        if isinstance(edge, list) and len(edge) == 2 and edge[0] != edge[1]
    ]
