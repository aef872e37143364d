"""Find the training and test images of a YOLO-pose data set."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from lcapose.errors import InputError
from lcapose.io.text_files import read_text, read_yaml_mapping, split_path
from lcapose.runtime.files import IMAGE_SUFFIXES, find_files

_TRAIN_NAMES = ("train", "training", "train2017")
_TEST_NAMES = ("val", "valid", "validation", "val2017", "test")


class Splits(NamedTuple):
    """The image paths of each split, and a warning for each location that was substituted."""

    train: list[Path]
    test: list[Path]
    warnings: list[str]


def find_splits(path: Path) -> Splits:
    """Return the training and test images of the YAML file or directory `path`."""
    warnings: list[str] = []
    if path.is_dir():
        train_sources = _find_split_directories(path, _TRAIN_NAMES)
        test_sources = _find_split_directories(path, _TEST_NAMES) if train_sources else []
        train_sources = train_sources or [path / "images"]
    else:
        config = read_yaml_mapping(path)
        train_entries, test_entries = _get_split_entries(config)
        if not train_entries or "kpt_shape" not in config:
            raise InputError(
                f"{path}: is neither YOLO-pose's, with `train` and `kpt_shape`, nor DeepLabCut's, "
                "with labels in a directory `labeled-data` beside it"
            )
        root = str(config.get("path", ""))
        train_sources = [_resolve_entry(entry, root, path, warnings) for entry in train_entries]
        test_sources = [_resolve_entry(entry, root, path, warnings) for entry in test_entries]

    train = _list_images(train_sources)
    test = _list_images(test_sources)
    return Splits(train, [] if set(test) == set(train) else test, list(dict.fromkeys(warnings)))


def _find_split_directories(root: Path, names: tuple[str, ...]) -> list[Path]:
    """Return a list with the first image directory under `root` that has one of `names`, or []."""
    candidates = [
        directory
        for name in names
        for spelling in (name, name.capitalize())
        for directory in (root / spelling / "images", root / "images" / spelling)
    ]
    return [directory for directory in candidates if directory.is_dir()][:1]


def _get_split_entries(config: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Return the directories or list files of the training split and of the test split.

    CVAT writes `NAME: NAME.txt` for each subset, whatever the user named it.
    """
    entries = {
        key.lower(): list(map(str, value)) if isinstance(value, list) else [str(value)]
        for key, value in config.items()
        if value
    }
    train = next((entries[name] for name in _TRAIN_NAMES if name in entries), [])
    test = next((entries[name] for name in _TEST_NAMES if name in entries), [])
    cvat_subsets = [
        value
        for key, value in config.items()
        if value == f"{key}.txt" and key.lower() not in _TEST_NAMES
    ]
    return train or cvat_subsets or test, test


def _resolve_entry(entry: str, root: str, config_path: Path, warnings: list[str]) -> Path:
    """Return the directory or list file that a split's `entry` names, relative to `path: root`.

    The location that the YAML file states always takes precedence. Only if it is missing is the
    data assumed to have moved together with the YAML file, with a warning.
    """
    config_directory = config_path.parent
    root = os.path.expanduser(root.replace("\\", "/"))
    entry = os.path.expanduser(entry.replace("\\", "/"))
    # Ultralytics resolves a relative `path` from the working directory or its data set directory.
    base_directories = [config_directory]
    if Path(root).name not in ("", ".."):
        base_directories += [config_directory.parent, Path.cwd()]
    roots = [base / root for base in base_directories if os.path.isdir(base / root)]

    for directory in roots or [config_directory]:
        # Roboflow writes `../train` for `train`.
        for candidate in (directory / entry, directory / entry.removeprefix("../")):
            if os.path.exists(candidate):
                if not roots and not os.path.isabs(entry) and not _is_named(config_directory, root):
                    warnings.append(
                        f"{config_path}: its `path` '{root}' was not found; using {directory}"
                    )
                return Path(os.path.normpath(candidate))

    parts = [part for part in split_path(entry) if part != ".."]
    candidates = [config_directory.joinpath(*split_path(root)[-1:], *parts)]
    candidates += [config_directory.joinpath(*parts[start:]) for start in range(len(parts) - 1)]
    is_root_elsewhere = bool(roots) and roots[0].resolve() != config_directory
    moved_path = next(filter(os.path.exists, candidates), None)
    if moved_path is None or is_root_elsewhere:
        location = roots[0] if roots else config_directory
        raise InputError(f"{config_path}: its images '{entry}' were not found from {location}")
    warnings.append(f"{config_path}: its images '{entry}' were not found; using {moved_path}")
    return moved_path


def _is_named(directory: Path, written_path: str) -> bool:
    """Return whether `written_path` ends in the name of `directory`."""
    return split_path(written_path)[-1:] == [directory.name]


def _list_images(sources: list[Path]) -> list[Path]:
    """Return each image once that the directories or list files `sources` contain."""
    image_paths = []
    for source in sources:
        if not source.is_file():
            image_paths += find_files(source, IMAGE_SUFFIXES)
            continue
        for line in filter(None, map(str.strip, read_text(source).splitlines())):
            # CVAT prefixes `data/`, and a list from another machine has that machine's paths.
            parts = split_path(line)
            candidates = [source.parent / line.replace("\\", "/")]
            candidates += [
                source.parent.joinpath(*parts[start:]) for start in range(len(parts) - 1)
            ]
            image_path = next(filter(os.path.isfile, candidates), candidates[0])
            image_paths.append(Path(os.path.normpath(image_path)))
    return list(dict.fromkeys(image_paths))
