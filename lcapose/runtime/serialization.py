"""Convert dataclasses, containers and arrays to and from a JSON tree with flat arrays.

In the tree, an array is a node {"type", "start", "shape"} that refers to a slice of the flat array
of its dtype. Encoding works a column at a time: the values of one field across a list of records
are encoded together, so that their arrays are adjacent and can be viewed as one stacked array.
"""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import accumulate, chain, compress, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from lcapose.structures.storage import get_stored_fields

Shape = tuple[int, ...]
FlatArrays = Mapping[str, np.ndarray]  # by dtype name
Decoder = Callable[[Any, FlatArrays], Any]

_SCALAR_TYPES = (bool, int, float, str)
_GROUP_KEY = re.compile(r"[\w ,+-]+")
_MAX_GROUP_KEYS = 256  # a dictionary with more keys, or other keys, is laid out as two lists

_get_stored_fields: Callable[[type], dict[str, dataclasses.Field]] = cache(get_stored_fields)


class ArrayColumn(NamedTuple):
    """Stacked arrays: the slice of the flat array `dtype_name` that begins at `start`."""

    dtype_name: str
    start: int
    shape: Shape


class ScalarColumn(NamedTuple):
    """Stacked numbers or strings, as a flat list of `values` in C order."""

    values: list[Any]
    shape: Shape


