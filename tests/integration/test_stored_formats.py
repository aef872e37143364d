"""The stored keys, and the files of every released format."""

import dataclasses
import importlib
import json
import shutil
import zlib

import h5py
import numpy as np
import pytest

from lcapose import InputError, PoseEstimator, artifacts
from lcapose.datasets import synthetic
from lcapose.evaluation.results import Baselines, Predictions
from lcapose.model import SHIPPED_MODEL_DIRECTORY, Model, load_model
from lcapose.runtime.fingerprint import PACKAGE_DIRECTORY
from lcapose.structures.dataset import Dataset, EvaluationSet, TrainingSet
from lcapose.structures.skeleton import DEFAULT_SIGMA, Skeleton
from lcapose.structures.storage import get_stored_fields
from tests.support.project import FIXTURES

HOG_MODEL_V1 = FIXTURES / "model-v1.h5"
NETWORK_MODEL_V2 = FIXTURES / "network-v2.h5"
RESULT_TYPES = {
    "dataset": Dataset,
    "training": TrainingSet,
    "truth": EvaluationSet,
    "predictions": Predictions,
    "baselines": Baselines,
}


def collect_stored_keys():
    """Return the keys of every stored class, by its qualified name. `?` marks an optional key."""
    keys_by_class = {}
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        if "= stored(" not in path.read_text():
            continue
        module_name = ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts)
        module = importlib.import_module(f"lcapose.{module_name}")
        for name, value in vars(module).items():
            if not dataclasses.is_dataclass(value) or value.__module__ != module.__name__:
                continue
            if any(field.metadata for field in dataclasses.fields(value)):
                fields = get_stored_fields(value)
                keys = [f"{key}?" if fields[key].default is None else key for key in sorted(fields)]
                keys_by_class[f"{module_name}.{name}"] = " ".join(keys)
    return keys_by_class


def test_the_stored_keys_equal_their_snapshot():
    """See "Changing a stored class" in docs/artifacts.md before updating the snapshot."""
    assert collect_stored_keys() == json.loads((FIXTURES / "stored-keys.json").read_text())


def read_tree(path):
    """Return an artifact's tree, with each array as a tuple of its dtype, shape and bytes."""
    with h5py.File(path) as file:
        flat_arrays = {name: dataset[:] for name, dataset in file["arrays"].items()}
        text = file["tree"][:].tobytes()

    def resolve_array(node):
        if node.keys() != {"type", "start", "shape"}:
            return node
        values = flat_arrays[node["type"]][node["start"] :][: int(np.prod(node["shape"]))]
        return node["type"], node["shape"], values.tobytes()

    return json.loads(text, object_hook=resolve_array)


def contains_tree(new, old):
    """Return whether every value of the tree `old` is in `new`, which may omit a None."""
    if isinstance(old, dict):
        return all(contains_tree(new.get(key), value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains_tree, new, old))
    return new == old


def copy_with_edited_tree(source, directory, edit):
    """Copy an artifact to `directory`, apply `edit` to its tree, and update the checksum."""
    path = directory / source.name
    shutil.copyfile(source, path)
    with h5py.File(path, "r+") as file:
        tree = json.loads(file.pop("tree")[:].tobytes())
        edit(tree)
        text = np.frombuffer(json.dumps(tree).encode(), np.uint8)
        file.create_dataset("tree", data=text).attrs["crc32"] = zlib.crc32(text)
    return path


def test_a_version_1_model_predicts_what_it_did():
    expected = json.loads(HOG_MODEL_V1.with_suffix(".json").read_text())
    estimator = PoseEstimator.load(HOG_MODEL_V1, threshold=-9, max_people=1)
    (person,) = estimator.predict(HOG_MODEL_V1.with_suffix(".jpg"))
    assert estimator.model.engine == "hog"
    assert estimator.model.methods == ["adjusted", "mixture", "lca-paper", "lca", "final"]
    np.testing.assert_allclose(person.joints, expected["joints"], atol=1)
    assert person.attributes == expected["attributes"]
    assert estimator.skeleton == synthetic.SKELETON


def test_the_shipped_models_take_under_18_mb():
    assert 0 < sum(path.stat().st_size for path in SHIPPED_MODEL_DIRECTORY.glob("*.h5")) < 18e6


@pytest.mark.parametrize(
    "old_path",
    [HOG_MODEL_V1, NETWORK_MODEL_V2, SHIPPED_MODEL_DIRECTORY / "upper-body.h5"],
    ids=lambda path: path.name,
)
def test_migrating_a_model_loses_nothing(tmp_path, old_path):
    new_path = tmp_path / "model.h5"
    artifacts.write(new_path, "model", load_model(old_path).engine_model)
    old_tree = read_tree(old_path)
    if "network" in old_tree:  # format 2 also stored the other engine's defaults
        assert [old_tree.pop(key) for key in ("candidates", "clothing", "group_names")] == [
            40,
            {},
            {},
        ]
    assert contains_tree(read_tree(new_path), old_tree)
    assert load_model(new_path).methods == load_model(old_path).methods


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", RESULT_TYPES)
def test_migrating_results_loses_nothing(tmp_path, version, kind):
    old_path = FIXTURES / f"results-v{version}/{kind}.h5"
    new_path = tmp_path / "new.h5"
    artifacts.write(new_path, kind, artifacts.read(old_path, kind, RESULT_TYPES[kind]))
    assert contains_tree(read_tree(new_path), read_tree(old_path))


