"""`offramp serve`, with NVIDIA's client and with raw requests."""

import gzip
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from servers import metric, one_input, post, serving, trips, triton_input, wait_for_queue
from small_models import AFFINE, ENDLESS, identity, parse
from tritonclient.utils import InferenceServerException

X = np.arange(6, dtype=np.float32).reshape(2, 3)
LIMIT = 100_000
MODELS = {
    "affine": AFFINE,
    "endless": ENDLESS,
    "text": identity("string", "n"),
    "reals": identity("float", "n"),
    "flags": identity("bool", "n"),
    "bytes": identity("uint8", "n"),
    "lookup": parse("""g (int64[n, k] x) => (float[n, k] y) <float[3] table = {10, 20, 30}> {
        y = Gather(table, x)
    }"""),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, content in MODELS.items():
        (folder / f"{name}.onnx").write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    limits = ["--max-request-bytes", str(LIMIT), "--max-queue", "2", "--read-timeout", "1"]
    with serving(*folder.iterdir(), *limits) as process:
        yield process


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as connected:
        yield connected


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("affine", "1")
    assert not client.is_model_ready("affine", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    inputs = client.get_model_metadata("affine")["inputs"]
    assert inputs == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("model", "x"),
    [
        ("text", np.array([b"plain", "é三".encode(), b""], object)),
        ("flags", np.array([True, False])),
        ("bytes", np.uint8([0, 255])),
        ("bytes", np.uint8([])),
    ],
)
def test_tensors_survive_the_trip(client, model, x, binary):
    wanted = [triton.InferRequestedOutput("y", binary)]
    y = client.infer(model, [triton_input("x", x, binary)], outputs=wanted).as_numpy("y")
    assert [it.encode() if isinstance(it, str) else it for it in y.tolist()] == x.tolist()


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inference_with_all_outputs(client, compression):
    result = client.infer(
        "affine", [triton_input("x", X)], request_id="7", request_compression_algorithm=compression
    )
    assert result.get_response()["id"] == "7"
    np.testing.assert_array_equal(result.as_numpy("doubled"), 2 * X)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * X + 1)


def test_no_model_is_loaded_on_a_clients_word(client, folder):
    with pytest.raises(InferenceServerException):
        client.load_model("affine")
    with pytest.raises(InferenceServerException, match="unknown model"):
        client.infer("affine.onnx", [triton_input("x", X)])


def binary(size, payload):
    header = json.dumps(one_input(None, parameters={"binary_data_size": size})).encode()
    length = {"Inference-Header-Content-Length": str(len(header))}
    return {"content": header + payload, "headers": length}


ZIPPED = {"Content-Encoding": "gzip"}
RAW = {"Inference-Header-Content-Length": "0"}


def test_a_raw_request_is_the_one_inputs_bytes(server):
    def send(model, content):
        response = post(server, model, content=content, headers=RAW)
        length = int(response.headers["Inference-Header-Content-Length"])
        return triton.InferResult.from_response_body(response.content, header_length=length)

    np.testing.assert_array_equal(send("affine", X.tobytes()).as_numpy("doubled"), 2 * X)
    assert send("text", b"\xff any bytes").as_numpy("y").tolist() == [b"\xff any bytes"]
    ambiguous = post(server, "lookup", content=bytes(16), headers=RAW)
    assert "at most one open size" in ambiguous.json()["error"]


def test_nan_and_infinities_travel_as_strict_json(server, client):
    words = ["NaN", "Infinity", "-Infinity", 1.5]
    response = post(server, "reals", json=one_input(words, shape=[4]))
    assert json.loads(response.text, parse_constant=pytest.fail)["outputs"][0]["data"] == words
    x, wanted = (
        np.float32([np.nan, np.inf, -np.inf, 0.1]),
        [triton.InferRequestedOutput("y", False)],
    )
    y = client.infer("reals", [triton_input("x", x, False)], outputs=wanted).as_numpy("y")
    np.testing.assert_array_equal(y, x)


