"""Measure search by clothing: its precision, and its time and memory on synthetic indices.

    python benchmarks/retrieval.py precision scale

`precision` needs the Clothing Attributes data in $LCAPOSE_DATA, as config/people.yaml downloads it.
"""

import argparse
import math
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from common import get_directory
from PIL import Image
from skimage import data
from timing import time_call, time_command

from lcapose import ClothingIndex, InputError, update_index
from lcapose.datasets import published
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.backbone import BLOCK_COUNT, load_backbone
from lcapose.engines.network.transforms import Window
from lcapose.io.images import read_image
from lcapose.retrieval.embedder import PersonEmbedder
from lcapose.retrieval.embedding import EMBEDDED_REGIONS
from lcapose.retrieval.file_identity import identify_file
from lcapose.retrieval.index_file import IndexFile, PhotoEntry, write_index
from lcapose.retrieval.ranking import compute_similarities, list_visible_regions
from lcapose.retrieval.rows import decode_person
from lcapose.retrieval.search import Query
from lcapose.runtime.parallel import count_usable_cores, parallel_map
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.prominence import select_main_person

ATTRIBUTES = ("pattern", "color", "sleeve", "category")
RESULT_COUNT = 10
SEARCH_COUNT = 150  # people, among whom RESULT_COUNT photos have each label
BASELINE_TOKEN_COUNT = 256  # that of DINOv2's standard 224x224 input
PEOPLE_PER_SYNTHETIC_PHOTO = 2


def get_path(image: LabeledImage) -> Path:
    """Return the absolute path of an image of a published data set."""
    return (get_directory() / image.file).resolve()


def embed_whole_images(images: list[LabeledImage], cache_path: Path) -> np.ndarray:
    """Return the baseline's embeddings: DINOv2's last class token, with unit norm."""
    if not cache_path.exists():
        backbone = load_backbone((BLOCK_COUNT,))
        tokens = []
        for image in images:
            window = Window.cover_image(image.width, image.height, BASELINE_TOKEN_COUNT)
            pixels = window.extract_pixels(ImagePyramid(read_image(get_path(image))))
            tokens.append(backbone.compute_class_token(pixels))
        np.save(cache_path, tokens)
    embeddings = np.load(cache_path)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def read_main_boxes(index_path: Path) -> dict[Path, np.ndarray | None]:
    """Return the box of each indexed photo's main person, whom the photo's labels describe."""
    boxes = {}
    with closing(IndexFile(index_path)) as index:
        for entry, _ in index.iterate_photos():
            rows = index.people[entry.first_row : entry.first_row + entry.person_count]
            people = [decode_person(row, index.schema) for row in rows]
            if (main_index := select_main_person(people)) is not None:
                boxes[Path(entry.path)] = people[main_index].box
    return boxes


def compute_precisions(
    similarities: np.ndarray, queries: list[LabeledImage], gallery: list[LabeledImage]
) -> np.ndarray:
    """Return the precision of each query for each attribute, of shape (len(queries), 4).

    `similarities` has the shape (len(queries), len(gallery)), and is NaN for a photo that is not
    returned. Gallery photos without a label are skipped; a query without one gets NaN.
    """
    precisions = np.full((len(queries), len(ATTRIBUTES)), np.nan)
    for column, name in enumerate(ATTRIBUTES):
        labels = np.array([image.instances[0].attributes.get(name, "") for image in gallery])
        for row, query in enumerate(queries):
            if label := query.instances[0].attributes.get(name):
                candidates = np.flatnonzero((labels != "") & ~np.isnan(similarities[row]))
                best = candidates[np.argsort(-similarities[row, candidates])[:RESULT_COUNT]]
                precisions[row, column] = (labels[best] == label).sum() / RESULT_COUNT
    return precisions


def print_comparison(title: str, precisions: np.ndarray, baseline: np.ndarray) -> None:
    """Print both methods' precisions, and their ratio of errors with a paired 95% interval."""

    def compute_error(values: np.ndarray) -> np.ndarray:
        return 1 - np.nanmean(values, axis=-2).mean(axis=-1)

    print(f"{title}; labeled queries: {(~np.isnan(baseline)).sum(0)} for {ATTRIBUTES}")
    for name, values in (("lcapose", precisions), ("whole image", baseline)):
        means = (100 * np.nanmean(values, axis=0)).round(1)
        print(f"  {name}: precision at 10 {means}, mean error {compute_error(values):.1%}")
    samples = np.random.default_rng(0).integers(len(baseline), size=(2000, len(baseline)))
    ratios = compute_error(precisions[samples]) / compute_error(baseline[samples])
    ratio = compute_error(precisions) / compute_error(baseline)
    print(
        f"  ratio of errors {ratio:.3f} {np.percentile(ratios, [2.5, 97.5]).round(3)}", flush=True
    )


