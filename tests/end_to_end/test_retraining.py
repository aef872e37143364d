"""`lcapose train` on added labels, and its comparison with the previous model."""

import json
import re
from dataclasses import replace

import pytest

from lcapose import artifacts
from lcapose.cli.model_comparison import compare_with_previous_model, format_pixel_error
from lcapose.model import load_model
from lcapose.runtime.files import compute_file_digest
from tests.support.synthetic import BEETLE_SKELETON, render_beetles, train_beetles, write_coco

RESULTS = "results/my-beetles"


def read_test_files(checkout):
    document = json.loads((checkout.path / RESULTS / "truth.json").read_text())
    return [image["file_name"] for image in document["images"]]


def test_comparison_excludes_frames_that_the_previous_model_trained_on(
    network_run_copy, monkeypatch
):
    """The snapshot is made a model that detects nothing, and that trained on one test frame."""
    monkeypatch.chdir(network_run_copy.path)
    directory = network_run_copy.path / RESULTS
    assert compare_with_previous_model(directory, threads=1) == []

    snapshot_path = directory / "work/last-training/model.h5"
    (record_path,) = snapshot_path.parent.glob("*.json")
    record = json.loads(record_path.read_text())
    all_images = json.loads((directory / "split.json").read_text())["images"]
    test_digests = [digest for digest, image in all_images.items() if image["split"] == "test"]
    assert record["images"].keys() == all_images.keys() - test_digests
    record["images"][test_digests[0]] = {"key": "renamed", "split": "train"}
    model = replace(load_model(snapshot_path).engine_model, threshold=1)
    artifacts.write(snapshot_path, "model", model)
    record_path.with_stem(compute_file_digest(snapshot_path)).write_text(json.dumps(record))

    title, previous_line, new_line, _ = compare_with_previous_model(directory, threads=1)
    frame_count = len(test_digests) - 1
    assert title == f"On the {frame_count} held-out frames that neither model trained on:"
    assert previous_line == f"  previous: not measured; found 0% of {2 * frame_count} subjects"
    assert new_line.endswith(f"found 100% of {2 * frame_count} subjects")
    assert load_model(directory / "previous-model.h5").threshold == 1
    assert compare_with_previous_model(directory, threads=1) == []


@pytest.mark.slow
def test_added_label_set_keeps_the_test_frames_and_is_compared(network_run, network_run_copy):
    path = network_run_copy.path
    write_coco(path / "more", BEETLE_SKELETON, map(render_beetles, range(30, 40)))
    output = train_beetles(path, "more").stdout

    old_files = read_test_files(network_run)
    assert read_test_files(network_run_copy)[:-2] == old_files
    metrics = network_run_copy.read_metrics("my-beetles")
    assert set(metrics["by_source"]) == {"own", "own-2"}
    assert f"On the {len(old_files) + 2} held-out frames that neither model" in output
    new_line = re.search(r"  new: +(.*)", output)[1]
    assert new_line == format_pixel_error(metrics["pixel_error"], metrics["people"])
    old_model = (network_run.path / RESULTS / "model.h5").read_bytes()
    assert (path / RESULTS / "previous-model.h5").read_bytes() == old_model
