"""`lcapose index`, `lcapose search` and their Python API, with the shipped model."""

import os
import resource
import shutil
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from lcapose import ClothingIndex, InputError, PoseEstimator, artifacts, update_index
from lcapose.io.generated_files import record_file
from lcapose.model import load_model
from lcapose.retrieval import embedder, index_file, indexing, search
from lcapose.retrieval.index_file import IndexFile
from lcapose.runtime.directory_lock import lock_directory
from tests.support.predict import read_csv, run_command
from tests.support.workflow import count_jobs

ORANGE = "photos/orange.png"
BLUE = "photos/=<b>blue.png"


def save_portrait(path, *, is_blue=False, shift=0):
    """Save the astronaut's upper body, in an orange or a blue suit."""
    pixels = data.astronaut()[:400, shift : 400 + shift].copy()
    if is_blue:
        pixels[190:] = pixels[190:, :, ::-1]
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels[::2, ::2]).save(path)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """A directory with three photos, of which one shows nobody, their index, and a query photo."""
    directory = tmp_path_factory.mktemp("collection")
    save_portrait(directory / ORANGE)
    save_portrait(directory / BLUE, is_blue=True)
    save_portrait(directory / "query.png", is_blue=True, shift=20)
    Image.new("RGB", (64, 64)).save(directory / "photos/empty.png")
    with pytest.MonkeyPatch.context() as patch:
        create_embedder = cache(embedder.PersonEmbedder)  # loading a model takes most of the time
        patch.setattr(indexing, "PersonEmbedder", create_embedder)
        patch.setattr(search, "PersonEmbedder", create_embedder)
        update_index(directory / "photos", directory / "index.h5")
        hidden_directory = directory.rename(tmp_path_factory.mktemp("moved") / "collection")
        yield hidden_directory


@pytest.fixture(autouse=True)
def enter_collection_copy(collection, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(collection, tmp_path / "copy"))


def list_indexed_names(path="index.h5"):
    with closing(IndexFile(Path(path))) as index:
        return sorted(Path(entry.path).name for entry, _ in index.iterate_photos())


def find_names(path="index.h5"):
    """Return the file name of every person that a search can return."""
    index = ClothingIndex(path)
    results = index.search(where={"sleeve": [*index.attribute_values["sleeve"], "unknown"]})
    return sorted(result.file.name for result in results)


def test_command_ranks_the_same_suit_first_in_a_table_and_a_page():
    run_command("search", "index.h5", "--like=query.png", "-o", "a.csv", "-o", "a.html")
    rows = read_csv("a.csv")
    assert [(row["rank"], row["file"]) for row in rows] == [("1", BLUE), ("2", ORANGE)]
    assert 1 > float(rows[0]["similarity"]) > float(rows[1]["similarity"])
    assert 0 < float(rows[0]["score"]) <= 1
    page = Path("a.html").read_text()
    assert page.count("<img") == 3
    assert "=&lt;b&gt;blue.png" in page

    os.chdir("photos")
    result = run_command("search", "../index.h5", "--like=../query.png", "--region=torso")
    assert result.stdout.splitlines()[1].startswith("1,'=<b>blue.png,")


def test_indexed_query_finds_itself_with_the_person_that_predict_gives():
    (result,) = ClothingIndex("index.h5").search(np.array(Image.open(ORANGE)), count=1)
    (expected,) = PoseEstimator.load().predict(ORANGE)
    assert result.file == Path(ORANGE).absolute()
    assert result.similarity == pytest.approx(1)
    assert result.person.attributes == expected.attributes
    np.testing.assert_allclose(result.person.box, expected.box, atol=1e-3)
    np.testing.assert_allclose(result.person.joints, expected.joints, atol=1e-3)


def test_embeddings_change_only_with_their_version():
    """If this fails, increase `EMBEDDING_VERSION` so that users' indices are rebuilt."""
    query = ClothingIndex("index.h5").embed_query(ORANGE)
    samples = np.concatenate([query.row[name][:8] for name in ("sleeves", "neckline", "torso")])
    expected = [-7, 10, 8, 0, 6, 1, 2, 3, -9, 7, 3, 20, 0, 3, 8, 8, -3, 1, -2, 3, 13, 1, -13, 3]
    assert query.schema.embedding_version == 2
    np.testing.assert_allclose(samples, expected, atol=2)  # processors round differently


