"""Read and validate a custom data set once, for both `check_setup` and `prepare_dataset`."""

import contextlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lcapose import artifacts
from lcapose.config.datasets import DatasetConfig, LabelSetting, SkeletonConfig
from lcapose.datasets.custom import LabelLocation, read_custom_dataset, read_negative_images
from lcapose.datasets.holdout import SPLIT_RECORD_NAME
from lcapose.datasets.image_validation import ValidatedImage, merge_duplicate_groups
from lcapose.errors import InputError
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.fingerprint import compute_fingerprint
from lcapose.structures.dataset import DataSource, LabeledImage
from lcapose.structures.storage import stored

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class CustomDataset:
    """The validated parts of a data set that the user provides.

    Attributes:
        cache_key: The settings, file digests and code fingerprint that it was read with.
        negatives: The images of the `negatives` directory.
        warnings: A message for each part of the labels that was skipped or substituted.
        source: The labeled images; None if the data set has no `annotations`.
    """

    cache_key: str = stored("cache_key")
    negatives: list[LabeledImage] = stored("negatives")
    warnings: list[str] = stored("warnings")
    source: DataSource | None = stored("source", default=None)


def load_custom_dataset(job: Job) -> CustomDataset:
    """Return the custom labels and negatives of the job's data set.

    Validation decodes every image, so the result is cached until a file or a setting changes.
    """
    paths = job.source_paths
    config = job.get_config(DatasetConfig)
    cache_path = Path(paths["work"]) / "checked.h5"
    record_path = Path(paths["work"]).parent / SPLIT_RECORD_NAME
    cache_key = json.dumps(
        [config.to_dict(), job.seed, compute_fingerprint(__name__)], sort_keys=True
    )
    with contextlib.suppress(InputError):
        cached = artifacts.read(cache_path, "checked", CustomDataset)
        images = cached.source.train + cached.source.test if cached.source else []
        required_paths = (image.get_path(paths) for image in images)
        is_recorded = cached.source is None or record_path.exists()
        if cached.cache_key == cache_key and is_recorded and all(map(Path.exists, required_paths)):
            return cached

    warnings = []

    def record_warning(message: str) -> None:
        logger.warning("%s", message)
        warnings.append(message)

    def get_location(setting: LabelSetting) -> LabelLocation:
        return LabelLocation(setting.source, Path(paths[setting.key]), Path(paths[setting.source]))

    negatives = read_negative_images(Path(paths["negatives"])) if "negatives" in paths else []
    source = None
    if train := list(map(get_location, config.list_training_labels())):
        test_setting = config.get_test_labels()
        test = get_location(test_setting) if test_setting else None
        source = read_configured_labels(job, train, test, negatives, record_path, record_warning)
    dataset = CustomDataset(cache_key, merge_duplicate_groups(negatives), warnings, source)
    artifacts.write(cache_path, "checked", dataset)
    return dataset


def read_configured_labels(
    job: Job,
    train: Sequence[LabelLocation],
    test: LabelLocation | None = None,
    negatives: Sequence[ValidatedImage] = (),
    record_path: Path | None = None,
    warn: Callable[[str], None] = logger.info,
) -> DataSource:
    """Call `read_custom_dataset` with the settings of the job's data set."""
    config = job.get_config(DatasetConfig)
    skeleton = config.skeleton
    return read_custom_dataset(
        train,
        test,
        negatives=negatives,
        category=config.category,
        skeleton_config=skeleton.to_dict() if isinstance(skeleton, SkeletonConfig) else skeleton,
        label_orientation=config.label_orientation,
        is_exhaustive=config.exhaustively_labeled,
        test_fraction=config.test_fraction,
        seed=job.seed,
        frame_directory=Path(job.source_paths["work"]) / "frames",
        record_path=record_path,
        warn=warn,
    )