def test_bytes_that_are_no_text_are_not_put_into_json(client):
    x, wanted = np.array([b"\xff"], object), [triton.InferRequestedOutput("y", False)]
    with pytest.raises(InferenceServerException, match="ask for it as binary data"):
        client.infer("text", [triton_input("x", x)], outputs=wanted)


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b"{"}, 400, "not JSON"),
        ({"content": b"[" * 50_000}, 400, "not JSON"),
        ({"content": b"\xff\xfe\xfd"}, 400, "not JSON"),
        ({"json": []}, 400, "the request as an object"),
        ({"json": {"inputs": []}}, 400, "'x' is missing"),
        ({"json": one_input([1] * 6, name="z")}, 400, "input 'z'"),
        ({"json": one_input([1] * 5)}, 400, "needs 6 elements, found 5"),
        ({"json": one_input([[1, 2], [3, 4, 5, 6]])}, 400, "ragged"),
        ({"json": one_input([[1, 2, 3], [4, 5, [6]]])}, 400, "ragged"),
        ({"json": one_input([[1] * 9000, [1] * 9001, [1] * 8999], shape=(9000, 3))}, 400, "ragged"),
        ({"json": one_input([[1, 2], [3, 4], [5, 6]])}, 400, "nested as [3, 2]"),
        ({"content": json.dumps({**one_input([1] * 6), "id": "\ud800"})}, 400, "surrogate"),
        ({"content": json.dumps(one_input(["\ud800"] * 6, "BYTES"))}, 400, "surrogate \\ud800"),
        ({"content": json.dumps(one_input(["\udc80"] * 6, "BYTES"))}, 400, "surrogate \\udc80"),
        ({"content": json.dumps(one_input([1] * 6, name="\ud800"))}, 400, "expected each of"),
        ({"content": bytes(20), "headers": RAW}, 400, "a multiple of 12 bytes, found 20"),
        ({"json": one_input([], "BYTES", (2**20 + 1,))}, 400, "at most 1048576 strings"),
        ({"json": one_input(["1"] * 6)}, 400, "found a str"),
        ({"json": one_input([10**400] * 6)}, 400, "does not fit"),
        ({"json": one_input([300] * 6, "UINT8")}, 400, "does not fit UINT8"),
        ({"json": one_input([1] * 6, "INT32")}, 400, "expected float32[n, 3], found int32"),
        ({"json": one_input([1] * 6, "FP99")}, 400, "'datatype'"),
        ({"json": one_input([1] * 6, shape=(3, 2))}, 400, "found float32[3, 2]"),
        ({"json": one_input([1] * 6, shape=(-2, -3))}, 400, "'shape'"),
        ({"json": one_input([], shape=(0, 2**62, 2**62))}, 400, "do not make shape"),
        ({"json": {**one_input([1] * 6), "outputs": [{"name": "z"}]}}, 400, "unknown output 'z'"),
        (binary(24, bytes(20)), 400, "20 bytes are left"),
        (binary(20, bytes(20)), 400, "needs 24 bytes"),
        (binary(24, bytes(28)), 400, "4 bytes follow"),
        ({"content": b"{}", "headers": {"Inference-Header-Content-Length": "9"}}, 400, "0 to 2"),
        ({"content": b"{}", "headers": ZIPPED}, 400, "not gzip"),
        ({"content": b"{}", "headers": {"Content-Encoding": "br"}}, 415, "gzip or deflate"),
        ({"content": bytes(LIMIT + 1)}, 413, str(LIMIT)),
        ({"content": [bytes(LIMIT), b"0"]}, 413, str(LIMIT)),
        ({"content": gzip.compress(bytes(50 * LIMIT)), "headers": ZIPPED}, 413, str(LIMIT)),
    ],
)
def test_a_bad_request_is_told_its_fault(server, request_, status, cause):
    response = post(server, "affine", **request_)
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert post(server, "affine", json=one_input(X.tolist())).status_code == 200


@pytest.mark.parametrize(("length", "status"), [(10**12, b"413"), (10, b"408")])
def test_a_body_that_never_comes_is_not_waited_for(server, length, status):
    host, port = server.address.split(":")
    head = f"POST /v2/models/affine/infer HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"
    with socket.create_connection((host, int(port)), timeout=20) as connection:
        connection.sendall(head.encode())
        assert status in connection.recv(100)


