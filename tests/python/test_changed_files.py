"""Nothing that is done to a model's files changes a result, stops a run, or ends the process."""

import itertools
import os
import resource
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import DEVICES, assert_close, ints, load, make_model, noise, parse, port
from small_models import needs_test_device

import offramp

W, V, X = noise(64, 64), noise(64, 64, seed=1), noise(3, 64)
OTHER = {"x": noise(5, 64), "i": ints(63, 0, 7), "c": np.array(False), "n": np.array(2)}
PORTS = "(float[b, 64] x, int64[k] i, bool c, int64 n) => (float[] y)"
FEEDS = [{"x": X, "i": ints(1), "c": np.array(True), "n": np.array(1)}, OTHER]

BODIES = {
    "packed": "y = MatMul(x, w)",
    "table": "y = Gather(w, i)",
    "tied": "e = Gather(w, i)  t = Transpose(w)  y = MatMul(e, t)",
    "in place": "m = ReduceMax <keepdims = 0> (x)  y = Mul(m, w)",
    "folded": "s = Add(w, v)  y = MatMul(x, s)",
    "output": "y = Identity(w)",
    "on the host": "s = SequenceConstruct(w, v)  p = Cast <to = 7> (c)  y = SequenceAt(s, p)",
    "branches": """y = If(c) <then_branch = a () => (float[] p) { p = MatMul(x, w) },
                              else_branch = b () => (float[] q) { r = Gather(v, i)
                                                                  q = MatMul(r, w) }>""",
    "loop": """y = Loop(n, "", x) <body = a (int64 j, bool d, float[] s) => (bool e, float[] t) {
                   e = Identity(d)  t = MatMul(s, w) }>""",
    "deferred": "e = Gather(w, i)  s = Squeeze(e)  y = MatMul(s, v)",
    "deferred constant": "e = Gather(w, i)  s = Squeeze(e)  u = own.Weigh(s)  y = Neg(u)",
}


def weighted(body):
    model = parse(f"g {PORTS} {{ {body} }}")
    model.graph.initializer.extend(
        [numpy_helper.from_array(W, "w"), numpy_helper.from_array(V, "v")]
    )
    if "own." in body:
        nodes = [
            helper.make_node("Constant", [], ["k"], value=numpy_helper.from_array(V)),
            helper.make_node("MatMul", ["a", "k"], ["b"]),
        ]
        function = helper.make_function("own", "Weigh", ["a"], ["b"], nodes, model.opset_import)
        model.functions.append(function)
        model.opset_import.append(helper.make_opsetid("own", 1))
    return model


def save(model, folder, external=False):
    """Returns the model's path, and that of the file with the weights."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, folder / "m.onnx", save_as_external_data=external, location="m.data")
    return folder / "m.onnx", folder / ("m.data" if external else "m.onnx")


def overwrite(path):
    """In place, and leaving the size and the time of modification as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"\x3c" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    os.truncate(path, 0)


def assert_same_results(model, original, all_feeds=FEEDS):
    for feeds in all_feeds:
        assert_close(model.run(feeds)["y"], load(original, "reference").run(feeds)["y"])


@pytest.mark.parametrize("damage", [overwrite, truncate])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", BODIES)
def test_runs_never_read_the_files(tmp_path, name, device, external, damage):
    original = weighted(BODIES[name])
    path, weights = save(original, tmp_path, external)
    model = offramp.load(path, device)
    damage(path)
    damage(weights)
    assert_same_results(model, original)
    model.release_memory()
    assert_same_results(model, original)
    assert model.explain().graph == load(original, device).explain().graph
    model.profile(OTHER, runs=1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["packed", "tied", "in place", "branches", "loop", "deferred"])
def test_runs_never_read_weights_of_16_bits(tmp_path, name, device):
    text = f"g {PORTS} {{ {BODIES[name]} }}".replace("float[", "float16[")
    original = parse(text)
    for key, weights in {"w": W, "v": V}.items():
        original.graph.initializer.append(numpy_helper.from_array(weights.astype("f2"), key))
    path, _ = save(original, tmp_path)
    model = offramp.load(path, device)
    overwrite(path)
    for feeds in FEEDS:
        expected = load(original, device).run(feeds)["y"]
        np.testing.assert_array_equal(model.run(feeds)["y"], expected)


@needs_test_device
def test_a_partition_that_fails_later_moves_on_without_the_file(tmp_path):
    original = weighted(BODIES["packed"])
    path, _ = save(original, tmp_path)
    model = offramp.load(path, "test", fallback="allow", options={"test.fail_specialise": "MatMul"})
    assert [part.device for part in model.explain().partitions] == ["test"]
    truncate(path)
    assert_same_results(model, original)
    assert [part.device for part in model.explain().partitions] == ["cpu"]


def test_a_table_in_an_attribute_is_kept(tmp_path):
    keys = np.arange(1000, dtype=np.int64)
    tables = {"keys_tensor": keys, "values_tensor": -keys, "default_tensor": ints(7)}
    tables = {name: numpy_helper.from_array(table) for name, table in tables.items()}
    node = helper.make_node("LabelEncoder", ["i"], ["y"], domain="ai.onnx.ml", **tables)
    original = make_model([node], [port("i", ints(0, 0))], ["y"], opsets={"": 18, "ai.onnx.ml": 4})
    path, _ = save(original, tmp_path)
    model = offramp.load(path, "cpu")
    truncate(path)
    assert_close(model.run({"i": ints(999, 1000)})["y"], ints(-999, 7))


