"""Normalize attribute labels, as users type them and labeling tools store them."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MISSING_LABELS = {"", "__undefined__", "n/a", "na", "nan", "null", "unknown", "-", "?"}


def normalize_label_text(value: Any) -> str:
    """Return `value` as NFC text with collapsed whitespace; `1.0` becomes `1`, None is empty."""
    if isinstance(value, list):
        return ", ".join(normalize_label_text(item) for item in value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def normalize_attribute_labels(raw_labels: Mapping[str, Any]) -> dict[str, str]:
    """Return one instance's `raw_labels` as text, without values such as `n/a` or `?`."""
    labels = {}
    for name, value in raw_labels.items():
        label = normalize_label_text(value)
        if label.casefold() not in _MISSING_LABELS:
            labels[normalize_label_text(name)] = label
    return labels


def unify_spellings(label_dicts: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """Replace each attribute name and each label with its most frequent spelling.

    Spellings are equivalent if they differ only in case or in the separators between words.

    Args:
        label_dicts: For each instance, its labels by attribute name.

    Returns:
        The labels of the same instances, in the same order.
    """
    canonical_names = _choose_spellings(name for labels in label_dicts for name in labels)
    spellings_by_attribute = defaultdict(list)
    for labels in label_dicts:
        for name, label in labels.items():
            spellings_by_attribute[canonical_names[name]].append(label)
    canonical_labels = {
        name: _choose_spellings(spellings) for name, spellings in spellings_by_attribute.items()
    }
    return [
        {
            canonical_names[name]: canonical_labels[canonical_names[name]][label]
            for name, label in labels.items()
        }
        for labels in label_dicts
    ]


def get_attribute_label(attribute_name: str, labels: Mapping[str, str]) -> str | None:
    """Return the entry of `labels` for `attribute_name` in any spelling, or None."""
    key = _get_spelling_key(attribute_name)
    return next((label for name, label in labels.items() if _get_spelling_key(name) == key), None)


def _get_spelling_key(text: str) -> str:
    """Return a key that is equal for spellings that differ in case or in word separators."""
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", " ", text.casefold())


def _choose_spellings(spellings: Iterable[str]) -> dict[str, str]:
    """Map each of `spellings` to the most frequent equivalent one."""
    counts = Counter(spellings)
    most_frequent = {}
    for spelling in sorted(counts, key=lambda spelling: (counts[spelling], spelling)):
        most_frequent[_get_spelling_key(spelling)] = spelling
    return {spelling: most_frequent[_get_spelling_key(spelling)] for spelling in counts}
