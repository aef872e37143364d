import json
import zlib
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from lcapose import InputError, artifacts
from lcapose.structures.storage import stored, transient


@dataclass
class Record:
    name: str = stored("label")
    numbers: tuple[float, ...] = stored("numbers", default=())
    arrays: dict[str, list[np.ndarray]] = stored("arrays", default_factory=dict)
    points: np.ndarray | None = stored("points", default=None)
    cached_value: int | None = transient()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "artifact.h5"


def test_attributes_record_kind_version_settings_and_seed(path):
    artifacts.write(path, "kind", [], {"seed": 7})
    with h5py.File(path) as file:
        assert dict(file.attrs) == {
            "kind": "kind",
            "format_version": 3,
            "seed": 7,
            "settings": '{"seed": 7}',
        }


ARRAYS = numpy_strategies.arrays(
    st.sampled_from(["?", "i1", "u1", "<i4", ">i4", "i8", "f2", "f4", ">f4", "f8"]),
    numpy_strategies.array_shapes(min_dims=0, min_side=0, max_side=4),
).flatmap(lambda array: st.sampled_from([array, array.T]))
RECORDS = st.builds(
    Record,
    name=st.text(),
    numbers=st.tuples(st.floats()),
    arrays=st.dictionaries(
        st.text() | st.sampled_from("ab"), st.lists(ARRAYS, max_size=3), max_size=3
    ),
    points=st.none() | ARRAYS,
    cached_value=st.none(),
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(),
    lambda children: st.lists(children) | st.dictionaries(st.sampled_from("ab/"), children),
)


@given(st.lists(RECORDS, max_size=3))
def test_records_survive_a_round_trip(tmp_path_factory, records):
    def list_array_types(records):
        return [
            (array.shape, array.dtype.name)
            for record in records
            for arrays in record.arrays.values()
            for array in arrays
        ]

    path = tmp_path_factory.mktemp("round_trip") / "artifact.h5"
    artifacts.write(path, "kind", records)
    loaded = artifacts.read(path, "kind", list[Record])
    np.testing.assert_equal(list(map(vars, loaded)), list(map(vars, records)))
    assert list_array_types(loaded) == list_array_types(records)


@given(st.lists(JSON_VALUES, max_size=4))
def test_values_of_mixed_types_survive_a_round_trip(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("round_trip") / "artifact.h5"
    artifacts.write(path, "kind", values)
    assert json.dumps(artifacts.read(path, "kind", list[Any])) == json.dumps(values)


def test_a_file_name_that_is_not_utf8_survives_a_round_trip(path):
    content = {"caf\udce9.jpg": ["caf\udce9", "尾巴"]}
    artifacts.write(path, "kind", content)
    assert artifacts.read(path, "kind", dict[str, list[str]]) == content


def test_equal_records_are_stacked_into_named_datasets(path):
    points = np.arange(24, dtype=np.float32).reshape(3, 4, 2)
    records = [
        Record(name, (1, 2.5), points=each) for name, each in zip("ab尾", points, strict=True)
    ]
    artifacts.write(path, "kind", {"records": records, "threshold": 0.5})
    with h5py.File(path) as file:
        assert file["content"].attrs["threshold"] == 0.5
        group = file["content/records"]
        np.testing.assert_array_equal(group["points"], points, strict=True)
        assert group["label"].asstr()[:].tolist() == ["a", "b", "尾"]
        assert group["numbers"][:].tolist() == [[1, 2.5]] * 3


def test_unequal_records_are_concatenated_with_index_datasets(path):
    records = [
        Record("a", (1, 2), points=np.ones((1, 2))),
        Record("b", ()),
        Record("c", (3,), points=np.zeros((2, 2))),
    ]
    artifacts.write(path, "kind", records)
    with h5py.File(path) as file:
        assert {name: dataset[:].tolist() for name, dataset in file["content"].items()} == {
            "label": [b"a", b"b", b"c"],
            "numbers": [1, 2, 3],
            "numbers.counts": [2, 0, 1],
            "points": [[1, 1], [0, 0], [0, 0]],
            "points.present": [True, False, True],
            "points.shapes": [[1, 2], [2, 2]],
        }


def test_a_dictionary_by_file_name_is_stacked_like_a_list(path):
    artifacts.write(path, "kind", {"images/a.jpg": np.zeros(2), "images/b.jpg": np.ones(2)})
    with h5py.File(path) as file:
        assert file["content/keys"].asstr()[:].tolist() == ["images/a.jpg", "images/b.jpg"]
        assert file["content/values"][:].tolist() == [[0, 0], [1, 1]]


def test_named_datasets_do_not_duplicate_the_arrays_and_survive_a_rename(path):
    weights = np.random.default_rng(0).random((100, 1000))
    artifacts.write(path, "kind", {"weights": weights})
    assert path.stat().st_size < 1.02 * weights.nbytes
    with h5py.File(path.rename(path.with_name("renamed.h5"))) as file:
        np.testing.assert_array_equal(file["content/weights"], weights)


def test_the_tree_refers_to_slices_of_the_flat_arrays(path):
    points = np.arange(6.0).reshape(2, 3).T
    artifacts.write(path, "kind", [Record("a", points=np.zeros(2)), Record("b", points=points)])
    with h5py.File(path) as file:
        node = json.loads(file["tree"][()].tobytes())[1]["points"]
        assert node == {"type": "float64", "start": 2, "shape": [3, 2]}
        np.testing.assert_array_equal(file["arrays/float64"][2:].reshape(3, 2), points)


def test_equal_content_gives_equal_bytes(path):
    content = {"records": [Record("a", points=np.ones(2))]}
    artifacts.write(path, "kind", content)
    with h5py.File(path) as file:
        names = ["/"]
        file.visit(names.append)
        assert {h5py.h5o.get_info(file[name].id).ctime for name in names} == {0}
    first_bytes = path.read_bytes()
    artifacts.write(path, "kind", content)
    assert path.read_bytes() == first_bytes


def test_a_transient_field_is_not_stored(path):
    artifacts.write(path, "kind", Record("a", cached_value=3))
    assert artifacts.read(path, "kind", Record) == Record("a")


def test_a_field_without_a_storage_key_cannot_be_written(path):
    @dataclass
    class Undeclared:
        count: int

    with pytest.raises(TypeError, match=r"Undeclared\.count has no storage key"):
        artifacts.write(path, "kind", Undeclared(1))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"label": "a", "arrays": {}}, "the key 'numbers' is missing"),
        ({"label": "a", "numbers": [], "arrays": {}, "size": 1}, "the key 'size' is unknown"),
        ({"label": 1, "numbers": [], "arrays": {}}, "the key 'label' holds 1, expected .* str"),
    ],
)
def test_a_tree_that_does_not_match_the_type_is_rejected_by_key(path, node, message):
    artifacts.write(path, "kind", node)
    with pytest.raises(InputError, match=message):
        artifacts.read(path, "kind", Record)


