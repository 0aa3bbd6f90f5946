"""The real huggingface_hub client, against a stand-in for the Hub on loopback."""

import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.hub import find_checkpoint

COMMIT = "a" * 40
LOAD = """
import sys
from anchor_align_ros import Policy, errors
from anchor_align_ros.model import hub
hub.HUB_TIMEOUT_S = 2
with errors.exit_on_error():
    print(Policy.load(sys.argv[1]).details["statistics_key"])
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        if "/Dwipz/Anchor-Align" not in path:
            return self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if "/resolve/" in path and not self.server.answering.wait(60):
            return None
        if "/resolve/" in path:
            name = path.partition("/resolve/main/")[2]
            self.server.requested.add(name)
            return self.reply(200, files[name], {"X-Repo-Commit": COMMIT, "ETag": self.digest(name)})
        answer = {"id": "Dwipz/Anchor-Align", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(200, json.dumps(answer).encode(), {})

    do_HEAD = do_GET

    def digest(self, name):
        return hashlib.sha1(self.server.files[name]).hexdigest()

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def hub(checkpoint):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}
        files |= {"lora_adapter/adapter_model.safetensors": b"merged", "modeling_prismatic.py": b"raise SystemExit"}
        server.files = {f"libero-{suite}/{name}": files[name] for suite in ("spatial", "goal") for name in files}
        server.files["config.json"] = b"{}"
        server.requested, server.answering = set(), threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture
def load(start, tmp_path):
    def load(name, port):
        endpoint = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path / "cache"), "no_proxy": "*"}
        endpoint["HF_HUB_ETAG_TIMEOUT"] = "10"  # its default, whatever this machine sets for the real Hub
        return start(sys.executable, "-c", LOAD, name, HF_HUB_OFFLINE="0", TQDM_POSITION="-1", **endpoint)

    return load


def test_only_what_is_needed_is_downloaded_and_then_works_offline(hub, load, checkpoint):
    download = load("Dwipz/Anchor-Align/libero-spatial", hub.server_port)
    assert download.succeed() == "libero_spatial_no_noops\n"
    assert "100%" in download.err
    needed = {path.name for path in checkpoint.iterdir()}
    assert hub.requested == {f"libero-spatial/{name}" for name in needed}

    hub.shutdown()
    hub.server_close()
    assert load("Dwipz/Anchor-Align/libero-spatial", hub.server_port).succeed() == "libero_spatial_no_noops\n"
    assert "cannot be reached" in load("Dwipz/Anchor-Align/libero-goal", hub.server_port).only_error()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Dwipz/Anchor-Align", "has: Dwipz/Anchor-Align/libero-goal, Dwipz/Anchor-Align/libero-spatial."),
        ("Dwipz/Anchor-Algin/libero-spatial", "no such repository"),
    ],
)
def test_a_wrong_name_downloads_nothing(hub, load, name, cause):
    assert cause in load(name, hub.server_port).only_error()
    assert not hub.requested


def test_a_hub_that_stalls_after_its_first_answer_is_given_up(hub, load):
    hub.answering.clear()
    assert "cannot be reached" in load("Dwipz/Anchor-Align/libero-spatial", hub.server_port).only_error()


def test_a_hub_that_never_answers_is_given_up(load):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "cannot be reached" in load("Dwipz/Anchor-Align/libero-spatial", silent.getsockname()[1]).only_error()


@pytest.mark.parametrize(
    "name", ["", "typo", "~nobody_here/x", "./runs/typo", "/no/such", "runs/typo", "runs/model.safetensors"]
)
def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "model.safetensors").touch()
    with pytest.raises(CheckpointError, match="is not a folder"):
        find_checkpoint(name, ["*"])