class Encoder:
    """Encodes one value. After `encode`, the attributes describe its arrays and columns.

    Attributes:
        array_chunks: By dtype name, the 1-D chunks whose concatenation is the flat array.
        array_lengths: By dtype name, the length of the flat array.
        columns: By "/"-separated path, every leaf of the value, stacked over the lists above it.
    """

    def __init__(self) -> None:
        self.array_chunks: dict[str, list[np.ndarray]] = {}
        self.array_lengths: dict[str, int] = {}
        self.columns: dict[str, ArrayColumn | ScalarColumn] = {}

    def encode(self, value: Any, path: str) -> Any:
        """Return the JSON tree of `value`, and record its columns under `path`.

        Raises:
            TypeError: `value` contains an unsupported type, or a field without a storage key.
        """
        return self._encode_column([value], path, shape=())[0]

    def _encode_column(self, values: Sequence[Any], path: str, shape: Shape) -> Sequence[Any]:
        """Return the tree of each of `values`, which form a C-ordered grid of `shape`."""
        category_by_type = {each: _get_category(each) for each in set(map(type, values))}
        categories = set(category_by_type.values())
        if not categories or categories == {types.NoneType}:
            return values
        if len(categories) > 1:
            type_names = [None if v is None else category_by_type[type(v)].__name__ for v in values]
            return self._encode_mixed(values, type_names, path, shape)
        (category,) = categories
        if category is np.ndarray:
            return self._encode_arrays(values, path, shape)
        if category is list:
            return self._encode_sequences(values, path, shape)
        if category is dict:
            return self._encode_dictionaries(values, path, shape)
        if dataclasses.is_dataclass(category):
            return self._encode_records(values, path, shape)
        scalars = [value.item() if isinstance(value, np.generic) else value for value in values]
        self.columns[path] = ScalarColumn(scalars, shape)
        return scalars

    def _encode_subset(
        self, values: Sequence[Any], is_present: list[bool], path: str, shape: Shape
    ) -> Sequence[Any]:
        """Encode `values`, which belong to the cells of the grid where `is_present` is True."""
        if len(values) < len(is_present):
            self._add_index_column(f"{path}.present", is_present, shape)
            shape = (len(values),)
        return self._encode_column(values, path, shape)

    def _encode_mixed(
        self, values: Sequence[Any], type_names: Sequence[str | None], path: str, shape: Shape
    ) -> list[Any]:
        """Encode the `values` of each of `type_names` as one column. None needs no column."""
        distinct_names = [name for name in dict.fromkeys(type_names) if name is not None]
        nodes: list[Any] = [None] * len(values)
        for type_name in distinct_names:
            is_present = [name == type_name for name in type_names]
            indices = list(compress(range(len(values)), is_present))
            subset = [values[index] for index in indices]
            subset_path = path if len(distinct_names) == 1 else f"{path}.{type_name}"
            subset_nodes = self._encode_subset(subset, is_present, subset_path, shape)
            for index, node in zip(indices, subset_nodes, strict=True):
                nodes[index] = node
        return nodes

    def _add_index_column(self, path: str, values: list[Any], shape: Shape) -> None:
        """Add a column that says how to split another. Each nested level repeats its suffix."""
        suffix = path[path.rindex(".") :]
        while path in self.columns:
            path += suffix
        self.columns[path] = ScalarColumn(values, shape)

    def _encode_records(self, records: Sequence[Any], path: str, shape: Shape) -> list[Any]:
        nodes: list[dict[str, Any]] = [{} for _ in records]
        for key, field in _get_stored_fields(type(records[0])).items():
            values = list(map(attrgetter(field.name), records))
            children = self._encode_column(values, f"{path}/{key}", shape)
            is_required = field.default is not None
            for node, child in zip(nodes, children, strict=True):
                if is_required or child is not None:
                    node[key] = child
        return nodes

    def _encode_sequences(self, sequences: Sequence[Any], path: str, shape: Shape) -> list[Any]:
        lengths = list(map(len, sequences))
        if len(set(lengths)) == 1:
            item_shape = (*shape, lengths[0])
        else:
            self._add_index_column(f"{path}.counts", lengths, shape)
            item_shape = (sum(lengths),)
        items = self._encode_column(list(chain.from_iterable(sequences)), path, item_shape)
        return [items[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]

    def _encode_dictionaries(self, mappings: Sequence[Any], path: str, shape: Shape) -> list[Any]:
        keys = dict.fromkeys(chain.from_iterable(mappings))
        if len(keys) > _MAX_GROUP_KEYS or not all(_GROUP_KEY.fullmatch(str(key)) for key in keys):
            key_lists = self._encode_column(list(map(list, mappings)), f"{path}/keys", shape)
            values = [list(mapping.values()) for mapping in mappings]
            value_lists = self._encode_column(values, f"{path}/values", shape)
            pairs = zip(key_lists, value_lists, strict=True)
            return [dict(zip(*pair, strict=True)) for pair in pairs]
        nodes = [dict.fromkeys(mapping) for mapping in mappings]
        for key in keys:
            is_present = [key in mapping for mapping in mappings]
            values = [mapping[key] for mapping in mappings if key in mapping]
            children = self._encode_subset(values, is_present, f"{path}/{key}", shape)
            for node, child in zip((n for n in nodes if key in n), children, strict=True):
                node[key] = child
        return nodes

    def _encode_arrays(self, arrays: Sequence[np.ndarray], path: str, shape: Shape) -> list[Any]:
        dtype = arrays[0].dtype
        if any(array.dtype != dtype for array in arrays):
            type_names = [str(array.dtype) for array in arrays]
            return self._encode_mixed(arrays, type_names, path, shape)
        if dtype.kind not in "biuf":
            raise TypeError(f"{path} has dtype {dtype}, expected booleans, integers or floats")
        dtype_name = dtype.name
        native_dtype = np.dtype(dtype_name)
        chunks = self.array_chunks.setdefault(dtype_name, [])
        column_start = self.array_lengths.get(dtype_name, 0)
        nodes = []
        start = column_start
        for array in arrays:
            chunks.append(np.asarray(array, native_dtype).ravel())
            nodes.append({"type": dtype_name, "start": start, "shape": array.shape})
            start += array.size
        self.array_lengths[dtype_name] = start
        column_shape = self._stack_shapes([array.shape for array in arrays], path, shape)
        self.columns[path] = ArrayColumn(dtype_name, column_start, column_shape)
        return nodes

    def _stack_shapes(self, array_shapes: list[Shape], path: str, shape: Shape) -> Shape:
        """Return the shape of a column of arrays. If they differ, record how to split it."""
        distinct = set(array_shapes)
        if len(distinct) == 1:
            return (*shape, *array_shapes[0])
        rank = max(map(len, distinct))
        padded = [(1,) * (rank - len(each)) + each for each in array_shapes]
        self._add_index_column(f"{path}.shapes", list(chain(*padded)), (*shape, rank))
        if len({each[1:] for each in padded}) == 1:
            return (sum(each[0] for each in padded), *padded[0][1:])
        return (sum(map(math.prod, padded)),)


def _get_category(value_type: type) -> type:
    """Return the type as which values of `value_type` are encoded."""
    if issubclass(value_type, bool | np.bool_):
        return bool
    if issubclass(value_type, int | float | np.integer | np.floating):
        return float
    if issubclass(value_type, list | tuple):
        return list
    for category in (str, dict, np.ndarray, types.NoneType):
        if issubclass(value_type, category):
            return category
    if dataclasses.is_dataclass(value_type):
        return value_type
    raise TypeError(f"values of type {value_type.__name__} cannot be stored")


class DecodeError(Exception):
    """A tree that does not match the expected type.

    Attributes:
        problem: The end of a sentence about the key, such as "is missing".
        keys: The path from the root to the offending key.
    """

    def __init__(self, problem: str, *keys: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.keys = list(keys)

    def __str__(self) -> str:
        subject = f"the key '{'/'.join(self.keys)}'" if self.keys else "the content"
        return f"{subject} {self.problem}"


def decode(tree: Any, expected: Any, flat_arrays: FlatArrays) -> Any:
    """Return `tree` as a value of the type `expected`, whose arrays are views of `flat_arrays`.

    Only the dataclasses named by `expected` and by its type hints are constructed.

    Raises:
        DecodeError: A key is missing or unknown, or a value has the wrong type.
    """
    return _create_decoder(expected)(tree, flat_arrays)


@cache
def _create_decoder(expected: Any) -> Decoder:
    origin = typing.get_origin(expected)
    arguments = typing.get_args(expected)
    if expected is np.ndarray or origin is np.ndarray:
        return _decode_array
    if expected in _SCALAR_TYPES:
        return _create_scalar_decoder(expected)
    if isinstance(expected, type) and dataclasses.is_dataclass(expected):
        return _create_record_decoder(expected)
    if origin in (types.UnionType, typing.Union):  # only `X | None` is supported
        decode_value = _create_decoder(arguments[0])
        return lambda node, arrays: None if node is None else decode_value(node, arrays)
    if origin is dict:
        decode_item = _create_decoder(arguments[1])
        return lambda node, arrays: {key: decode_item(item, arrays) for key, item in node.items()}
    if origin in (list, tuple):  # all items have the first argument's type
        decode_item = _create_decoder(arguments[0])
        return lambda node, arrays: origin([decode_item(item, arrays) for item in node])
    return lambda node, arrays: node


def _decode_array(node: Any, flat_arrays: FlatArrays) -> np.ndarray:
    start = node["start"]
    shape = node["shape"]
    return flat_arrays[node["type"]][start : start + math.prod(shape)].reshape(shape)


def _create_scalar_decoder(expected: type) -> Decoder:
    valid_types = (float, int) if expected is float else (expected,)

    def decode_scalar(node: Any, flat_arrays: FlatArrays) -> Any:
        if type(node) not in valid_types:
            raise DecodeError(f"holds {node!r:.40}, expected a value of type {expected.__name__}")
        return node

    return decode_scalar


def _create_record_decoder(record_type: type) -> Decoder:
    fields = get_stored_fields(record_type)
    type_hints = typing.get_type_hints(record_type)
    names = {key: field.name for key, field in fields.items()}
    decoders = {key: _create_decoder(type_hints[name]) for key, name in names.items()}
    required_keys = {key for key, field in fields.items() if field.default is not None}

    def decode_record(node: Any, flat_arrays: FlatArrays) -> Any:
        if not required_keys <= node.keys():
            raise DecodeError("is missing", min(required_keys - node.keys()))
        arguments = {}
        for key, child in node.items():
            if key not in names:
                raise DecodeError("is unknown", key)
            try:
                arguments[names[key]] = decoders[key](child, flat_arrays)
            except DecodeError as error:
                error.keys.insert(0, key)
                raise
        return record_type(**arguments)

    return decode_record
