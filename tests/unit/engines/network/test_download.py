"""Locating and downloading the backbone's weights, with a local server in place of the Hub."""

import errno
import fcntl
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from lcapose import InputError
from lcapose.engines.network import download
from lcapose.engines.network.download import FILE_NAME, REPOSITORY, REVISION, fetch_weights

CONTENT = b"the weights" * 1000


class HubRequestHandler(BaseHTTPRequestHandler):
    """Records each request, and serves the server's `content`, or status 404 if it is empty."""

    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        self.send_response(200 if self.server.content else 404)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """A server that replaces the Hub. Both caches are empty, and `CONTENT` is the backbone."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRequestHandler) as server:
        server.requests = []
        server.content = CONTENT
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(download, "DIGEST", hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setattr(download, "get_cache_directory", lambda: tmp_path / "cache")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("LCAPOSE_BACKBONE", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def add_to_hub_cache(tmp_path, content, commit):
    """Store `content` in the Hugging Face cache's layout, as the `main` branch at `commit`."""
    repository = tmp_path / "hub" / f"models--{REPOSITORY.replace('/', '--')}"
    for name in ("blobs", "refs", f"snapshots/{commit}"):
        (repository / name).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    (repository / "blobs/0").write_bytes(content)
    path = repository / "snapshots" / commit / FILE_NAME
    path.symlink_to("../../blobs/0")
    return path


def test_download_is_announced_pinned_anonymous_and_done_once(hub, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HF_TOKEN", "secret")
    monkeypatch.setattr(download.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(download.logger, "propagate", False)
    path = fetch_weights()
    assert path == tmp_path / "cache" / FILE_NAME
    assert path.read_bytes() == CONTENT
    assert "88 MB" in caplog.text

    caplog.clear()
    assert fetch_weights() == path
    assert caplog.text == ""
    ((request_path, headers),) = hub.requests
    assert request_path == f"/{REPOSITORY}/resolve/{REVISION}/{FILE_NAME}"
    assert "secret" not in str(headers)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "or set LCAPOSE_BACKBONE"), (b"a proxy's login page", "SHA-256 starts with")],
    ids=["status 404", "wrong content"],
)
def test_failed_download_leaves_no_file(hub, tmp_path, content, message):
    hub.content = content
    with pytest.raises(InputError, match=message):
        fetch_weights()
    assert list(tmp_path.glob("cache/*")) == []
    hub.content = CONTENT
    assert fetch_weights().read_bytes() == CONTENT


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOSYS])
def test_download_works_without_file_locks(monkeypatch, error_number):
    def fail_to_lock(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    monkeypatch.setattr(fcntl, "lockf", fail_to_lock)
    assert fetch_weights().read_bytes() == CONTENT


@pytest.mark.parametrize("is_offline", [True, False])
@pytest.mark.parametrize("commit", [REVISION, "a" * 40], ids=["pinned commit", "later commit"])
def test_hub_cache_is_used_without_a_request(hub, tmp_path, monkeypatch, commit, is_offline):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
    path = add_to_hub_cache(tmp_path, CONTENT, commit)
    assert fetch_weights() == path
    assert hub.requests == []


def test_damaged_file_in_the_hub_cache_is_ignored_and_left_unchanged(tmp_path):
    damaged_path = add_to_hub_cache(tmp_path, CONTENT[:-1], REVISION)
    assert fetch_weights().read_bytes() == CONTENT
    assert damaged_path.read_bytes() == CONTENT[:-1]


def test_offline_mode_sends_no_request(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"HF_HUB_OFFLINE.*or set LCAPOSE_BACKBONE"):
        fetch_weights()
    assert hub.requests == []


def test_damaged_download_is_reported(tmp_path):
    fetch_weights().write_bytes(CONTENT[:-1])
    with pytest.raises(InputError, match="delete it to download it again"):
        fetch_weights()


def test_backbone_directory_is_used_and_verified(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("LCAPOSE_BACKBONE", str(tmp_path))
    with pytest.raises(InputError, match="LCAPOSE_BACKBONE must name a directory"):
        fetch_weights()
    (tmp_path / FILE_NAME).write_bytes(b"another model")
    with pytest.raises(InputError, match="damaged, or is not facebook/dinov2-small"):
        fetch_weights()
    (tmp_path / FILE_NAME).unlink()
    (tmp_path / "target").write_bytes(CONTENT)
    (tmp_path / FILE_NAME).symlink_to("target")
    assert fetch_weights() == tmp_path / FILE_NAME
    assert hub.requests == []
