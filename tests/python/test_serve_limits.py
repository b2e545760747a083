"""`offramp serve` goes on serving beside clients that are slow, greedy or endless."""

import contextlib
import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import one_input, post, serving, trips, wait_for_queue
from small_models import AFFINE, ENDLESS, parse
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

import offramp
from offramp.serve import Settings, _http, _json, _tensors, create_app

GOOD = one_input([1] * 6)
HEAD = b"POST /v2/models/affine/infer HTTP/1.1\r\nHost: x\r\n"
SUMS = parse("""g (float[n, k] x) => (float[n, 8] y) <int64[1] last = {1}, int64[2] to = {1, 8}> {
    sums = ReduceSum(x, last)
    y = Expand(sums, to)
}""")
FILL = parse("""g (int64[1] x) => (float[k] y) {
    y = ConstantOfShape<value = float[1] {0.1}>(x)
}""")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, content in {"affine": AFFINE, "endless": ENDLESS, "sums": SUMS, "fill": FILL}.items():
        (folder / f"{name}.onnx").write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    """With the default flags."""
    with serving(*folder.iterdir()) as process:
        yield process


@pytest.fixture(scope="module")
def impatient(folder):
    with serving(*folder.iterdir(), "--read-timeout", "1", "--run-timeout", "1") as process:
        yield process


def connect(server, data):
    host, port = server.address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    connection.sendall(data)
    return connection


def status_of(server, path):
    return httpx.get(f"http://{server.address}{path}", trust_env=False, timeout=30).status_code


def wait_for_status(server, path, status):
    deadline = time.monotonic() + 30
    while status_of(server, path) != status:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([10_000_000, 0], "the response would be larger than the limit"),
        ([10**12, 0], "is empty, but its other axes span more"),
        ([0, 10**12], "is empty, but its other axes span more"),
    ],
)
def test_an_empty_tensor_cannot_ask_for_more_than_a_full_one(server, shape, cause):
    response = post(server, "sums", json=one_input([], shape=shape))
    assert response.status_code == 400
    assert cause in response.json()["error"]
    (y,) = post(server, "sums", json=one_input([], shape=[2, 0])).json()["outputs"]
    assert y["data"] == [0] * 16


def test_a_reply_that_is_known_to_be_too_large_is_not_computed(monkeypatch):
    model = offramp.load(SUMS, "cpu")
    monkeypatch.setattr(model, "run", lambda *_, **__: pytest.fail("the model ran"))
    with TestClient(create_app({"m": model}, Settings(max_response_bytes=1000))) as client:
        assert (
            client.post("/v2/models/m/infer", json=one_input([], shape=[99, 0])).status_code == 400
        )


@pytest.mark.parametrize(
    ("count", "binary", "status"),
    [(400, False, 200), (600, False, 400), (2400, True, 200), (2499, True, 400)],
)
def test_the_limit_is_on_the_replys_own_bytes(count, binary, status):
    app = create_app({"m": offramp.load(FILL, "cpu")}, Settings(max_response_bytes=10_000))
    request = {**one_input([count], "INT64", [1]), "parameters": {"binary_data_output": binary}}
    with TestClient(app) as client:
        response = client.post("/v2/models/m/infer", json=request)
    assert response.status_code == status
    assert len(response.content) <= 10_000


def test_large_messages_are_parsed_and_formatted_in_pieces_off_the_event_loop(monkeypatch):
    calls = []

    def spy(module, name, size_of):
        original = getattr(module, name)

        def noting(first, *rest):
            result = original(first, *rest)
            calls.append((name, threading.current_thread().name, size_of(first, result)))
            return result

        monkeypatch.setattr(module, name, noting)

    spy(_json, "_decode", lambda text, result: len(str(result[0])))
    spy(_tensors, "_convert", lambda items, result: len(items))
    spy(_tensors, "_json_items", lambda block, result: len(block))
    x = np.arange(300_000, dtype=np.float32).reshape(-1, 3)
    with TestClient(create_app({"m": offramp.load(AFFINE, "cpu")})) as client:
        response = client.post("/v2/models/m/infer", json=one_input(x.tolist(), shape=x.shape))
    assert response.json()["outputs"][1]["data"] == (2 * x).ravel().tolist()
    assert {name for name, _, _ in calls} == {"_decode", "_convert", "_json_items"}
    assert all(thread.startswith("offramp") and size < 50_000 for _, thread, size in calls)


def read_data(text):
    """The shape and the elements, or None if they are refused."""
    try:
        data = _json.loads(text.encode(), lambda: None)["data"]
        data = _json.Elements.of(data) if isinstance(data, list) else data
    except offramp.InputError:
        return None
    return data.shape, [item for block in data.blocks for item in block]


