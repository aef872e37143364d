"""`lcapose attributes`, with the shipped network."""

import json
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data
from sklearn.metrics import adjusted_rand_score

from lcapose import PoseEstimator
from lcapose.cli.attributes import _parse_group_counts
from lcapose.cli.main import main
from lcapose.datasets.published import read_clothing_images
from lcapose.io.generated_files import record_file
from tests.support.predict import read_csv


@pytest.fixture(autouse=True)
def isolate_process_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", dict(os.environ))


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def save_portrait(index, path):
    """Save a crop of the astronaut, whose suit is blue for an odd `index`."""
    pixels = data.astronaut()[:, 4 * index : 400 + 4 * index].copy()
    if index % 2:
        pixels[200:] = pixels[200:, :, ::-1]
    Image.fromarray(pixels[::2, ::2]).save(path)


def test_labels_give_a_model_a_page_and_a_held_out_accuracy():
    Path("photos").mkdir()
    rows = ["photo;suit;remark"]
    for index in range(8):
        save_portrait(index, f"photos/<b>{index}.png")
        rows.append(f"<b>{index}.png;{'=blue' if index % 2 else '<i>orange'};note {index}")
    Path("labels.csv").write_text("\n".join(rows))
    arguments = ("attributes", "photos", "--labels", "labels.csv", "-o", "mine.h5")
    for _ in range(2):  # the second run replaces the first one's files
        result = run_command(*arguments)
        assert result.exit_code == 0
        assert "'remark' is omitted" in result.stderr
    assert "suit: held-out accuracy 100.0% on 8 images" in result.stdout
    page = Path("mine.html").read_text()
    assert "&lt;i&gt;orange (4 images)" in page
    assert page.count("<img") == 8
    assert page.count("(or =blue)") == 2
    assert "<b>" not in page

    run_command("predict", "photos", "--model=mine.h5", "--subjects=1", "-o", "all.csv")
    for row, prediction in zip(read_csv("mine.csv"), read_csv("all.csv"), strict=True):
        assert list(row)[:4] == ["file", "suit", "suit_confidence", "box_x"]
        assert row == {name: prediction[name] for name in row}

    save_portrait(11, "new.png")
    result = run_command("predict", "new.png", "--model=mine.h5", "-o", "o.json", "-o", "o.csv")
    assert result.exit_code == 0
    (annotation,) = json.loads(Path("o.json").read_text())["annotations"]
    assert annotation["attributes"] == {"suit": "=blue"}
    assert annotation["attribute_scores"]["suit"] > 0.5
    assert ",'=blue," in Path("o.csv").read_text()
    assert ",suit_confidence," in Path("o.csv").read_text()

    result = run_command("predict", "new.png", "--model=mine.h5", "--no-attributes", "-o", "o.csv")
    assert result.exit_code == 0
    assert "suit" not in Path("o.csv").read_text()

    Path("mine.html").write_text("my notes")
    result = run_command(*arguments)
    assert result.exit_code == 2
    assert "mine.html" in result.stderr
    assert Path("mine.html").read_text() == "my notes"


def test_table_never_replaces_the_labels():
    for index in range(4):
        save_portrait(index, f"{index}.png")
    labels = "file,suit\n0.png,a\n1.png,b\n2.png,a\n3.png,b\n"
    Path("mine.csv").write_text(labels)
    result = run_command("attributes", ".", "--labels", "mine.csv", "-o", "mine.h5", "--force")
    assert result.exit_code == 0
    assert "no table is written" in result.stderr
    assert Path("mine.csv").read_text() == labels


def test_named_group_count_takes_precedence():
    assert _parse_group_counts(["Sleeve=2", "6"]) == {"sleeve": 2, "neckline": 6, "pattern": 6}
    assert _parse_group_counts(["pattern=7"]) == {"sleeve": 3, "neckline": 4, "pattern": 7}


def test_trained_model_is_not_replaced():
    Path("model.h5").write_bytes(b"a model that the workflow wrote")
    record_file(Path("model.h5"))
    expected = Path("model.h5").read_bytes()
    save_portrait(0, "a.png")
    result = run_command("attributes", "a.png", "-o", "model.h5")
    assert "written by another lcapose command" in result.stderr
    assert Path("model.h5").read_bytes() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "m.json"], "must end in .h5"),
        (["-o", "m.h5", "--model", "upper-body"], "learned on a network"),
        (["-o", "m.h5"], "too few images"),
        (["-o", "m.h5", "--groups", "1"], "--groups is '1', expected N or NAME=N"),
        (["-o", "m.h5", "--groups", "hat=3"], "one of sleeve, neckline, pattern"),
        (["-o", "m.h5", "--groups", "3", "--labels", "a.csv"], "cannot be used with --labels"),
    ],
)
def test_unusable_arguments_are_rejected(options, message):
    save_portrait(0, "a.png")
    result = run_command("attributes", "a.png", *options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("m.h5").exists()


@pytest.mark.slow
def test_clusters_of_real_images_agree_with_sleeve_labels(data_dir):
    images = read_clothing_images(data_dir)
    images = [image for image in images if "sleeve" in image.instances[0].attributes][::7]
    paths = [data_dir / image.file for image in images]
    result = run_command("attributes", *paths, "--groups", "neckline=2", "-o", "m.h5")
    assert result.exit_code == 0
    assert "sleeve: 3 groups, learned without labels" in result.stdout
    assert {row["neckline"] for row in read_csv("m.csv")} - {"unknown"} == {"1", "2"}
    headings = re.findall("<h2>(.*)</h2>", Path("m.html").read_text())
    assert headings == ["sleeve", "neckline", "pattern"]
    sample = images[::3]
    estimator = PoseEstimator.load("m.h5", max_people=1)
    predictions = estimator.predict_many(data_dir / image.file for image in sample)
    groups = [person.attributes["sleeve"] for (person,) in predictions]
    labels = [image.instances[0].attributes["sleeve"] for image in sample]
    assert adjusted_rand_score(labels, groups) > 0.4
