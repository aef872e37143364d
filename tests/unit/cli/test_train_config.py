from pathlib import Path

import pytest
import yaml

from lcapose import InputError
from lcapose.cli.train_config import resolve_label_paths, resolve_model_name, write_config

MODEL_DIRECTORY = Path("results/mice")
CONFIG_PATH = MODEL_DIRECTORY / "config.yaml"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL_DIRECTORY.mkdir(parents=True)


def create_files(*names):
    paths = list(map(Path, names))
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths


def update_config(labels_path, test_labels_path=None, engine=None, can_replace_model=False):
    """Return the configuration that `write_config` leaves, and its data set's definition."""
    config_path = write_config(
        MODEL_DIRECTORY,
        labels_path if isinstance(labels_path, list) else [labels_path],
        test_labels_path,
        engine=engine,
        shard_count=2,
        can_replace_model=can_replace_model,
    )
    config = yaml.safe_load(config_path.read_text())
    return config, config["definitions"]["mice"]


def test_roboflow_layout_has_a_test_split():
    split_paths = create_files("r/train/_annotations.coco.json", "r/valid/_annotations.coco.json")
    assert list(resolve_label_paths(Path("r"), None)) == split_paths
    assert update_config(*split_paths)[1]["test_images"] == "r/valid"


def test_cvat_layout_has_images_next_to_the_annotations():
    labels_path, _ = create_files(
        "c/annotations/person_keypoints_default.json", "c/images/default/a.png"
    )
    assert resolve_label_paths(Path("c"), None) == (labels_path, None)
    _, definition = update_config(labels_path)
    assert definition == {"annotations": str(labels_path), "images": "c/images/default"}
    create_files("c/other.json")
    with pytest.raises(InputError, match=r"other\.json, annotations/person"):
        resolve_label_paths(Path("c"), None)


@pytest.mark.parametrize(
    ("labels_path", "expected_name"),
    [
        ("a/flies.json", "flies"),
        ("Mäuse Versuch 1/labels.json", "Mause-Versuch-1"),
        ("rats/train/_annotations.coco.json", "rats"),
        ("work/мыши/labels.json", "mine"),
    ],
)
def test_default_name_is_derived_from_the_labels_path(labels_path, expected_name):
    assert resolve_model_name(Path(labels_path), None) == expected_name


@pytest.mark.parametrize("name", ["v1.2", "../up", "logs", ""])
def test_invalid_name_raises_input_error(name):
    with pytest.raises(InputError, match="--name takes letters"):
        resolve_model_name(Path("labels.json"), name)


def test_user_settings_and_comments_survive_new_arguments():
    labels_path, test_labels_path = create_files("a/labels.json", "a/test.json")
    config, definition = update_config(labels_path)
    definition |= {"test_annotations": str(test_labels_path), "images": "elsewhere"}
    text = yaml.safe_dump(config | {"seed": 3}) + "# my note"
    CONFIG_PATH.write_text(text.replace("\n", "\r\n"), "utf-8-sig")
    config, new_definition = update_config(labels_path.absolute(), engine="hog")
    assert config["engine"] == "hog"
    assert config["seed"] == 3
    assert new_definition == definition
    assert "# my note\n" in CONFIG_PATH.read_text()
    assert update_config(labels_path)[0] == config


def test_prewritten_settings_are_kept_verbatim():
    text = "network:\n    views: 16  # a quick test\n\nshards: 1"
    CONFIG_PATH.write_text(text)
    config, _ = update_config(*create_files("a/labels.json"))
    assert f"{text}\n" in CONFIG_PATH.read_text()
    assert config["shards"] == 1


@pytest.mark.parametrize("text", ["{seed: 3}", "---\nseed: 3\n...\n", "  seed: 3\n"])
def test_prewritten_settings_that_cannot_be_appended_to_are_merged(text):
    CONFIG_PATH.write_text(text)
    config, _ = update_config(*create_files("a/labels.json"))
    assert config["seed"] == 3


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("Task: openfield\nscorer: me\nbodyparts: [snout]\n", id="deeplabcut"),
        pytest.param("seed: 1\nnetwork: resnet50\n", id="same-keys-other-values"),
        pytest.param("seed: 1\ndatasets: [imagenet]\n", id="other-datasets"),
        pytest.param("seed: 1\nresults_dir: /scratch/out\n", id="other-results"),
        pytest.param("- a\n- b\n", id="no-mapping"),
    ],
)
def test_foreign_config_is_not_modified(text):
    CONFIG_PATH.write_text(text)
    with pytest.raises(InputError, match=r"config\.yaml"):
        update_config(*create_files("a/labels.json"), can_replace_model=True)
    assert CONFIG_PATH.read_text() == text


def test_other_labels_replace_a_model_only_on_request_and_drop_old_paths():
    first_path, test_labels_path, second_path, _ = create_files(
        "a/labels.json", "a/test.json", "b/labels.json", MODEL_DIRECTORY / "model.h5"
    )
    update_config(first_path, test_labels_path, can_replace_model=True)
    with pytest.raises(InputError, match="holds a model of other labels; choose another --name"):
        update_config(second_path)
    _, definition = update_config(second_path, can_replace_model=True)
    assert definition == {"annotations": str(second_path), "images": "b"}


def test_added_label_set_continues_the_model_and_keeps_its_image_directory():
    first_path, second_path = create_files("a/labels.json", "b/more.slp")
    config, definition = update_config(first_path)
    definition["images"] = "elsewhere"
    CONFIG_PATH.write_text(yaml.safe_dump(config))
    create_files(MODEL_DIRECTORY / "model.h5")
    _, definition = update_config([first_path, second_path])
    assert definition == {
        "annotations": [str(first_path), str(second_path)],
        "images": ["elsewhere", "b"],
    }
    assert update_config(first_path)[1] == {"annotations": str(first_path), "images": "elsewhere"}
