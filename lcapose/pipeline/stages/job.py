"""The interface between a Snakemake rule and the stage that it runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lcapose import artifacts
from lcapose.runtime import progress

if TYPE_CHECKING:  # stages without settings do not pay for importing pydantic
    from lcapose.config.base import BaseConfig

Content = TypeVar("Content")
Config = TypeVar("Config", bound="BaseConfig")


@dataclass(frozen=True)
class Job:
    """One execution of a stage. Only `settings` and the input files may affect its results.

    Attributes:
        settings: The settings that the rule declares, by YAML key. Snakemake reruns the job when
            they change. Read them with `get_config` and the properties.
        inputs: The rule's input paths by name. A name is also the artifact kind.
        outputs: The rule's output paths by name. A name is also the artifact kind.
        wildcards: The job's wildcard values, such as `dataset`, `split` and `shard`.
        source_paths: Where images and other external files are, by source name.
        threads: The number of threads that the job may use.
        data_directory: The directory of the published data sets.
        download_host: The base URL from which they are downloaded.
        log_path: The job's log file, which also identifies it in progress events.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    wildcards: dict[str, str] = field(default_factory=dict)
    source_paths: dict[str, str] = field(default_factory=dict)
    threads: int = 1
    data_directory: Path = Path("data")
    download_host: str = ""
    log_path: str = ""

    def get_config(self, config_type: type[Config]) -> Config:
        """Return the settings group `config_type`.

        Raises:
            KeyError: If the rule does not declare that group in its `params`.
        """
        return config_type.model_validate(
            {key: self.settings[key] for key in config_type.get_keys()}
        )

    @property
    def seed(self) -> int:
        """The seed from which all random streams derive."""
        return self.settings["seed"]

    @property
    def methods(self) -> list[str]:
        """The names of the methods that this variant evaluates."""
        return self.settings["methods"]

    @property
    def splits(self) -> list[str]:
        """The splits that are scored: `test`, or validation folds such as `fold0`."""
        return self.settings["splits"]

    @property
    def datasets(self) -> list[str]:
        """The names of all data sets in the run."""
        return self.settings["datasets"]

    @property
    def published_sources(self) -> list[str]:
        """The names of the published sources that the data set needs."""
        return self.settings["published_sources"]

    @property
    def descriptor_sticks(self) -> dict[str, list[str] | None]:
        """For each descriptor, the labels of the sticks that need it; None means all sticks."""
        return self.settings["descriptor_sticks"]

    def get_input_paths(self, name: str) -> list[Path]:
        """Return the paths of the input `name`, or [] if the rule has no such input."""
        return _to_paths(self.inputs.get(name, []))

    def get_input_path(self, name: str) -> Path:
        """Return the first path of the input `name`."""
        return self.get_input_paths(name)[0]

    def get_output_paths(self, name: str) -> list[Path]:
        """Return the paths of the output `name`, or [] if the rule has no such output."""
        return _to_paths(self.outputs.get(name, []))

    def get_output_path(self, name: str) -> Path:
        """Return the first path of the output `name`."""
        return self.get_output_paths(name)[0]

    def get_source_paths(self, dataset: str) -> dict[str, str]:
        """Return the `source_paths` of `dataset`, in a job that spans all data sets."""
        prefix = f"{dataset}/"
        return {
            key.removeprefix(prefix): path
            for key, path in self.source_paths.items()
            if key.startswith(prefix)
        }

    def load(self, name: str, content_type: type[Content]) -> Content:
        """Read the first artifact of the input `name` as `content_type`."""
        return artifacts.read(self.get_input_path(name), name, content_type)

    def load_all(self, name: str, content_type: type[Content]) -> list[Content]:
        """Read every artifact of the input `name` as `content_type`."""
        return [artifacts.read(path, name, content_type) for path in self.get_input_paths(name)]

    def load_by_preset(self, name: str, content_type: type[Content]) -> dict[str, Content]:
        """Read the input `name`, which has one directory per clothing preset, keyed by preset."""
        return {
            path.parent.name: artifacts.read(path, name, content_type)
            for path in self.get_input_paths(name)
        }

    def load_concatenated(self, name: str, content_type: type[list[Content]]) -> list[Content]:
        """Read the list in each shard of the input `name`, and concatenate them in order."""
        return [item for shard in self.load_all(name, content_type) for item in shard]

    def load_merged(
        self, name: str, content_type: type[dict[str, Content]], variant: str = ""
    ) -> dict[str, Content]:
        """Read the dictionary in each shard of the input `name`, and merge them.

        Args:
            name: The input's name.
            content_type: The type of one shard.
            variant: If given, only the shards in this variant's directory are read.
        """
        merged: dict[str, Content] = {}
        for path in self.get_input_paths(name):
            if not variant or path.parents[1].name == variant:
                merged.update(artifacts.read(path, name, content_type))
        return merged

    def save(self, name: str, content: Any, index: int | None = None) -> None:
        """Write `content` to the output `name`; `index` selects one of several paths."""
        artifacts.write(self.get_output_paths(name)[index or 0], name, content, self.settings)

    def track_progress(self, items: Iterable[Content], total: int) -> Iterator[Content]:
        """Yield `items`, of which the job has `total`, and emit progress events."""
        return progress.track_progress(items, total, self.log_path)

    def get_shard_indices(self, count: int) -> range:
        """Return this shard's contiguous part of `range(count)`."""
        shard_number, shard_count = map(int, self.wildcards["shard"].split("of"))
        return range(count * (shard_number - 1) // shard_count, count * shard_number // shard_count)

    def get_shuffled_shard(self, items: Sequence[Content]) -> list[Content]:
        """Return this shard's part of `items` under a fixed permutation, to balance the load."""
        order = np.random.default_rng(0).permutation(len(items))
        return [items[order[index]] for index in self.get_shard_indices(len(items))]


def _to_paths(paths: str | Path | Sequence[str | Path]) -> list[Path]:
    """Normalize one path or a sequence of paths to a list."""
    if isinstance(paths, str | Path):
        return [Path(paths)]
    return [Path(path) for path in paths]
