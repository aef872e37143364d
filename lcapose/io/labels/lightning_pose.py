"""Lightning Pose projects: one table of labels per camera view, in the project's directory.

All views train one model. Row N of every view shows the same instant, so those images share a
group and stay on one side of a split.
"""

from pathlib import Path
from typing import Any

from lcapose.errors import InputError
from lcapose.io.labels.base import YAML_SUFFIXES, LabelSet, ReadOptions, format_examples
from lcapose.io.labels.keypoint_table import LABEL_FILE_PREFIX, KeypointTable, read_keypoint_table
from lcapose.io.labels.table_project import (
    LABELED_DATA,
    ProjectMetadata,
    combine_tables,
    find_tables,
    list_table_dependencies,
    resolve_image_paths,
)
from lcapose.io.text_files import read_yaml_mapping

_CONFIG_NAMES = ("project.yaml", "config.yaml")
_CONFIG_KEYS = (b"view_names", b"csv_file", b"keypoint_names")
_HELD_OUT_SUFFIX = "_new"  # `NAME_new.csv` holds the out-of-distribution frames of `NAME.csv`


def find_labels(directory: Path) -> list[Path]:
    """Return the project's only table, or `directory` itself if it has several."""
    if directory.resolve().parent.name == LABELED_DATA:
        return []  # several tables there belong to DeepLabCut's scorers
    table_paths = _select_tables(directory)
    if len(table_paths) == 1 and len(find_tables(directory)) <= 1:
        return table_paths
    return [directory] if table_paths else []


def matches_path(path: Path) -> bool:
    """Return whether `path` is a project's directory or configuration file."""
    return bool(find_labels(path)) if path.is_dir() else _is_config_file(path)


def list_dependencies(path: Path, image_directory: Path) -> list[Path]:
    """Return the project's selected tables and their images."""
    return list_table_dependencies(map(read_keypoint_table, _select_tables(path)), image_directory)


def read_labels(path: Path, options: ReadOptions) -> LabelSet:
    """Read the tables of all views of a project.

    Raises:
        InputError: If there is no table, or the views have different keypoints.
    """
    root = path if path.is_dir() else path.parent
    table_paths = _select_tables(path)
    if not table_paths:
        raise InputError(f"{root}: holds no {LABEL_FILE_PREFIX} table of labels")
    tables = [read_keypoint_table(table_path) for table_path in table_paths]
    for table in tables[1:]:
        if set(table.keypoints) != set(tables[0].keypoints):
            raise InputError(
                f"{root}: {tables[0].path.name} and {table.path.name} have different keypoints, "
                "so they are not views of one project; name the one with the labels"
            )

    warnings = []
    if skipped_names := [each.name for each in find_tables(root) if each not in table_paths]:
        warnings.append(
            f"{root}: skipped {format_examples(skipped_names)}: not the training labels of a view"
        )
    metadata = ProjectMetadata(
        video_paths=sorted(root.glob("videos/*")),
        group_paths=_group_views(tables, options.image_directory),
        warnings=warnings,
    )
    return combine_tables(path, tables, metadata, options)


def _is_config_file(path: Path) -> bool:
    """Return whether `path` is a `project.yaml` or a model configuration of Lightning Pose."""
    if path.suffix.lower() not in YAML_SUFFIXES or not path.is_file():
        return False
    content = path.read_bytes().replace(b"\0", b"")  # finds the keys in UTF-16 too
    return b"kpt_shape" not in content and any(key + b":" in content for key in _CONFIG_KEYS)


def _read_data_config(path: Path) -> dict[str, Any]:
    """Return the keys that describe the data, from the YAML file or the project at `path`."""
    config_paths = [path / name for name in _CONFIG_NAMES] if path.is_dir() else [path]
    for config_path in filter(_is_config_file, config_paths):
        config = read_yaml_mapping(config_path)
        return config["data"] if isinstance(config.get("data"), dict) else config
    return {}


def _select_tables(path: Path) -> list[Path]:
    """Return the tables that `csv_file` or `view_names` name, or else all for training."""
    root = path if path.is_dir() else path.parent
    config = _read_data_config(path)
    if file_names := config.get("csv_file"):
        return [root / name for name in _as_list(file_names)]

    view_names = config.get("view_names")
    if view_names and isinstance(view_names, list):
        table_paths = []
        for view_name in view_names:
            candidates = (root / f"{LABEL_FILE_PREFIX}_{view_name}.csv", root / f"{view_name}.csv")
            table_paths.append(next(filter(Path.is_file, candidates), candidates[0]))
        if any(table_path.is_file() for table_path in table_paths):
            return table_paths

    table_paths = find_tables(root)
    held_out_stems = {table_path.stem + _HELD_OUT_SUFFIX for table_path in table_paths}
    return [table_path for table_path in table_paths if table_path.stem not in held_out_stems]


def _as_list(value: Any) -> list[str]:
    """Return a YAML scalar or sequence as a list of strings."""
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


def _group_views(tables: list[KeypointTable], image_directory: Path) -> dict[Path, Path]:
    """Map each image to the image of the first view that shows the same instant."""
    first_view, *other_views = (resolve_image_paths(table, image_directory) for table in tables)
    return {
        image_path: first_path
        for view in other_views
        if len(view) == len(first_view)
        for first_path, image_path in zip(first_view, view, strict=True)
    }