def test_filter_alone_ranks_by_confidence():
    index = ClothingIndex("index.h5")
    results = index.search(where={"Sleeve": "LONG"})
    confidences = [result.person.attribute_confidence["sleeve"] for result in results]
    assert confidences[0] > confidences[1]
    assert results[0].similarity is None
    assert index.search(where={"sleeve": "long", "category": "tank-top"}) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "expected --like, --where or both"),
        (["--like=photos/empty.png"], "empty.png: no person found"),
        (["--like=query.png", "--region=legs"], "'legs' is not visible"),
        (["--like=query.png", "--region=sleeve"], "did you mean 'sleeves'"),
        (["--where=sleeve=long", "--region=torso"], "needs a query photo"),
        (["--where=sleeve"], "must be NAME=VALUE"),
        (["--where=sleeve=long,short"], "--where is repeatable"),
        (["--where=sleve=long"], "did you mean 'sleeve'"),
        (["--where=sleeve=lnog"], "expected one of long, short, sleeveless, unknown"),
        (["--where=sleeve=long", "-o", "index.h5"], "must end in .csv or .html"),
        (["--where=sleeve=long", "-o", "notes.csv"], "not written by lcapose"),
    ],
)
def test_invalid_search_is_explained_and_writes_nothing(options, message):
    Path("notes.csv").write_text("my notes")
    assert message in run_command("search", "index.h5", "-o", "a.csv", *options, status=2).stderr
    assert not Path("a.csv").exists()


def test_missing_damaged_and_foreign_indices_are_rejected_and_kept():
    content = Path("index.h5").read_bytes()
    Path("flipped.h5").write_bytes(content[:-999] + bytes([content[-999] ^ 1]) + content[-998:])
    Path("truncated.h5").write_bytes(content[:3000])
    artifacts.write(Path("model.h5"), "model", [1])
    record_file(Path("model.h5"))
    messages = {
        "missing.h5": "no such index",
        "flipped.h5": "damaged",
        "truncated.h5": "truncated, or not an index",
        "model.h5": "its kind is 'model'",
    }
    for name, message in messages.items():
        result = run_command("search", name, "--where=sleeve=long", status=2)
        assert message in result.stderr
        assert "`lcapose index PHOTOS --output NEW.h5`" in result.stderr
    for path in map(Path, list(messages)[1:]):
        expected = path.read_bytes()
        assert "damaged index" in run_command("index", "photos", "-o", path, status=2).stderr
        assert path.read_bytes() == expected
    run_command("index", "photos/empty.png", "-o", "flipped.h5", "--force")
    assert find_names("flipped.h5") == []


