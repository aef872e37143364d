"""Escape the cells of CSV files that spreadsheet programs open."""

from typing import Any

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: Any) -> Any:
    """Prefix `'` to a string that a spreadsheet would evaluate. Other values are unchanged."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell
