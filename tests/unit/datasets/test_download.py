"""Downloads from a loopback server that the tests start."""

import io
import os
import random
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lcapose import InputError
from lcapose.datasets.download import ensure_datasets
from lcapose.datasets.fashionista import read_fashionista
from lcapose.datasets.registry import PUBLISHED_DATASETS, PublishedDataset
from lcapose.pipeline.stages import download_weights
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.files import compute_file_digest

FILES = {"top/set/1.jpg": b"one" * 999, "top/set/2.jpg": b"two", "top/set/run.sh": b"unused"}
SHARED_FILES = {
    path.replace("set", name): content for path, content in FILES.items() for name in "ABC"
}


def create_archive(files):
    """Return a .tar.gz of `files`, in which a string stands for a symbolic link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type = tarfile.SYMTYPE
                member.linkname = content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class ArchiveHandler(BaseHTTPRequestHandler):
    """Redirects the archive's URL, as GitHub does, and serves the server's `body` there."""

    def do_GET(self):
        if self.path == "/owner/name/archive/abc.tar.gz":
            self.send_response(302)
            self.send_header("Location", "/redirected")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        self.server.requested_paths.append(self.path)
        self.server.before_response()
        self.send_response(200 if self.path == "/redirected" else 404)
        if self.server.sends_content_length:
            length = len(self.server.body) + self.server.missing_byte_count
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.body = create_archive(FILES)
        server.missing_byte_count = 0
        server.sends_content_length = True
        server.requested_paths = []
        server.before_response = lambda: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dataset(tmp_path):
    directory = tmp_path / "original"
    directory.mkdir()
    for name in ("1.jpg", "2.jpg"):
        (directory / name).write_bytes(FILES[f"top/set/{name}"])
    dataset = PublishedDataset("Set", "owner/name", "abc", {"set/": ""}, r"\d\.jpg", digest="")
    return replace(dataset, digest=dataset.compute_digest(directory, compute_file_digest))


@pytest.fixture
def shared_datasets(server, dataset, monkeypatch):
    """The registered data sets A, B and C, which share one archive."""
    datasets = [
        replace(dataset, directory_name=name, path_prefixes={f"{name}/": ""}) for name in "ABC"
    ]
    for each in datasets:
        monkeypatch.setitem(PUBLISHED_DATASETS, each.directory_name, each)
    server.body = create_archive(SHARED_FILES)
    return datasets


def test_a_redirect_is_followed_and_only_data_files_are_extracted(server, dataset, tmp_path):
    ensure_datasets([dataset], tmp_path / "data", server.url)
    assert sorted(path.name for path in (tmp_path / "data").rglob("*")) == ["1.jpg", "2.jpg", "Set"]


@pytest.mark.parametrize(
    ("body", "missing_byte_count"),
    [
        pytest.param(create_archive(FILES)[:60], 500, id="dropped connection"),
        pytest.param(create_archive(FILES)[:60], 0, id="truncated archive"),
        pytest.param(b"<html>sign in</html>", 0, id="not an archive"),
        pytest.param(create_archive(FILES | {"top/set/2.jpg": b"changed"}), 0, id="wrong content"),
        pytest.param(create_archive(FILES | {"top/../../../escaped": b"x"}), 0, id="parent path"),
        pytest.param(
            create_archive(FILES | {"top/set/2.jpg": "../../../original/2.jpg"}), 0, id="link"
        ),
    ],
)
def test_a_failed_download_leaves_no_files(server, dataset, tmp_path, body, missing_byte_count):
    server.body = body
    server.missing_byte_count = missing_byte_count
    with pytest.raises(InputError, match="could not download"):
        ensure_datasets([dataset], tmp_path / "data", server.url)
    assert not list((tmp_path / "data").iterdir())
    assert not list(tmp_path.rglob("escaped"))


def test_a_connection_error_explains_the_manual_installation(server, dataset, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=rf"abc\.tar\.gz.*move set/ to {tmp_path}/data/Set"):
        ensure_datasets([dataset], tmp_path / "data", server.url)


def test_modified_data_is_reported_and_kept(server, dataset, tmp_path):
    ensure_datasets([dataset], tmp_path, server.url)
    (tmp_path / "Set/2.jpg").write_bytes(b"edited")
    with pytest.raises(InputError, match=r"Set: its 2 files are not the published ones"):
        ensure_datasets([dataset], tmp_path, server.url)
    assert (tmp_path / "Set/2.jpg").read_bytes() == b"edited"


@pytest.mark.parametrize("sends_content_length", [True, False])
def test_sizes_are_logged_before_the_download_and_progress_during_it(
    server, dataset, tmp_path, caplog, capsys, monkeypatch, sends_content_length
):
    monkeypatch.setattr("lcapose.datasets.download._PROGRESS_INTERVAL_BYTES", 10**5)
    server.body = create_archive(FILES | {"top/noise": random.Random(0).randbytes(300_000)})
    server.sends_content_length = sends_content_length
    early_messages = []
    server.before_response = lambda: early_messages.extend(caplog.messages)
    dataset = replace(dataset, size_bytes=2_500_000, archive_size="about 9 MB")
    ensure_datasets([dataset], tmp_path / "data", server.url)
    assert "about 9 MB, to keep Set (2.5 MB)" in early_messages[0]
    assert ("the server gives its size as 0.3 MB" in caplog.messages) == sends_content_length
    progress_message = "received 0.1 MB of 0.3 MB" if sends_content_length else "received 0.1 MB"
    assert progress_message in caplog.messages
    assert not capsys.readouterr().out

    caplog.clear()
    ensure_datasets([dataset], tmp_path / "data", server.url)
    assert not caplog.messages


def test_a_shared_archive_is_downloaded_once(server, shared_datasets, tmp_path):
    for dataset in shared_datasets:
        ensure_datasets([dataset], tmp_path / "data", server.url)
    assert len(server.requested_paths) == 1
    assert sorted(os.listdir(tmp_path / "data")) == ["A", "B", "C"]


def test_directories_of_unrequested_datasets_are_kept(server, shared_datasets, tmp_path):
    for name in "BC":
        (tmp_path / name).mkdir()
    (tmp_path / "B/1.jpg").write_bytes(b"edited")
    ensure_datasets(shared_datasets[:1], tmp_path, server.url)
    assert (tmp_path / "B/1.jpg").read_bytes() == b"edited"
    assert not os.listdir(tmp_path / "C")


def test_an_unrequested_dataset_with_a_wrong_digest_is_skipped(server, shared_datasets, tmp_path):
    server.body = create_archive(SHARED_FILES | {"top/B/2.jpg": b"changed"})
    ensure_datasets(shared_datasets[:1], tmp_path / "data", server.url)
    assert sorted(os.listdir(tmp_path / "data")) == ["A", "C"]


def test_concurrent_downloads_succeed(server, shared_datasets, tmp_path):
    data_directory = tmp_path / "data"
    server.before_response = threading.Barrier(3, timeout=60).wait
    with ThreadPoolExecutor(3) as executor:
        futures = [
            executor.submit(ensure_datasets, [shared_datasets[index]], data_directory, server.url)
            for index in (0, 0, 1)
        ]
    for future in futures:
        future.result()
    assert sorted(os.listdir(data_directory)) == ["A", "B", "C"]
    assert all(each.is_present(data_directory, compute_file_digest) for each in shared_datasets)


def test_without_mat_io_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matio", None)
    with pytest.raises(InputError, match=r'pip install "\.\[fashionista\]"'):
        read_fashionista(tmp_path)


def test_the_real_datasets_have_their_digests_and_sizes(data_dir):
    """The weights, and the data that only `people` trains on, are checked if they are present."""
    optional_names = {"coco", "coco-labels", "lsp-extended", "clothing-attributes-rest"}
    optional_names.add("clothing-attributes-colors")
    optional_names.add("released-weights")
    for name, dataset in PUBLISHED_DATASETS.items():
        directory = data_dir / dataset.directory_name
        if name in optional_names and not directory.exists():
            continue
        assert dataset.compute_digest(directory, compute_file_digest) == dataset.digest
        sizes = [(directory / file).stat().st_size for file in dataset.list_files(directory)]
        assert sum(sizes) == dataset.size_bytes


@pytest.mark.parametrize(
    ("name", "used_file", "reserved_file"),
    [
        ("coco", "000000001009.jpg", "000000001016.jpg"),
        ("coco-labels", "000000000139.txt", "000000000872.txt"),
        ("clothing-attributes-rest", "images/000012.jpg", "images/000011.jpg"),
    ],
)
def test_reserved_images_are_never_extracted(tmp_path, name, used_file, reserved_file):
    (tmp_path / "images").mkdir()
    (tmp_path / used_file).touch()
    (tmp_path / reserved_file).touch()
    assert PUBLISHED_DATASETS[name].list_files(tmp_path) == [used_file]


def test_the_released_weights_are_downloaded_once_and_copied(server, tmp_path, monkeypatch):
    files = {"BUFFY_model.mat": b"upper body", "PARSE_model.mat": b"full body"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    release = replace(PUBLISHED_DATASETS["released-weights"], repository="owner/name", commit="abc")
    release = replace(release, digest=release.compute_digest(tmp_path, compute_file_digest))
    monkeypatch.setitem(PUBLISHED_DATASETS, "released-weights", release)
    server.body = create_archive({f"top/code-basic/{name}": files[name] for name in files})
    for name, expected in (("buffy", b"upper body"), ("parse", b"full body")):
        job = Job(
            outputs={"weights": tmp_path / "copy.mat"},
            wildcards={"weights": name},
            data_directory=tmp_path / "data",
            download_host=server.url,
        )
        download_weights.run(job)
        assert (tmp_path / "copy.mat").read_bytes() == expected
    assert len(server.requested_paths) == 1
