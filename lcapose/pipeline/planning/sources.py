"""A data set's external files: their paths, and digests of their content."""

from pathlib import Path

from lcapose.config.datasets import DatasetConfig, LabelSetting
from lcapose.datasets.registry import PUBLISHED_DATASETS
from lcapose.io.labels.base import EXTRACTED_FRAMES_SUFFIX
from lcapose.io.labels.discovery import resolve_labels_path
from lcapose.pipeline.planning.digests import DigestCache

_PUBLISHED_NEGATIVES = "inria"


def resolve_source_paths(
    definition: DatasetConfig, *, dataset_directory: Path, data_directory: Path
) -> dict[str, Path]:
    """Return the paths of a data set's images and labels, by source name.

    Paths are not tracked parameters, so moving the data reruns nothing.

    Args:
        definition: The data set's definition.
        dataset_directory: Its directory under `results_dir`.
        data_directory: The directory of the published data sets.
    """
    paths = dict.fromkeys(PUBLISHED_DATASETS, data_directory)
    paths["coco-sample"] = data_directory / "coco-sample/train2017"
    paths["drawn"] = dataset_directory / "figures"
    paths["work"] = dataset_directory / "work"
    if definition.negatives and definition.negatives != _PUBLISHED_NEGATIVES:
        paths["negatives"] = Path(definition.negatives).expanduser()
    test_labels = definition.get_test_labels()
    for key, source, annotations, image_directory in filter(
        None, [*definition.list_training_labels(), test_labels]
    ):
        labels_path = Path(annotations).expanduser()
        if labels_path.is_dir():
            labels_path = resolve_labels_path(labels_path)
        paths[key] = labels_path
        if image_directory:
            paths[source] = Path(image_directory).expanduser()
        else:
            paths[source] = labels_path if labels_path.is_dir() else labels_path.parent
        paths[source + EXTRACTED_FRAMES_SUFFIX] = dataset_directory / "work/frames" / source
    return paths


def replace_paths_with_digests(
    definition: DatasetConfig, source_paths: dict[str, Path], digests: DigestCache
) -> DatasetConfig:
    """Return the definition that the data stages receive.

    It has content digests in place of paths, and omits the settings that only later stages read.
    """
    changes: dict[str, object] = dict.fromkeys(("images", "test_images", "attributes", "settings"))
    changes["named_attributes"] = False

    def hash_labels(setting: LabelSetting) -> str:
        return digests.hash_labels(source_paths[setting.key], source_paths[setting.source])

    if label_digests := list(map(hash_labels, definition.list_training_labels())):
        changes["annotations"] = label_digests if len(label_digests) > 1 else label_digests[0]
    if test_labels := definition.get_test_labels():
        changes["test_annotations"] = hash_labels(test_labels)
    if "negatives" in source_paths:
        changes["negatives"] = digests.hash_directory(source_paths["negatives"])
    return definition.model_copy(update=changes)


def list_published_sources(definition: DatasetConfig) -> list[str]:
    """Return the keys of `PUBLISHED_DATASETS` that a data set needs."""
    names: list[str] = list(definition.sources)
    if definition.negatives == _PUBLISHED_NEGATIVES:
        names.append(_PUBLISHED_NEGATIVES)
    if "coco" in definition.sources:
        names.append("coco-labels")
    if definition.use_clothing_images or definition.named_attributes:
        names.append("clothing-attributes")
    if definition.named_attributes:
        names += ["clothing-attributes-rest", "clothing-attributes-colors"]
    return names


def verify_published_sources(names: list[str], data_directory: Path, digests: DigestCache) -> None:
    """Raise an InputError if one of the sources is present but differs from the published files."""
    for name in names:
        PUBLISHED_DATASETS[name].is_present(data_directory, digests.hash_file)
