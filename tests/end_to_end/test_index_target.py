"""The workflow's target `index`."""

import json

import pytest
from PIL import Image
from skimage import data

from lcapose import ClothingIndex
from tests.support.project import Checkout

CONFIG = {"index": {"directory": "my photos"}, "shards": 2}


@pytest.mark.slow
def test_shards_embed_the_photos_and_a_rerun_only_new_ones(tmp_path):
    def run_workflow(config):
        checkout.run("index", config=config)
        summaries = tmp_path.glob("results/work/index/*.json")
        results = ClothingIndex(tmp_path / "results/index.h5").search(where={"sleeve": "long"})
        embedded_counts = [json.loads(path.read_text())["embedded"] for path in summaries]
        return embedded_counts, sorted(result.file.name for result in results)

    def save_photo(number):
        Image.fromarray(data.astronaut()[number::2, ::2]).save(directory / f"{number}.png")

    checkout = Checkout.create(tmp_path)
    directory = tmp_path / "my photos"
    directory.mkdir()
    save_photo(0)
    save_photo(1)
    assert run_workflow(CONFIG) == ([1, 1], ["0.png", "1.png"])
    assert not checkout.count_planned_jobs_batch([(["index"], CONFIG)])[0]

    (directory / "0.png").unlink()
    save_photo(2)
    assert run_workflow(CONFIG | {"shards": 1}) == ([1], ["1.png", "2.png"])
