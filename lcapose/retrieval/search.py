"""Search an index for people by their clothing."""

import logging
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.estimator import ImageInput, create_frame, validate_count
from lcapose.retrieval.embedder import PersonEmbedder
from lcapose.retrieval.embedding import EMBEDDED_REGIONS
from lcapose.retrieval.file_identity import find_unchanged_file
from lcapose.retrieval.index_file import IndexFile, IndexSchema
from lcapose.retrieval.ranking import (
    AttributeFilter,
    compute_similarities,
    list_visible_regions,
    match_attributes,
    select_choice,
)
from lcapose.retrieval.rows import decode_person
from lcapose.structures.instance import Person

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SearchResult:
    """A person in an indexed photo.

    Attributes:
        file: The photo's absolute path.
        similarity: To the query, up to 1. None in a search without `like`.
        person: The box, the pose and the attributes.
    """

    file: Path
    similarity: float | None
    person: Person


@dataclass(frozen=True, eq=False)
class Query:
    """The embedded main `person` of an image, as a `row` that `schema` describes."""

    person: Person
    row: np.void
    schema: IndexSchema


class ClothingIndex:
    """An index that `lcapose index` or `update_index` wrote, read into memory.

    Args:
        path: The index file. Later changes to it do not affect this object.

    Raises:
        InputError: If the file is missing, damaged or not an index.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        with closing(IndexFile(Path(path))) as self._file:
            self._rows = self._file.people[()]

    def __len__(self) -> int:
        """Return the number of people."""
        return len(self._rows)

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The name of each row of `Person.joints`."""
        return tuple(self._file.schema.joint_names)

    @property
    def attribute_values(self) -> dict[str, list[str]]:
        """By attribute name, the values that `where` accepts besides "unknown"."""
        return {name: list(values) for name, values in self._file.schema.attribute_values.items()}

    def embed_query(self, image: ImageInput) -> Query:
        """Embed the most prominent person of `image`, for any number of searches.

        Args:
            image: A path, or an array of shape (height, width, 3) in RGB order.

        Raises:
            InputError: If `image` is unreadable or shows nobody, or the model has changed.
        """
        name = "the query image" if isinstance(image, np.ndarray) else str(image)
        pixels = create_frame(image).read_pixels()
        row, person_count = self._embedder.embed_main_person(pixels)
        if row is None:
            raise InputError(f"{name}: no person found; expected an image of a person")
        if not list_visible_regions(row):
            raise InputError(f"{name}: the person is too small or too hidden to compare clothes")
        if person_count > 1:
            logger.info("%s shows %d people; the query is the most prominent", name, person_count)
        return Query(decode_person(row, self._file.schema), row, self._file.schema)

    def search(
        self,
        like: ImageInput | Query | None = None,
        *,
        region: str | None = None,
        where: AttributeFilter | None = None,
        count: int = 20,
    ) -> list[SearchResult]:
        """Return the best matches first. Photos that were changed or deleted are omitted.

        Args:
            like: The image whose main person's clothes are sought, or its `embed_query`. Without
                it, people are ranked by the confidence of the attributes in `where`.
            region: Compare only "sleeves", "neckline", "torso" or "legs". By default, all that
                are visible in `like`.
            where: By attribute name, the required value, or a list of acceptable values.
            count: The maximum number of results.

        Raises:
            InputError: If an argument is invalid, `region` is not visible in `like`, or the
                photos of all matches were changed or deleted.
        """
        validate_count("count", count)
        if not isinstance(where, Mapping | None):
            raise InputError(f"where must be a mapping such as {{'sleeve': 'long'}}, not {where!r}")
        if like is None and region is not None:
            raise InputError(
                f"region '{region}' needs a query photo: add --like, or like= in Python"
            )
        if like is None and not where:
            raise InputError("nothing to search for: expected --like, --where or both")
        if region is not None:
            region = select_choice(region, EMBEDDED_REGIONS, "region")
        is_match, scores = match_attributes(self._rows, self._file.schema, where or {})
        if like is not None:
            query = like if isinstance(like, Query) else self.embed_query(like)
            scores = self._compute_similarities(query, region)
            is_match &= ~np.isnan(scores)
        if where:
            logger.info("%d of %d people match the filter", is_match.sum(), len(self))
        return self._collect_results(
            np.flatnonzero(is_match), scores, count=count, has_similarity=like is not None
        )

    @cached_property
    def _embedder(self) -> PersonEmbedder:
        """The embedder of the index's model, which must be unchanged."""
        model = self._file.find_model()
        hint = f"run `lcapose index PHOTOS --output {self._file.path}` again"
        try:
            embedder = PersonEmbedder(model)
        except InputError as error:
            raise InputError(f"{self._file.path} needs its model: {error}; or {hint}") from None
        if embedder.schema != self._file.schema:
            raise InputError(
                f"{self._file.path}: the model {model} or lcapose has changed since this index "
                f"was made, so its embeddings are not comparable; {hint}"
            )
        return embedder

    def _compute_similarities(self, query: Query, region: str | None) -> np.ndarray:
        if query.schema != self._file.schema:
            raise InputError(f"the query was embedded by another model than {self._file.path}")
        regions = list_visible_regions(query.row)
        if region is not None and region not in regions:
            raise InputError(
                f"the region '{region}' is not visible on the person in the query photo; "
                f"expected one of {', '.join(regions)}"
            )
        return compute_similarities(self._rows, query.row, [region] if region else regions)

    def _collect_results(
        self, row_indices: np.ndarray, scores: np.ndarray, *, count: int, has_similarity: bool
    ) -> list[SearchResult]:
        """Return the best of `row_indices` whose photos are unchanged. Paths break ties."""
        photo_indices = np.searchsorted(self._file.first_rows, row_indices, side="right") - 1
        order = np.lexsort((self._file.stored_paths[photo_indices], -scores[row_indices]))
        results: list[SearchResult] = []
        paths: dict[int, str | None] = {}  # by photo index; None if changed or missing
        stale_paths = []
        for row_index, photo_index in zip(row_indices[order], photo_indices[order], strict=True):
            if len(results) == count:
                break
            if photo_index not in paths:
                entry, candidates = self._file.get_photo(photo_index)
                paths[photo_index] = find_unchanged_file(candidates, entry.identity)
                if paths[photo_index] is None:
                    stale_paths.append(entry.path)
            if path := paths[photo_index]:
                similarity = float(scores[row_index]) if has_similarity else None
                person = decode_person(self._rows[row_index], self._file.schema)
                results.append(SearchResult(Path(path), similarity, person))
        if stale_paths:
            message = (
                f"matching photos that were changed, moved or deleted: {len(stale_paths)}, such as "
                f"{stale_paths[0]}; run `lcapose index PHOTOS --output {self._file.path}` again"
            )
            if not results:
                raise InputError(f"no results, only {message}")
            logger.warning("omitted %s", message)
        return results
