"""The number of shards of each sharded stage.

Results do not depend on that number, so changing `shards` must rerun nothing. A stage that is up to
date therefore keeps the shard count that it ran with, which `work/shards.json` records.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lcapose.pipeline.planning.graph import StageGraph
from lcapose.pipeline.planning.planner import Wildcards
from lcapose.runtime.atomic_write import write_text

# The end of a shard's file name, as in `2of4.h5`, `predict-2of4.log` or `2of4-half1.h5`.
_SHARD_SUFFIX = re.compile(r"(?:^|-)\d+of(?P<count>\d+)(?:-\w+)?\.\w+$")


class _Sharding(NamedTuple):
    """A stage's shard count, with a digest of the settings and the code that it ran with."""

    dependency_digest: str
    shard_count: int


class ShardPlanner:
    """Chooses the shard count of each stage, and records it for later runs."""

    def __init__(self, graph: StageGraph) -> None:
        self._graph = graph
        self._record_path = graph.plan.results_directory / "work/shards.json"
        self._recorded: dict[str, _Sharding] = {}
        self._selected: dict[str, _Sharding] = {}
        if self._record_path.is_file():
            entries = json.loads(self._record_path.read_bytes())
            self._recorded = {key: _Sharding(*entry) for key, entry in entries.items()}

    def get_shard_names(self, wildcards: Wildcards, rule: str) -> list[str]:
        """Return the shards of `rule` that the job with `wildcards` reads, such as `1of2`."""
        count = self._selected[self._select_sharding(wildcards, rule)].shard_count
        return [f"{number}of{count}" for number in range(1, count + 1)]

    def _select_sharding(self, wildcards: Wildcards, rule: str) -> str:
        """Choose the sharding of `rule` for a job, and return its key in `self._selected`."""
        graph = self._graph
        producer = graph.resolve_producer_wildcards(wildcards, rule)
        directory = "{dataset}/work/{split}/{variant}".format(**producer)
        key = f"{directory}/{rule}"
        if key in self._selected:
            return key
        upstream_rules = sorted({name for name, _ in graph.find_upstream(rule)})
        dependencies = [
            graph.get_dependency_values(producer, rule),
            [graph.stages[name].compute_code_fingerprint() for name in upstream_rules],
        ]
        digest = hashlib.sha256(json.dumps(dependencies, sort_keys=True).encode()).hexdigest()
        has_run = any(
            any((graph.plan.results_directory / directory).glob(pattern))
            for pattern in graph.stages[rule].shard_patterns
        )
        recorded = self._recorded.get(key)
        if has_run and recorded and recorded.dependency_digest == digest:
            self._selected[key] = recorded
        else:
            shard_count = graph.plan.get_variant(producer).config.shard_count
            self._selected[key] = _Sharding(digest, shard_count)
        return key

    def record_shard_counts(self, jobs: Iterable[tuple[str, Wildcards]]) -> None:
        """Record the shard counts of `jobs`, pairs of rule and wildcards, before they run."""
        for rule, wildcards in jobs:
            if self._graph.stages[rule].shard_patterns:
                key = self._select_sharding(wildcards, rule)
                self._recorded[key] = self._selected[key]
        write_text(self._record_path, json.dumps(self._recorded, indent=1))


def remove_stale_shards(paths: Iterable[Path]) -> None:
    """Delete the siblings of `paths` whose names differ only by having another shard count."""
    for path in paths:
        match = _SHARD_SUFFIX.search(path.name)
        if not match:
            continue
        for sibling in path.parent.glob(f"{path.name[: match.start()]}*of*{path.suffix}"):
            other = _SHARD_SUFFIX.search(sibling.name)
            if other and other.start() == match.start() and other["count"] != match["count"]:
                sibling.unlink()
