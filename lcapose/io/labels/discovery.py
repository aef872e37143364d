"""Find the labels in a directory, their format and the files that they depend on."""

from pathlib import Path

from lcapose.errors import InputError
from lcapose.io.labels.base import LabelFormat


def get_label_formats() -> tuple[LabelFormat, ...]:
    """Return the label formats in order of precedence. COCO is last and matches any file."""
    from lcapose.io.labels import coco, deeplabcut, lightning_pose, sleap, yolo

    return (lightning_pose, deeplabcut, sleap, yolo, coco)


def detect_label_format(path: Path) -> LabelFormat:
    """Return the format of the labels at `path`."""
    return next(
        label_format for label_format in get_label_formats() if label_format.matches_path(path)
    )


def list_json_files(directory: Path) -> list[Path]:
    """Return the JSON files in `directory` and in its subdirectory `annotations`."""
    from lcapose.io.labels import coco

    return coco.find_labels(directory)


def resolve_labels_path(path: Path) -> Path:
    """Return `path` if it is a file, or else the only set of labels in that directory.

    Raises:
        InputError: If `path` does not exist, or is a directory with no labels or several.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if not path.is_dir():
        return path

    *project_formats, coco = get_label_formats()
    candidates = list(
        dict.fromkeys(
            candidate
            for label_format in project_formats
            for candidate in label_format.find_labels(path)
        )
    )
    if path not in candidates:  # JSON files in a project's directory are not its labels
        candidates += coco.find_labels(path)
    if not candidates:
        raise InputError(
            f"{path}: holds no .json file, and no labels of DeepLabCut, Lightning Pose, SLEAP or "
            "YOLO"
        )
    if len(candidates) > 1:
        names = ", ".join(str(candidate.relative_to(path)) for candidate in candidates)
        raise InputError(f"{path}: holds {names}; name the one with the labels")
    return candidates[0]


def make_absolute(path: Path) -> Path:
    """Resolve `path`, except for a file's own symbolic link: its images lie beside the link."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def list_label_dependencies(labels_path: Path, image_directory: Path) -> list[Path]:
    """Return the label files, images and videos whose contents determine a data set.

    Invalid labels raise no error here: the result is then `labels_path` alone, and the stage that
    reads the labels reports the cause.

    Args:
        labels_path: The result of `resolve_labels_path`.
        image_directory: The directory in which images and videos are searched first.

    Returns:
        Absolute paths, which need not exist.
    """
    path = make_absolute(labels_path)
    try:
        return detect_label_format(path).list_dependencies(path, image_directory.resolve())
    except (InputError, OSError, ValueError, LookupError, TypeError, AttributeError):
        return [path]