def test_a_full_queue_gives_503_until_its_clients_leave(server):
    with ThreadPoolExecutor() as pool:
        stuck = [pool.submit(post, server, "endless", json=trips(2**62), timeout=3) for _ in "ab"]
        wait_for_queue(server, "endless", 2)
        refused = post(server, "endless", json=trips(1))
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert (
            httpx.get(f"http://{server.address}/v2/health/ready", trust_env=False).status_code
            == 503
        )
        assert post(server, "affine", json=one_input(X.tolist())).status_code == 200
        assert all(isinstance(it.exception(), httpx.ReadTimeout) for it in stuck)
    wait_for_queue(server, "endless", 0)
    assert post(server, "endless", json=trips(1)).json()["outputs"][0]["data"] == [1]
    assert metric(server, 'offramp_requests_total{model="endless",status="503"}') == 1


def test_a_token_guards_all_but_health(folder):
    with (
        serving(folder / "affine.onnx", OFFRAMP_TOKEN="sesame") as server,
        httpx.Client(base_url=f"http://{server.address}", trust_env=False) as web,
    ):
        assert web.get("/v2/health/ready").status_code == 200
        for path in ("/v2", "/metrics", "/v2/models/affine", "/v2/models/other/ready"):
            assert web.get(path).status_code == 401
        for token, status in [(b"sesam", 401), (b"\xe9", 401), (b"sesame", 200)]:
            headers = {"Authorization": b"Bearer " + token}
            response = post(server, "affine", json=one_input(X.tolist()), headers=headers)
            assert response.status_code == status


def test_a_token_file_is_read_as_editors_save_it(folder, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with serving(folder / "affine.onnx", "--token-file", file) as server:
        headers = {"Authorization": "Bearer sesame"}
        assert post(server, "affine", json=one_input([1] * 6), headers=headers).status_code == 200
    for text, encoding, cause in [
        ("sesame", "utf-16", "token: the token is not UTF-8"),
        ("sesame", "utf-16-le", "printable"),
        ("open\nsesame\n", "utf-8", "one line"),
    ]:
        file.write_text(text, encoding)
        test_a_server_that_cannot_start_says_why(
            folder, ["affine.onnx", "--token-file", file], cause
        )


def test_sigterm_finishes_what_is_in_flight(folder):
    patient = ["--shutdown-timeout", "120", "--run-timeout", "120"]
    with (
        serving(f"slow={folder / 'endless.onnx'}", *patient) as server,
        ThreadPoolExecutor() as pool,
    ):
        slow = pool.submit(post, server, "slow", json=trips(1_000_000), timeout=120)
        wait_for_queue(server, "slow", 1)
        server.send_signal(signal.SIGTERM)
        assert slow.result().json()["outputs"][0]["data"] == pytest.approx([0.739085])
        assert server.wait(30) == 0


def test_batched_requests_get_their_own_rows_and_their_own_errors(folder):
    def ask(i):
        x = np.full((1 + i % 3, 1 + i % 2), 7 if i == 13 else i % 3)
        return post(server, "lookup", json=one_input(x.tolist(), "INT64", x.shape))

    batching = ["--max-batch", "8", "--batch-wait", "0.3"]
    with serving(folder / "lookup.onnx", *batching) as server, ThreadPoolExecutor(32) as pool:
        for i, response in enumerate(pool.map(ask, range(64))):
            if i == 13:
                assert "out of range" in response.json()["error"]
            else:
                (y,) = response.json()["outputs"]
                assert y["shape"] == [1 + i % 3, 1 + i % 2]
                assert set(y["data"]) == {10 + 10 * (i % 3)}
        assert metric(server, "offramp_batch_requests_count") < 48


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.onnx"], "absent.onnx"),
        (["endless.onnx", "--max-batch", "4"], "one open first axis"),
        (["affine.onnx", "affine=text.onnx"], "two models are named"),
        (["affine.onnx", "--token-file", "/dev/null"], "token is empty"),
        (["affine.onnx", "--port", "99999"], "cannot listen"),
    ],
)
def test_a_server_that_cannot_start_says_why(folder, arguments, cause):
    command = [sys.executable, "-m", "offramp", "serve", "-d", "cpu", "--port", "0", *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, check=False, cwd=folder
    )
    assert done.returncode == 1
    assert cause in done.stderr