@pytest.mark.parametrize("version", [1, 2])
def test_old_results_have_their_content(version):
    results = {
        kind: artifacts.read(FIXTURES / f"results-v{version}/{kind}.h5", kind, result_type)
        for kind, result_type in RESULT_TYPES.items()
    }
    assert len(results["dataset"].train) == 20
    assert len(results["dataset"].test) == 6
    assert results["training"].instance_count == 20
    assert results["training"].skeleton == synthetic.SKELETON
    assert results["training"].skeleton.category == "person"
    assert len(results["truth"].negative_images) == 8
    assert results["baselines"]["drawn/test-00000.jpg"][0].oracle_errors.shape == (10,)


def test_version_1_predictions_get_the_people_above_their_threshold():
    predictions = artifacts.read(FIXTURES / "results-v1/predictions.h5", "predictions", Predictions)
    final = [by_method["final"] for by_method in predictions.values() if "final" in by_method]
    scores = [person.score for each in final for person in each.people]
    thresholded_scores = [person.score for each in final for person in each.thresholded_people]
    assert {each.threshold for each in final} == {1.24}
    assert 0 < len(thresholded_scores) < len(scores)
    assert thresholded_scores == [score for score in scores if score >= 1.24]


def read_old_skeleton(directory, version, joint_names, edges, **keys):
    """Write a skeleton with a stick per edge as format `version` stored it, and read it."""
    root = edges[0][0]
    sticks = [
        {"name": end, "start": start, "end": end, "group": end, "width": 1.0}
        | {"parent": edges[0][1] if start == root else start}
        for start, end in edges
    ]
    sticks[0]["parent"] = None
    node = {
        "joints": list(joint_names),
        "bones": [{"start": start, "end": end, "parts": 2} for start, end in edges],
        "sticks": sticks,
        "limbs": [],
        "derived": {},
        "mirror": [],
        "sides": "own",
        "pck_radius": 0.1,
        "sigmas": [],
    }
    path = directory / "skeleton.h5"
    artifacts.write(path, "skeleton", node | keys)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = version
    return artifacts.read(path, "skeleton", Skeleton)


def test_a_version_1_limb_keeps_the_mirror_limb_that_it_was_trained_with(tmp_path):
    edges = ["ab", "bc", "cd", "be", "ef", "ag", "gh"]
    limbs = [{"upper": upper, "lower": lower, "kind": "arm"} for upper, lower in ("cd", "ef", "gh")]
    skeleton = read_old_skeleton(tmp_path, 1, "abcdefgh", edges, limbs=limbs)
    assert skeleton.mirror_limb_indices == [1, 0, 0]


@pytest.mark.parametrize(
    ("stored_sigmas", "expected_sigmas"),
    [([0.026, 0.035, 0.079], (DEFAULT_SIGMA,) * 3), ([0.026, 0.035, 0.2], (0.026, 0.035, 0.2))],
    ids=["human defaults", "set by the user"],
)
def test_an_old_animal_skeleton_is_not_a_person(tmp_path, stored_sigmas, expected_sigmas):
    joint_names = ["nose", "left_ear", "tail"]
    edges = [("nose", "left_ear"), ("nose", "tail")]
    skeleton = read_old_skeleton(
        tmp_path, 2, joint_names, edges, sigmas=stored_sigmas, symmetric=True
    )
    assert skeleton.category == "subject"
    assert skeleton.sigmas == expected_sigmas


def test_a_missing_key_is_an_error_although_its_field_has_a_default(tmp_path):
    path = copy_with_edited_tree(NETWORK_MODEL_V2, tmp_path, lambda m: m["network"].pop("sure"))
    with pytest.raises(InputError, match="the key 'network/sure' is missing"):
        load_model(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m["mixture"].update(reach=50),
        lambda m: m["mixture"].update(cell=0),
        lambda m: m["mixture"].update(cell=4.5),
        lambda m: m["mixture"]["filters"]["shape"].reverse(),
        lambda m: m["mixture"]["child_types"].update(start=m["mixture"]["anchors"]["start"]),
        lambda m: m["mixture"].update(moments=m["mixture"]["bias"]),
        lambda m: m["mixture"]["skeleton"]["bones"].pop(),
        lambda m: m["clothing"]["lca"]["weights"].update(shape=[5]),
        lambda m: m["clothing"]["lca"]["design"].update(descriptors=["os.system"]),
        lambda m: m["group_names"]["lca"]["sleeve"].pop(),
        lambda m: m["refinement"]["weights"]["shape"].reverse(),
        lambda m: m.update(candidates=10**9),
    ],
)
def test_invalid_shapes_and_indices_are_rejected_in_one_line(tmp_path, edit):
    path = copy_with_edited_tree(HOG_MODEL_V1, tmp_path, edit)
    with pytest.raises(InputError, match=rf"^{path}: [^\n]+$"):
        load_model(path)


def test_an_unknown_engine_is_rejected(tmp_path):
    path = copy_with_edited_tree(NETWORK_MODEL_V2, tmp_path, lambda m: m.update(engine="other"))
    with pytest.raises(InputError, match=r"'other'.*upgrade"):
        load_model(path)


def test_a_model_stores_its_engine_and_only_the_components_that_it_has(tmp_path):
    full_model = load_model(HOG_MODEL_V1).engine_model
    minimal_model = dataclasses.replace(
        full_model, clothing={}, group_names={}, adjustment=None, refinement=None
    )
    path = tmp_path / "model.h5"
    artifacts.write(path, "model", minimal_model)
    tree = read_tree(path)
    assert tree["engine"] == "hog"
    assert not {"adjustment", "refinement"} & tree.keys()
    model = artifacts.read(path, "model", Model)
    assert model.methods == ["adjusted", "mixture"]
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["content/mixture/filters"], model.mixture.filters)
