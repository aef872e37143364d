"""A person as a row of a structured array, as an index stores it."""

from collections.abc import Mapping

import numpy as np

from lcapose.retrieval.index_file import IndexSchema
from lcapose.structures.instance import UNKNOWN_ATTRIBUTE, Person

EMBEDDING_SCALE = 127  # a stored int8 divided by this is an embedding's component


def create_row_type(schema: IndexSchema, embedding_sizes: Mapping[str, int]) -> np.dtype:
    """Return the type of a row, which has a field for each region in `embedding_sizes`."""
    joint_count = len(schema.joint_names)
    fields = [
        ("box", "f4", (4,)),
        ("score", "f4", ()),
        ("joints", "f4", (joint_count, 2)),
        ("confidence", "f4", (joint_count,)),
        ("outside", "?", (joint_count,)),
    ]
    if attribute_count := len(schema.attribute_values):  # HDF5 has no empty fields
        fields.append(("attributes", "i2", (attribute_count,)))
        fields.append(("attribute_confidence", "f4", (attribute_count,)))
    return np.dtype(fields + [(name, "i1", (size,)) for name, size in embedding_sizes.items()])


def list_attribute_values(schema: IndexSchema, name: str) -> list[str]:
    """Return the value of each code of the attribute `name`. The last is "unknown"."""
    return [*schema.attribute_values[name], UNKNOWN_ATTRIBUTE]


def encode_person(
    row: np.void, schema: IndexSchema, person: Person, embeddings: Mapping[str, np.ndarray]
) -> None:
    """Fill a zeroed `row`. A region without an embedding stays zero."""
    for name in ("box", "score", "joints", "confidence", "outside"):
        row[name] = getattr(person, name)
    for column, name in enumerate(schema.attribute_values):
        row["attributes"][column] = list_attribute_values(schema, name).index(
            person.attributes[name]
        )
        row["attribute_confidence"][column] = person.attribute_confidence[name]
    for name, embedding in embeddings.items():
        row[name] = np.rint(embedding * EMBEDDING_SCALE)


def decode_person(row: np.void, schema: IndexSchema) -> Person:
    """Return the person in `row`."""
    names = list(enumerate(schema.attribute_values))
    return Person(
        joints=row["joints"].astype(float),
        confidence=row["confidence"].astype(float),
        outside=row["outside"].copy(),
        score=float(row["score"]),
        attributes={
            name: list_attribute_values(schema, name)[row["attributes"][column]]
            for column, name in names
        },
        attribute_confidence={
            name: float(row["attribute_confidence"][column]) for column, name in names
        },
        box=row["box"].astype(float),
    )