def test_a_default_is_replaced_without_the_file(tmp_path):
    original = weighted("h = MatMul(x, w)  y = MatMul(h, v)")
    original.graph.input.append(port("v", V))
    path, _ = save(original, tmp_path)
    model = offramp.load(path, "cpu")
    truncate(path)
    assert_close(model.run(FEEDS[0] | {"v": W})["y"], X @ W @ W)


@pytest.mark.parametrize("damage", [overwrite, truncate])
@pytest.mark.parametrize("external", [False, True])
def test_what_needs_the_file_again_says_that_it_changed(tmp_path, external, damage):
    original = weighted("h = MatMul(x, w)  y = MatMul(h, v)")
    original.graph.initializer.append(numpy_helper.from_array(W, "unused"))
    del original.graph.input[1:]  # A model with scalar inputs keeps a copy of its file.
    feeds = [{"x": feed["x"]} for feed in FEEDS]
    path, weights = save(original, tmp_path, external)
    model = offramp.load(path, "cpu")
    assert_close(model.weight("w"), W)
    damage(weights)
    with pytest.raises(offramp.ModelError, match=f"{weights.name}' has changed"):
        model.weight("w")
    with pytest.raises(offramp.ModelError, match="has changed"):
        model.set_weights({"v": W})
    assert_same_results(model, original, feeds)
    model.set_weights({"w": V, "v": W})
    assert_close(model.run(feeds[0])["y"], X @ V @ W)
    with pytest.raises(offramp.ModelError, match="has changed"):
        model.weight("unused")


def test_a_file_that_is_replaced_by_renaming_is_still_read(tmp_path):
    path, _ = save(weighted("h = MatMul(x, w)  y = MatMul(h, v)"), tmp_path)
    model = offramp.load(path, "cpu")
    (tmp_path / "new").write_bytes(b"another model")
    (tmp_path / "new").replace(path)
    model.set_weights({"v": W})
    assert_close(model.run(FEEDS[0])["y"], X @ W @ W)


@pytest.mark.parametrize("damage", [overwrite, truncate])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["packed", "table", "tied", "branches"])
def test_a_change_during_the_load_is_an_error(tmp_path, name, external, damage):
    original = weighted(BODIES[name].replace("y =", "z =") + " y = Hook(z)")
    path, weights = save(original, tmp_path, external)

    def infer(z):
        damage(weights)
        return [(z.dtype, z.shape)]

    hook = offramp.CustomOp("Hook", infer, lambda z: [z])
    with pytest.raises(offramp.ModelError, match="has changed"):
        offramp.load(path, "cpu", custom_ops=[hook])


def sum_of_products(count, weight):
    nodes = [helper.make_node("MatMul", ["x", f"w{i}"], [f"p{i}"]) for i in range(count)]
    nodes.append(helper.make_node("Sum", [f"p{i}" for i in range(count)], ["y"]))
    weights = {f"w{i}": weight for i in range(count)}
    return make_model(nodes, [port("x", weight[:1])], ["y"], weights)


def test_a_model_may_have_more_files_than_can_be_open(tmp_path):
    model = sum_of_products(400, W)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (300, limits[1]))
    try:
        loaded = offramp.load(tmp_path / "m.onnx", "cpu")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_close(loaded.weight("w399"), W)
    truncate(tmp_path / "w399")
    assert_close(loaded.run({"x": X[:1]})["y"], 400 * X[:1] @ W)
    with pytest.raises(offramp.ModelError, match="w399' has changed"):
        loaded.weight("w399")


LARGE = noise(1024, 1024)
MEASURED_RUN = """
import os, sys, numpy, offramp
def resident(field):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if field in line)
before = resident("VmRSS")
model = offramp.load(sys.argv[1], "cpu", threads=1)
os.truncate(sys.argv[1], 0)
x = {"x": numpy.ones((1, 1024), "float32")}
first = model.run(x)["y"]
print(resident("VmHWM") - before)
if sys.argv[2] == "defaults":
    x["w0"] = numpy.zeros((1024, 1024), "float32")
numpy.save(sys.argv[1] + ".npy", [first.ravel(), model.run(x)["y"].ravel()])
"""


@pytest.mark.parametrize(
    ("kind", "has_room"),
    [("plain", False), *itertools.product(["defaults", "deferred"], [True, False])],
)
def test_packed_weights_are_not_resident_twice(tmp_path, kind, has_room):
    """Unless a run may need them again, and there is nowhere to copy the file to."""
    model = sum_of_products(24, LARGE)
    if kind == "defaults":
        model.graph.input.append(port("w0", LARGE))
    if kind == "deferred":
        model.graph.input[0].CopyFrom(port("x", LARGE, open_sizes=True))
        for node in model.graph.node[:-1]:
            node.input[0] = "squeezed"
        model.graph.node.insert(0, helper.make_node("Squeeze", ["x"], ["squeezed"]))
    path, _ = save(model, tmp_path)
    folder = tmp_path / "temporary"
    if has_room:
        folder.mkdir()
    command = [sys.executable, "-c", MEASURED_RUN, path, kind]
    growth = int(subprocess.check_output(command, env=os.environ | {"TMPDIR": str(folder)}))
    assert (growth < 1.3 * 24 * LARGE.nbytes) == (has_room or kind == "plain")
    counts = np.array([[24], [23 if kind == "defaults" else 24]], np.float32)
    assert_close(np.load(f"{path}.npy"), counts * LARGE.sum(axis=0))
    assert not list(tmp_path.glob("temporary/*"))