def test_update_embeds_only_new_content():
    Path(BLUE).rename("photos/renamed.png")
    shutil.copy(ORANGE, "photos/duplicate.png")
    status = os.stat(ORANGE)
    Image.new("RGB", (64, 64), "red").save(ORANGE)
    os.utime(ORANGE, ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("photos/empty.png").unlink()
    Path("photos/broken.jpg").write_text("no image")
    with pytest.raises(InputError, match="changed, moved or deleted: 2"):
        find_names()

    result = run_command("index", "photos", "-o", "index.h5", status=1)
    assert "photos: 3, people: 2; newly embedded: 1, removed: 1, skipped: 1" in result.stderr
    assert find_names() == ["duplicate.png", "renamed.png"]
    inode = os.stat("index.h5").st_ino
    assert update_index("photos", "index.h5").embedded_count == 0
    assert os.stat("index.h5").st_ino == inode


def test_search_omits_a_deleted_photo(caplog):
    Path(BLUE).unlink()
    assert find_names() == ["orange.png"]
    assert "changed, moved or deleted: 1" in caplog.text


def test_index_can_be_moved_without_its_photos():
    update_index("photos", "index.h5")
    Path("elsewhere").mkdir()
    Path("index.h5").rename("elsewhere/index.h5")
    assert len(find_names("elsewhere/index.h5")) == 2
    assert update_index(ORANGE, "elsewhere/index.h5").photo_count == 3


def test_other_directories_stay_until_they_are_pruned():
    Path("more").mkdir()
    Image.new("RGB", (64, 64), "red").save("more/red.png")
    Path("photos").rename("unmounted")
    with pytest.raises(InputError, match="photos: no such file or directory"):
        update_index(["more", "photos"], "index.h5")
    assert update_index("more", "index.h5").photo_count == 4
    assert update_index("unmounted", "index.h5").embedded_count == 0
    assert len(list_indexed_names()) == 4
    update_index("more", "index.h5", prune=True)
    assert list_indexed_names() == ["red.png"]


def test_changed_model_is_never_mixed_with_stored_rows():
    model = load_model("people").engine_model
    artifacts.write(Path("mine.h5"), "model", replace(model, attributes=None))
    assert update_index(ORANGE, "index.h5", model="mine.h5").embedded_count == 3
    assert update_index("photos", "index.h5").embedded_count == 0
    index = ClothingIndex("index.h5")
    assert index.attribute_values == {}
    assert index.search("query.png")[0].file == Path(BLUE).absolute()

    artifacts.write(Path("mine.h5"), "model", model)
    search.PersonEmbedder.cache_clear()
    with pytest.raises(InputError, match="has changed since this index was made"):
        ClothingIndex("index.h5").search("query.png")


def add_blank_photos(count):
    for number in range(1, count + 1):
        Image.new("L", (32, 32), number).save(f"photos/blank-{number}.png")


def test_killed_run_leaves_the_index_intact_and_is_resumed(monkeypatch):
    def raise_after_two(results, total):
        yield from [next(results) for _ in range(total - 1)]
        raise KeyboardInterrupt

    monkeypatch.setattr(indexing, "_MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(indexing, "_MAX_CHECKPOINT_SECONDS", 0)
    expected = Path("index.h5").read_bytes()
    add_blank_photos(3)
    with pytest.raises(KeyboardInterrupt):
        update_index("photos", "index.h5", track_progress=raise_after_two)
    assert Path("index.h5").read_bytes() == expected
    damaged_checkpoint, _ = Path(".lcapose/index.h5").iterdir()
    damaged_checkpoint.write_bytes(b"lost in a power cut")
    assert update_index("photos", "index.h5").embedded_count == 2
    assert len(list_indexed_names()) == 6
    assert list(Path(".lcapose/index.h5").iterdir()) == []


def test_failed_write_leaves_the_index_intact():
    expected = Path("index.h5").read_bytes()
    shutil.copy(ORANGE, "photos/duplicate.png")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(expected) - 1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            update_index("photos", "index.h5")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("index.h5").read_bytes() == expected
    assert not list(Path().glob(".partial*"))


def test_concurrent_update_is_refused():
    directory = Path(".lcapose/index.h5")
    with lock_directory(directory, "update", ""):
        (lock_path,) = directory.iterdir()
    lock_path.with_name(lock_path.name.replace(f"-{os.getpid()}.", f"-{os.getppid()}.")).touch()
    assert "another update" in run_command("index", "photos", "-o", "index.h5", status=2).stderr


def test_copy_in_small_blocks_has_the_same_rows(monkeypatch):
    monkeypatch.setattr(index_file, "_COPY_ROW_COUNT", 1)
    index_file.copy_index(Path("index.h5"), Path("results/copy.h5"))
    with closing(IndexFile(Path("index.h5"))) as source:
        expected = source.people[()].tobytes()
    with closing(IndexFile(Path("results/copy.h5"))) as copy:
        assert copy.people[()].tobytes() == expected
    assert len(find_names("results/copy.h5")) == 2


def test_workflow_plans_a_job_for_each_shard():
    config = {"index": {"directory": "photos"}, "shards": 3}
    job_counts = count_jobs(Path.cwd(), config, ["index"])
    assert job_counts == {"fetch_backbone": 1, "embed_photos": 3, "merge_index": 1}