SCALARS = (
    st.integers() | st.floats(allow_nan=False) | st.booleans() | st.text('a,[]"\\é', max_size=9)
)
NESTED = st.one_of(
    st.lists(SCALARS, max_size=30),
    st.lists(st.lists(st.lists(SCALARS, min_size=2, max_size=2), min_size=3, max_size=3)),
    st.lists(st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=9)),
)


@given(NESTED, st.integers(1, 40), st.sampled_from([None, 1]), st.data())
def test_reading_in_windows_agrees_with_reading_at_once(data, window, indent, draws):
    text = json.dumps(data, indent=indent)
    if draws.draw(st.booleans()):
        at = draws.draw(st.integers(1, len(text)))
        text = text[:at] + draws.draw(st.sampled_from(["", ",", "[", "]", " 1"])) + text[at + 1 :]
    text = f'{{"id": [{{}}, null], "data": {text}}}'
    expected = read_data(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_json, "WINDOW", window)
        assert read_data(text) == expected


def test_endless_runs_are_stopped_and_service_goes_on(impatient):
    with ThreadPoolExecutor() as pool:
        endless = [pool.submit(post, impatient, "endless", json=trips(2**62)) for _ in range(4)]
        for response in (it.result() for it in endless):
            assert response.status_code == 504
            assert "limit of 1 s" in response.json()["error"]
    # Each of the three threads is free again, or this would wait for ever.
    assert post(impatient, "endless", json=trips(1)).status_code == 200


def test_ready_is_false_while_no_run_can_start(server):
    body = json.dumps(trips(2**62)).encode()
    request = HEAD.replace(b"affine", b"endless") + b"Content-Length: %d\r\n\r\n" % len(body) + body
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(connect(server, request))
        wait_for_status(server, "/v2/health/ready", 503)
        assert status_of(server, "/v2/models/endless/ready") == 503
        assert status_of(server, "/v2/models/affine/ready") == 200
        assert status_of(server, "/v2/health/live") == 200
    wait_for_status(server, "/v2/health/ready", 200)


def test_sigterm_does_not_wait_for_an_endless_run(folder):
    with (
        serving(folder / "endless.onnx", "--shutdown-timeout", "1") as server,
        ThreadPoolExecutor() as pool,
    ):
        endless = pool.submit(post, server, "endless", json=trips(2**62))
        wait_for_queue(server, "endless", 1)
        server.send_signal(signal.SIGTERM)
        assert endless.result().status_code == 503
        assert server.wait(30) == 0


def test_a_huge_header_is_refused(server):
    with connect(server, HEAD + b"Filler: ") as connection, pytest.raises(ConnectionError):
        for _ in range(100):
            connection.sendall(b"a" * 1_000_000)
    assert post(server, "affine", json=GOOD, headers={"Filler": "a" * 30_000}).status_code == 200


def test_connections_that_finish_no_request_are_closed(impatient):
    second = b"GET /v2/health/live HTTP/1.1\r\nHost: x\r\n\r\n"
    silent, half, reused = (connect(impatient, it) for it in (b"", HEAD, second))
    with silent, half, reused:
        assert b"200" in reused.recv(1000)
        reused.sendall(HEAD)
        assert silent.recv(1) == half.recv(1) == b""
        while reused.recv(1000):
            pass


def test_a_client_that_does_not_take_its_reply_is_dropped(impatient):
    request = {**one_input([16 << 20], "INT64", [1]), "parameters": {"binary_data_output": True}}
    body = json.dumps(request).encode()
    head = HEAD.replace(b"affine", b"fill") + b"Content-Length: %d\r\n\r\n" % len(body)
    with connect(impatient, head + body) as connection, pytest.raises(ConnectionError):
        assert b"200" in connection.recv(100)
        # Only a write shows that the other end has gone, short of reading.
        for _ in range(600):
            time.sleep(0.05)
            connection.sendall(b"\r\n")


def test_stalled_bodies_keep_nobody_out(server):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect(server, HEAD + b"Content-Length: 60000000\r\n\r\n{"))
        assert status_of(server, "/v2/health/ready") == 200
        assert post(server, "affine", json=GOOD).status_code == 200


def test_bodies_on_their_way_share_a_budget_that_small_ones_escape():
    budget = _http.Budget(1_000_000, "requests")
    with budget.share() as stalled, budget.share() as small, budget.share() as large:
        stalled(1_000_000)
        small(1000)
        with pytest.raises(HTTPException, match="503"):
            large(100_000)
    with budget.share() as large:
        large(1_000_000)