def measure_precision(directory: Path, size: int | None) -> None:
    """Search the training photos, and then the other test photos, for each test photo."""
    gallery, test_images = (
        published.read_clothing_images(get_directory(), remainders, True)[:size]
        for remainders in (published.CLOTHING_TRAIN_REMAINDERS, published.CLOTHING_TEST_REMAINDERS)
    )
    columns = {get_path(image): column for column, image in enumerate(gallery)}
    print(update_index(columns, directory / "gallery.h5", prune=True))
    index = ClothingIndex(directory / "gallery.h5")

    def embed_query(image: LabeledImage) -> Query | None:
        with suppress(InputError):
            return index.embed_query(get_path(image))
        return None  # nobody was found, so the precision is 0

    embedded = parallel_map(embed_query, test_images, count_usable_cores())
    queries = {row: query for row, query in enumerate(embedded) if query}
    similarities = np.full((len(test_images), len(gallery)), np.nan)
    main_similarities = similarities.copy()
    main_boxes = read_main_boxes(directory / "gallery.h5")
    for row, query in queries.items():
        for result in reversed(index.search(query, count=SEARCH_COUNT)):
            similarities[row, columns[result.file]] = result.similarity  # the photo's best
            if np.array_equal(result.person.box, main_boxes[result.file]):
                main_similarities[row, columns[result.file]] = result.similarity
    print(f"queries without a person: {len(test_images) - len(queries)} of {len(test_images)}")

    test_embeddings = embed_whole_images(test_images, directory / f"test-{size}.npy")
    gallery_embeddings = embed_whole_images(gallery, directory / f"gallery-{size}.npy")
    baseline = compute_precisions(test_embeddings @ gallery_embeddings.T, test_images, gallery)
    for title, values in (("everyone", similarities), ("main people", main_similarities)):
        precisions = compute_precisions(values, test_images, gallery)
        print_comparison(f"test against {title} in the training photos", precisions, baseline)

    rows = np.array([query.row for query in queries.values()])
    similarities = np.full((len(test_images), len(test_images)), np.nan)
    for row, query in queries.items():
        regions = list_visible_regions(query.row)
        similarities[row, list(queries)] = compute_similarities(rows, query.row, regions)
    baseline_similarities = test_embeddings @ test_embeddings.T
    np.fill_diagonal(similarities, np.nan)
    np.fill_diagonal(baseline_similarities, np.nan)
    print_comparison(
        "test against main people in the other test photos",
        compute_precisions(similarities, test_images, test_images),
        compute_precisions(baseline_similarities, test_images, test_images),
    )


def write_synthetic_index(directory: Path, person_count: int) -> None:
    """Write `index.h5` with random embeddings, and a placeholder in `photos` for each photo."""
    embedder = PersonEmbedder("people")
    rng = np.random.default_rng(0)
    rows = np.zeros(person_count, embedder.row_type)
    for region in EMBEDDED_REGIONS:
        rows[region] = rng.integers(-18, 19, rows[region].shape, np.int8)
    (directory / "photos").mkdir(parents=True)
    photos = []
    for first_row in range(0, person_count, PEOPLE_PER_SYNTHETIC_PHOTO):
        path = directory / f"photos/{first_row}.jpg"
        path.write_text(str(first_row))
        identity = identify_file(str(path))
        row_count = min(PEOPLE_PER_SYNTHETIC_PHOTO, person_count - first_row)
        photos.append((PhotoEntry(str(path), identity, first_row, row_count), rows))
    write_index(directory / "index.h5", embedder.schema, "people", embedder.row_type, photos)


def measure_scale(directory: Path, size: int | None) -> None:
    """Time searches and updates of two synthetic indices, one ten times the size of the other."""
    max_person_count = size or 100_000
    for person_count in (math.ceil(max_person_count / 10), max_person_count):
        with tempfile.TemporaryDirectory(dir=directory) as name:
            root = Path(name).resolve()
            index_path = root / "index.h5"
            query_path = root / "photos/query.png"
            write_synthetic_index(root, person_count)
            Image.fromarray(data.astronaut()).save(query_path)
            print(f"{person_count} people, {index_path.stat().st_size / 1e6:.1f} MB")
            print(f"  open: {time_call(ClothingIndex, index_path):.3f} s")
            index = ClothingIndex(index_path)
            query = index.embed_query(query_path)
            seconds = np.median([time_call(index.search, query) for _ in range(5)])
            print(f"  search with an embedded query: {seconds:.3f} s")
            print("  lcapose search:", time_command("search", index_path, "--like", query_path))
            usage = time_command("index", root / "photos", "--output", index_path)
            print("  lcapose index, with one new photo:", usage, flush=True)


BENCHMARKS = {"precision": measure_precision, "scale": measure_scale}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--size", type=int, help="the number of photos per split, or of people")
    parser.add_argument("--cache", type=Path, help="a directory that keeps embeddings between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        directory = arguments.cache or Path(scratch_directory)
        directory.mkdir(parents=True, exist_ok=True)
        for name in arguments.benchmarks:
            BENCHMARKS[name](directory, arguments.size)


if __name__ == "__main__":
    main()
