"""Ray Data and Ray Serve on a local cluster of two nodes."""

import os
import signal
import socket
import sys
import time

import numpy as np
import pytest
from small_models import AFFINE, parse

# No reports to anyone, and no address but the loopback one.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
ray = pytest.importorskip("ray")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 3, "num_gpus": 0, "object_store_memory": 200 << 20}
    nodes = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    nodes.add_node(**node)
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    ray.init(nodes.address)
    yield
    ray.shutdown()
    nodes.shutdown()


def test_every_row_comes_out_once_though_a_worker_is_killed(tmp_path):
    from offramp.ray import Predictor

    class Doomed(Predictor):
        def __call__(self, batch):
            outputs = super().__call__(batch)
            if 1000 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.1)
            facts = {
                "node": ray.get_runtime_context().get_node_id(),
                "device": self.model.explain().devices[0].description,
            }
            return {**outputs, **{key: [it] * len(batch["id"]) for key, it in facts.items()}}

    def add_input(batch):
        return {**batch, "x": np.repeat(batch["id"][:, None], 3, axis=1).astype(np.float32)}

    data = ray.data.range(2000, override_num_blocks=40).map_batches(add_input).materialize()
    rows = data.map_batches(
        Doomed,
        fn_constructor_args=[AFFINE],
        batch_size=25,
        num_cpus=2,
        compute=ray.data.ActorPoolStrategy(size=2),
    ).take_all()

    assert (tmp_path / "killed").exists()
    assert sorted(row["id"] for row in rows) == list(range(2000))
    assert all((row["doubled"] == 2 * row["id"]).all() and "x" not in row for row in rows)
    assert len({row["node"] for row in rows}) == 2
    assert all("2 threads" in row["device"] for row in rows)


def predict(model, data, **options):
    from offramp.ray import Predictor

    actors = ray.data.ActorPoolStrategy(size=1)
    scored = data.map_batches(Predictor, fn_constructor_args=[model], compute=actors, **options)
    return sorted(scored.take_all(), key=lambda row: row["id"])


def test_parquets_list_columns_go_in(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet

    columns = {
        "id": [0, 1, 2],
        "tokens": [[1, 2], [3], [4, 5]],
        "fixed": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        "grid": [[[0.5, 1], [2, 3]], [[4, 5], [6, 7]], [[8, 9], [10, 11]]],
        "words": [["a", "b"], ["c", "d"], ["e", "f"]],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "rows.parquet")
    model = parse("""
        g (int64[n, k] tokens, float[n, 2] fixed, float[n, 2, 2] grid, string[n, 2] words)
        => (int64[n, k] a, float[n, 2] b, float[n, 2, 2] c, string[n, 2] d) {
            a = Neg(tokens)  b = Neg(fixed)  c = Neg(grid)  d = StringConcat(words, words)
        }""")
    rows = predict(model, ray.data.read_parquet(str(tmp_path / "rows.parquet")), batch_size=3)
    assert [list(row["a"]) for row in rows] == [[-1, -2], [-3], [-4, -5]]
    assert [list(row["b"]) for row in rows] == [[-1, -2], [-3, -4], [-5, -6]]
    assert rows[0]["c"].tolist() == [[-0.5, -1], [-2, -3]]
    assert list(rows[2]["d"]) == ["ee", "ff"]


@pytest.mark.parametrize(
    ("cell", "cause"), [(None, "found null"), ([[1.0, 2.0], [3.0]], "differ in length")]
)
def test_a_cell_that_is_no_tensor_is_named(cell, cause):
    from offramp import InputError, _columns

    column = np.array([[[1.0]], cell], object)
    with pytest.raises(InputError, match=f"column 'x', row 1 .* {cause}"):
        _columns.to_rows("x", column)


def test_a_rows_answer_does_not_depend_on_its_batch():
    model = parse("g (float[n] x) => (float[n] y) { top = ReduceMax(x)  y = Div(x, top) }")
    data = ray.data.from_items([{"id": i, "x": 1.0 + i} for i in range(4)], override_num_blocks=1)
    assert [row["y"] for row in predict(model, data, batch_size=4)] == [1] * 4


def test_the_server_runs_as_a_deployment():
    import httpx
    import tritonclient.http as triton
    from ray import serve
    from servers import triton_input

    from offramp.ray import deployment
    from offramp.serve import Settings

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    serve.run(deployment({"affine": AFFINE}, Settings(max_batch=4), num_replicas=2))
    with triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
        assert client.is_model_ready("affine")
        for i in range(20):
            x = np.full((1, 3), i, np.float32)
            found = client.infer("affine", [triton_input("x", x)]).as_numpy("doubled")
            np.testing.assert_array_equal(found, 2 * x)
    bad = httpx.post(f"http://127.0.0.1:{port}/v2/models/affine/infer", json={}, trust_env=False)
    assert (bad.status_code, bad.json()) == (400, {"error": "expected 'inputs' as a list"})
    serve.shutdown()
