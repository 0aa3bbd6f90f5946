import asyncio
import base64
import json
import pickle
import signal
import socket
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import json_numpy
import numpy as np
import pytest
import urllib3
from aiohttp import web

from anchor_align_ros import Policy, RemotePolicy
from anchor_align_ros.errors import AnchorAlignError, CheckpointError, InputError, ServerError
from anchor_align_ros.inference.chunk_policy import load_trained, open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.inference.serving import routes
from anchor_align_ros.inference.serving.batcher import Batcher
from anchor_align_ros.inference.serving.bench import format_serving, measure_serving
from anchor_align_ros.model.loading import checkpoint_sha256
from anchor_align_ros.robot.profile_files import load_profile

from small_checkpoint import INSTRUCTION, STATE, frame, images, write_checkpoint

TOKEN = "a-token-of-enough-letters"
LIBERO = load_profile("libero")


@contextmanager
def serving(policy, authorization=None, port=0, **options):
    loop = asyncio.new_event_loop()
    application = loop.run_until_complete(routes.Routes(policy, 2, authorization, **options).application())
    runner = web.AppRunner(application, shutdown_timeout=0.1, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return Policy.load(write_checkpoint(tmp_path_factory.mktemp("served") / "checkpoint"), "cpu", "float32")


@pytest.fixture(scope="module")
def url(policy):
    with serving(policy) as url:
        yield url


def post(url, body, **headers):
    return urllib3.request("POST", url, body=body, headers=headers, retries=False)


def authors_body(**changes):
    body = {"instruction": INSTRUCTION, "full_image": frame(0), "state": np.array(STATE), "wrist_image": frame(1)}
    return json_numpy.dumps({key: value for key, value in (body | changes).items() if value is not None})


@pytest.mark.parametrize("size", [(256, 256), (224, 224), (720, 1280), (1, 1)])
def test_the_client_gives_the_policys_own_actions(policy, url, size):
    query = {"wrist": frame(3)[:, ::-1], "primary": frame(4, *size)}, STATE, "Grüße, <|im_end|>"
    np.testing.assert_array_equal(RemotePolicy(url + "/").predict(*query), policy.predict(*query))


def test_also_for_a_checkpoint_that_shrinks_its_frames():
    demo = Policy.load("demo", "cpu")
    query = {"primary": frame(0, 480, 640), "wrist": frame(1)}, [0.4, 0, 0.2, 0, 0, 0, 1], "the red block"
    with serving(demo) as url:
        remote = RemotePolicy(url)
        np.testing.assert_equal(vars(remote.answer(*query)), vars(demo.answer(*query)))
    assert (remote.profile, remote.scene) == (demo.profile, demo.scene)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_authors_requests_get_the_authors_answer(policy, url, is_wrapped):
    body = authors_body(unused="ignored")
    answer = post(f"{url}/act", json.dumps({"encoded": body}) if is_wrapped else body).data
    rows = json_numpy.loads(json.loads(answer) if is_wrapped else answer)
    assert [(row.dtype, row.shape) for row in rows] == [(np.float64, (7,))] * 8
    np.testing.assert_array_equal(rows, policy.predict({"primary": frame(0), "wrist": frame(1)}, STATE, INSTRUCTION))


def array(content, dtype, *shape):
    return {"__numpy__": base64.b64encode(content).decode(), "dtype": dtype, "shape": shape}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{", "Invalid JSON"),
        ("[" * 100_000, "Invalid JSON"),
        ("[]", "should be an object"),
        (authors_body(instruction=None), "instruction: Field required"),
        (authors_body(instruction="go " * 1000), "too long"),
        (authors_body(wrist_image=None), "keys that contain 'wrist'"),
        (authors_body(state=[0, 1]), "takes 8 values"),
        (authors_body(state=np.full(8, np.nan)), "NaN"),
        (authors_body(full_image=frame(0) / 255), "Pass RGB uint8"),
        (authors_body(full_image=array(b"abc", "|u1", 256, 256, 3)), "do not fill its shape"),
        (authors_body(full_image=array(pickle.dumps(print), "|O", 1)), "not a json-numpy array of numbers"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_request_gets_status_400_and_its_cause(url, body, words):
    response = post(f"{url}/act", body)
    assert response.status == 400
    assert words in response.json()["error"]


def test_an_image_that_claims_a_vast_size_is_not_decoded(url):
    vast = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 30_000, 30_000)
    identity = urllib3.request("GET", f"{url}/policy").json()["identity"]
    for content, words in ((vast, "30000x30000"), (b"\xff\xd8 cut", "damaged"), (b"", "damaged")):
        given = dict.fromkeys(("primary", "wrist"), base64.b64encode(content).decode())
        body = {"identity": identity, "instruction": "go", "state": STATE, "images": given}
        assert words in post(f"{url}/predict", json.dumps(body)).json()["error"]


def test_what_is_too_large_slow_or_many_is_refused(url, monkeypatch):
    def status_of(length):
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60) as connection:
            connection.sendall(f"POST /act HTTP/1.1\r\nHost: here\r\nContent-Length: {length}\r\n\r\n".encode())
            return int(connection.recv(100).split()[1])

    assert status_of(2**25 + 1) == 413
    assert post(f"{url}/act", iter([b" " * 2**20] * 33)).status == 413  # of no stated length
    assert post(f"{url}/act", authors_body(), Origin="http://page.example").status == 403
    assert post(f"{url}/other", "").status == 404
    monkeypatch.setattr(routes, "UPLOAD_TIMEOUT_S", 0.05)
    assert status_of(10) == 408
    monkeypatch.setattr(routes, "MOST_OPEN_REQUESTS", 0)
    assert status_of(10) == 503


def test_concurrent_clients_get_their_own_actions_and_errors(policy, url):
    queries = [(images(seed), STATE, f"take {seed}") for seed in range(6)]
    remote = RemotePolicy(url)
    with ThreadPoolExecutor(1) as pool:
        bad = pool.submit(remote.predict, images(), STATE, "go " * 1000)
        np.testing.assert_array_equal(remote.predict_batch(queries), policy.predict_batch(queries))
    assert isinstance(bad.exception(), InputError)
    with pytest.raises(InputError, match="too long"):
        remote.check_instruction("go " * 1000)


def test_waiting_queries_run_together_and_one_that_was_given_up_does_not():
    batches, gate = [], threading.Event()

    def run(queries):
        batches.append(queries)
        assert gate.wait(60)
        return np.array([query**2 // query for query in queries])  # fails for 0

    async def ask():
        batcher = Batcher(run, 3)
        first = asyncio.create_task(batcher.answer(1))
        while not batches:
            await asyncio.sleep(0.001)
        later = [asyncio.create_task(batcher.answer(query)) for query in (2, 3, 4, 8, 0)]
        await asyncio.sleep(0)
        later.pop(1).cancel()
        await asyncio.sleep(0)
        gate.set()
        return [*await asyncio.gather(first, *later, return_exceptions=True), await batcher.answer(16)]

    *good, failed, after = asyncio.run(ask())
    assert (batches, good, after) == ([[1], [2, 4, 8], [0], [16]], [1, 2, 4, 8], 16)
    assert isinstance(failed, ServerError)


def test_a_token_is_needed_for_every_path(policy, monkeypatch):
    with serving(policy, f"Bearer {TOKEN}") as url:
        assert {post(url + path, authors_body()).status for path in ("/act", "/predict", "/check", "/policy")} == {401}
        monkeypatch.setenv("ANCHOR_ALIGN_TOKEN", TOKEN + "x")
        with pytest.raises(ServerError, match="token is missing or wrong"):
            RemotePolicy(url)
        monkeypatch.setenv("ANCHOR_ALIGN_TOKEN", TOKEN + "\n")
        assert RemotePolicy(url).predict(images(), STATE, INSTRUCTION).shape == (8, 7)


def test_a_server_that_is_lost_or_comes_back_with_another_policy_is_an_error(policy, checkpoint):
    with serving(policy) as url:
        predict = partial(RemotePolicy(url).predict, images(), STATE, INSTRUCTION)
        chunk, port = predict(), int(url.rpartition(":")[2])
    with pytest.raises(ServerError, match="does not answer"):
        predict()
    with serving(Policy.load(checkpoint, "cpu", "int8"), port=port), pytest.raises(ServerError, match="another policy"):
        predict()
    with serving(policy, port=port):
        np.testing.assert_array_equal(predict(), chunk)


def test_other_weights_are_another_policy(checkpoint, tmp_path):
    other = write_checkpoint(tmp_path / "other", improved=False)
    first, second = (
        load_trained(PolicyOptions(checkpoint=str(each)), with_sha256=True) for each in (checkpoint, other)
    )
    with serving(first) as url:
        remote = RemotePolicy(url)
    with serving(second, port=int(url.rpartition(":")[2])), pytest.raises(ServerError, match="another policy"):
        remote.predict(images(), STATE, INSTRUCTION)


def test_a_usual_instruction_is_checked_without_the_network(policy):
    with serving(policy) as url:
        remote, length = (
            RemotePolicy(url),
            urllib3.request("GET", f"{url}/policy").json()["sure_instruction_characters"],
        )
    for each in (remote, policy):
        each.check_instruction(("\x01~9" * length)[:length])
    with pytest.raises(ServerError, match="does not answer"):
        remote.check_instruction("x" * (length + 1))


def test_ctrl_c_ends_a_client_whose_server_is_silent(policy, start, monkeypatch):
    program = """
import signal, sys, numpy as np
from anchor_align_ros import RemotePolicy
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background inherits it as ignored
query = dict.fromkeys(["primary", "wrist"], np.zeros((9, 9, 3), np.uint8)), [0] * 8, "go"
RemotePolicy(sys.argv[1]).predict_batch([query] * 3)
"""
    asked = threading.Event()

    async def never(*_):
        asked.set()
        await asyncio.Event().wait()

    with serving(policy) as url:
        monkeypatch.setattr(Batcher, "answer", never)
        client = start(sys.executable, "-c", program, url)
        assert asked.wait(60)
        client.process.send_signal(signal.SIGINT)
        assert client.process.wait(60) == -signal.SIGINT


def test_a_benchmark_never_gets_another_ones_statistics_unasked(policy):
    with serving(policy, were_statistics_named=True) as url:
        open_policy(PolicyOptions(checkpoint=url), LIBERO, "libero_spatial")
        open_policy(PolicyOptions(checkpoint=url, statistics_key="libero_spatial"), LIBERO, "libero_goal")
        with pytest.raises(InputError, match="and not 'libero_goal'"):
            open_policy(PolicyOptions(checkpoint=url), LIBERO, "libero_goal")


def test_a_url_is_checked_as_a_checkpoint_is(url, checkpoint):
    assert open_policy(PolicyOptions(checkpoint=url), LIBERO).details["checkpoint"] == url
    with pytest.raises(CheckpointError, match="was trained with"):
        open_policy(PolicyOptions(checkpoint=url), load_profile("xarm7"))
    with pytest.raises(InputError, match="The server decides precision"):
        open_policy(PolicyOptions(checkpoint=url, precision="float32"), LIBERO)
    with pytest.raises(AnchorAlignError, match="ANCHOR_ALIGN_TOKEN") as refusal:
        PolicyOptions(checkpoint=url.replace("//", "//me:secret@"))
    assert "secret" not in str(refusal.value)
    int8 = load_trained(PolicyOptions(checkpoint=str(checkpoint), precision="int8"))
    with serving(int8) as int8_url, pytest.raises(CheckpointError, match="not measured"):
        open_policy(PolicyOptions(checkpoint=int8_url), LIBERO)


def test_the_command_serves_on_loopback_a_client_without_torch_and_stops_cleanly(anchor_align, start, checkpoint):
    server = anchor_align("serve", "--checkpoint", checkpoint, "--port", 0)
    url = server.process.stdout.readline().split()[-1]
    assert url.startswith("http://127.0.0.1:")
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "tokenizers", "safetensors", "aiohttp"]))
import numpy as np
from anchor_align_ros.inference.chunk_policy import PolicyOptions, open_policy
from anchor_align_ros.robot.profile_files import load_profile
policy = open_policy(PolicyOptions(checkpoint={url!r}), load_profile("libero"))
print(policy.predict(dict.fromkeys(["primary", "wrist"], np.zeros((9, 9, 3), np.uint8)), [0] * 8, "go").shape)
"""
    assert start(sys.executable, "-c", program).succeed() == "(8, 7)\n"
    port = int(url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:  # it must not reach the log
        connection.sendall(f"GET /policy HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert post(f"{url}/act", b"not gzip", **{"Content-Encoding": "gzip"}).status == 400
    assert RemotePolicy(f"{url}/act").details["checkpoint_sha256"] == checkpoint_sha256(checkpoint)
    taken = anchor_align("serve", "--checkpoint", checkpoint, "--port", port)
    assert "already in use" in taken.only_error()
    server.process.terminate()
    assert (server.finish(), server.err) == (0, "")


@pytest.mark.parametrize(("token", "words"), [("", "needs a token"), ("short", "at least 16")])
def test_another_address_needs_a_token(anchor_align, token, words):
    command = anchor_align("serve", "--checkpoint", "no such folder", "--host", "0.0.0.0", ANCHOR_ALIGN_TOKEN=token)
    assert words in command.only_error()


def test_bench_serve_times_each_way_at_each_size():
    figures = measure_serving(PolicyOptions(checkpoint="demo", device="cpu"), queries=1)
    sent_kb = {row["way"]: row["sent_kb"] for row in figures["rows"] if row["frame_px"] == (1280, 720)}
    assert sent_kb["act"] == pytest.approx(2 * 1280 * 720 * 4 / 1000, abs=1)
    assert sent_kb["direct"] == 0 < sent_kb["client"] < 30
    assert len(format_serving(figures).splitlines()) == 10
