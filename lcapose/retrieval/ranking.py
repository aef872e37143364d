"""Score every row of an index: by the similarity of embeddings, and by attribute values."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from lcapose.errors import InputError
from lcapose.retrieval.embedding import EMBEDDED_REGIONS
from lcapose.retrieval.index_file import IndexSchema
from lcapose.retrieval.rows import EMBEDDING_SCALE, list_attribute_values
from lcapose.structures.attribute_labels import get_attribute_label, normalize_label_text

_BLOCK_ROW_COUNT = 2048  # rows whose floating-point copy fits in a processor's cache
_DUPLICATE_EXPONENT = 100

AttributeFilter = Mapping[str, str | Iterable[str]]


def list_visible_regions(row: np.void) -> list[str]:
    """Return the regions for which `row` has an embedding."""
    return [name for name in EMBEDDED_REGIONS if row[name].any()]


def compute_similarities(rows: np.ndarray, query: np.void, regions: Sequence[str]) -> np.ndarray:
    """Return the weighted mean over `regions` of each row's similarity to `query`.

    A region that a row lacks counts as the mean of the rows that have it, so that being hidden is
    neither an advantage nor a penalty.

    Args:
        rows: Shape (person_count,).
        query: A row that has an embedding for each of `regions`.
        regions: Names in `EMBEDDED_REGIONS`.

    Returns:
        Shape (person_count,), at most 1; NaN for a row that has none of `regions`.
    """
    total = np.zeros(len(rows))
    total_weight = 0.0
    is_comparable = np.zeros(len(rows), bool)
    for name in regions:
        similarities = _compare_embeddings(rows[name], query[name])
        is_visible = ~np.isnan(similarities)
        if is_visible.any():
            weight = EMBEDDED_REGIONS[name].total_weight
            total += weight * np.where(is_visible, similarities, similarities[is_visible].mean())
            total_weight += weight
            is_comparable |= is_visible
    return np.where(is_comparable, np.minimum(total / (total_weight or 1), 1), np.nan)


def _compare_embeddings(embeddings: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Return the similarity of `query` to each int8 row of `embeddings`; NaN for a zero row.

    It is the inner product, which ranks uncertain people lower. As the cosine approaches 1, so does
    the similarity, so a near duplicate comes first however uncertain its attributes are.

    The sums are integers below 2**24, so they are exact in float32 in any order.
    """
    query = query.astype(np.float32)
    products = np.empty(len(embeddings))
    squared_norms = np.empty(len(embeddings))
    for start in range(0, len(embeddings), _BLOCK_ROW_COUNT):
        rows = slice(start, start + _BLOCK_ROW_COUNT)
        block = embeddings[rows].astype(np.float32)
        products[rows] = block @ query
        squared_norms[rows] = np.einsum("ij,ij->i", block, block)
    norm_products = np.sqrt(squared_norms * float(query @ query))
    with np.errstate(invalid="ignore"):
        duplicate_weights = np.maximum(products / norm_products, 0) ** _DUPLICATE_EXPONENT
    scale = EMBEDDING_SCALE**2
    return (products + duplicate_weights * (scale - norm_products)) / scale


def match_attributes(
    rows: np.ndarray, schema: IndexSchema, where: AttributeFilter
) -> tuple[np.ndarray, np.ndarray]:
    """Test each of `rows` for having one of the requested values of every attribute in `where`.

    Returns:
        Whether each row matches, and the product of its confidences in those attributes.

    Raises:
        InputError: If `where` has a name or a value that `schema` lacks.
    """
    names = list(schema.attribute_values)
    codes_by_column: dict[int, list[int]] = {}
    for requested_name, requested in where.items():
        name = select_choice(requested_name, names, "attribute")
        values = list_attribute_values(schema, name)
        is_single = isinstance(requested, str) or not isinstance(requested, Iterable)
        codes_by_column.setdefault(names.index(name), []).extend(
            values.index(select_choice(value, values, f"value of {name}"))
            for value in ([requested] if is_single else requested)
        )
    is_match = np.ones(len(rows), bool)
    confidence = np.ones(len(rows))
    for column, codes in codes_by_column.items():
        is_match &= np.isin(rows["attributes"][:, column], codes)
        confidence *= rows["attribute_confidence"][:, column]
    return is_match, confidence


def select_choice(requested: object, choices: Collection[str], description: str) -> str:
    """Return the one of `choices` that `requested` spells, in any case and with any separators.

    Raises:
        InputError: If there is none. The message calls `requested` an unknown `description`.
    """
    text = normalize_label_text(requested)
    if choice := get_attribute_label(text, {choice: choice for choice in choices}):
        return choice
    message = f"unknown {description}: '{text}'"
    if "," in text:
        message += " (give one at a time; --where is repeatable)"
    elif suggestions := difflib.get_close_matches(text.lower(), choices, n=1):
        message += f" (did you mean '{suggestions[0]}'?)"
    raise InputError(f"{message}; expected one of {', '.join(choices) or 'none in this index'}")