def test_a_failed_write_keeps_the_old_file(path):
    artifacts.write(path, "kind", [1])
    with pytest.raises(TypeError):
        artifacts.write(path, "kind", [np.array([object()])])
    with pytest.raises(TypeError):
        artifacts.write(path, "kind", [2], {"not JSON": object()})
    assert artifacts.read(path, "kind", list[int]) == [1]
    assert list(path.parent.iterdir()) == [path]


@pytest.fixture
def array_path(path):
    artifacts.write(path, "kind", np.random.default_rng(0).random(10_000))
    return path


def assert_rejected(path, message):
    with pytest.raises(InputError, match=rf"^{path}: [^\n]*{message}[^\n]*$"):
        artifacts.read(path, "kind", np.ndarray)


@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_rejected(array_path, kept_fraction):
    content = array_path.read_bytes()
    array_path.write_bytes(content[: int(kept_fraction * len(content))])
    assert_rejected(array_path, "truncated.*run the workflow again")


def test_a_flipped_bit_is_rejected(array_path):
    content = bytearray(array_path.read_bytes())
    content[len(content) // 2] ^= 1
    array_path.write_bytes(content)
    assert_rejected(array_path, "damaged")


def test_another_kind_is_rejected(path):
    artifacts.write(path, "features", [])
    assert_rejected(path, "its kind is 'features', expected 'kind'")


def test_a_newer_version_is_rejected(array_path):
    with h5py.File(array_path, "r+") as file:
        file.attrs["format_version"] = artifacts.FORMAT_VERSION + 1
    assert_rejected(array_path, "newer.*upgrade lcapose")


@pytest.mark.parametrize("name", ["tree", "arrays", "arrays/float64"])
def test_a_link_to_another_file_is_rejected(array_path, name):
    other_path = array_path.with_name("other.h5")
    other_path.write_bytes(array_path.read_bytes())
    with h5py.File(array_path, "r+") as file:
        del file[name]
        file[name] = h5py.ExternalLink(str(other_path), name)
    assert_rejected(array_path, "damaged")


def test_a_virtual_dataset_from_another_file_is_rejected(array_path):
    other_path = array_path.with_name("other.h5")
    other_path.write_bytes(array_path.read_bytes())
    with h5py.File(array_path, "r+") as file:
        values = file.pop("arrays/float64")[:]
        layout = h5py.VirtualLayout(values.shape, values.dtype)
        layout[:] = h5py.VirtualSource(other_path, "arrays/float64", values.shape)
        file.create_virtual_dataset("arrays/float64", layout).attrs["crc32"] = zlib.crc32(values)
    assert_rejected(array_path, "damaged")
