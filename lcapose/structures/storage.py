"""Declare the keys under which dataclass fields are stored in artifacts.

A key is part of the file format and a field name is not, so fields can be renamed freely.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

_KEY_METADATA = "storage_key"


def stored(
    key: str,
    *,
    default: Any = dataclasses.MISSING,
    default_factory: Callable[[], Any] | Any = dataclasses.MISSING,
    compare: bool = True,
) -> Any:
    """Declare a dataclass field that artifacts store under `key`.

    Args:
        key: The field's name in the file. Changing it requires a migration.
        default: The constructor's default. If it is None, the value None is stored by omitting
            the key. Every other field's key must be present in the file.
        default_factory: Creates a mutable default for the constructor.
        compare: Whether the field takes part in `==`.
    """
    return dataclasses.field(  # type: ignore[call-overload]
        default=default,
        default_factory=default_factory,
        compare=compare,
        metadata={_KEY_METADATA: key},
    )


def transient(default: Any = None) -> Any:
    """Declare a dataclass field that is never stored, and equals `default` after reading."""
    return dataclasses.field(default=default, repr=False, metadata={_KEY_METADATA: None})


def get_stored_fields(dataclass_type: type) -> dict[str, dataclasses.Field]:
    """Return the stored fields of `dataclass_type` by key, in declaration order.

    Raises:
        TypeError: A field is declared with neither `stored` nor `transient`, or repeats a key.
    """
    fields_by_key: dict[str, dataclasses.Field] = {}
    for field in dataclasses.fields(dataclass_type):
        name = f"{dataclass_type.__name__}.{field.name}"
        if _KEY_METADATA not in field.metadata:
            raise TypeError(f"{name} has no storage key; declare it with stored() or transient()")
        key = field.metadata[_KEY_METADATA]
        if key in fields_by_key:
            raise TypeError(f"{name} repeats the storage key '{key}'")
        if key is not None:
            fields_by_key[key] = field
    return fields_by_key
