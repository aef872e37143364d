"""Render the synthetic data set."""

from pathlib import Path

from PIL import Image

from lcapose.config.datasets import SyntheticConfig
from lcapose.datasets import synthetic
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import write_atomically
from lcapose.runtime.seeding import create_rng
from lcapose.structures.dataset import DataSource, LabeledImage

_SOURCE = "drawn"
_JPEG_QUALITY = 92


def run(job: Job) -> None:
    """Write the images to the directory of the source `drawn`, and their labels to `figures`."""
    config = job.get_config(SyntheticConfig)
    train = _render_images(job, "train", config.train_count, with_person=True)
    test = _render_images(job, "test", config.test_count, with_person=True)
    negatives = _render_images(job, "backgrounds", config.negative_count, with_person=False)
    job.save("figures", DataSource(synthetic.SKELETON, train=train + negatives, test=test))


def _render_images(job: Job, prefix: str, count: int, with_person: bool) -> list[LabeledImage]:
    """Write `count` images named `prefix`-INDEX.jpg. Each file name seeds its image."""
    images = []
    for index in range(count):
        file = f"{prefix}-{index:05d}.jpg"
        pixels, instances = synthetic.render_image(create_rng(job.seed, file), with_person)
        with write_atomically(Path(job.source_paths[_SOURCE]) / file) as temporary_path:
            Image.fromarray(pixels).save(temporary_path, quality=_JPEG_QUALITY)
        images.append(
            LabeledImage(_SOURCE, file, synthetic.WIDTH, synthetic.HEIGHT, instances, group_id=file)
        )
    return images
