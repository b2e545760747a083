"""inspect, explain, profile, verify and optimize, through Python."""

import itertools
import json
import math
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from onnx_models import assert_close, noise, run_onnxruntime
from small_models import AFFINE, ENDLESS, SPLIT, needs_test_device, parse

import offramp


def conv_net(batch=2, channels=4):
    graph = offramp.Graph()
    graph.add_input("x", np.float32, (batch, 3, 8, 8))
    graph.add_constant("w", noise(channels, 3, 3, 3))
    for name in ("scale", "bias", "mean", "var"):
        graph.add_constant(name, 1 + noise(channels, seed=len(name)) ** 2)
    graph.add_constant("fc", noise(64 * channels, 10))
    graph.add_node("Conv", ["x", "w"], ["c"], {"pads": [1, 1, 1, 1]}, name="conv")
    graph.add_node("BatchNormalization", ["c", "scale", "bias", "mean", "var"], ["n"], name="norm")
    graph.add_node("Relu", ["n"], ["r"], name="relu")
    graph.add_node("Flatten", ["r"], ["f"], name="flatten")
    graph.add_output(graph.add_node("MatMul", ["f", "fc"], ["y"], name="head"))
    return graph


def chain(length=12):
    graph = offramp.Graph()
    value = graph.add_input("x", np.float32, (5,))
    for i in range(length):
        value = graph.add_node(["Tanh", "Exp", "Neg"][i % 3], [value], [f"v{i}"], name=f"n{i}")
    graph.add_output(value)
    return graph


X = {"x": noise(2, 3, 8, 8)}


def test_inspect_counts_arithmetic_weights_and_activations():
    report = offramp.inspect(conv_net())
    rows = {row.node.name: row for row in report.nodes}
    assert rows["conv"].outputs[0].shape == (2, 4, 8, 8)
    assert rows["conv"].flops == 2 * (2 * 4 * 8 * 8) * (3 * 3 * 3)
    assert rows["head"].flops == 2 * 2 * 256 * 10
    assert rows["flatten"].flops == 0
    assert rows["conv"].weight_bytes == 4 * 4 * 27
    assert report.weight_bytes == 4 * (4 * 27 + 16 + 2560)
    assert report.op_counts["Conv"] == 1
    assert report.peak_activation_bytes == 2 * 4 * (2 * 4 * 8 * 8)
    assert "float32[2, 4, 8, 8]" in str(report)


def test_inspect_leaves_open_what_needs_a_shape():
    assert offramp.inspect(conv_net("n")).flops is None
    assert offramp.inspect(conv_net("n")).nodes[0].outputs[0].shape == ("n", 4, 8, 8)
    pinned = offramp.inspect(conv_net("n"), shapes={"x": (2, 3, 8, 8)})
    assert pinned.flops == offramp.inspect(conv_net()).flops


def test_inspect_does_not_run_or_open_devices():
    model = parse("""g (float[4] x) => (int64[1, n] y, float[1, n] z) {
        y = NonZero(x)
        z = Cast<to = 1>(y)
    }""")
    report = offramp.inspect(model, devices=["abacus"])
    assert report.peak_activation_bytes is None
    assert report.nodes[1].outputs[0].dtype == np.float32


def fused(model):
    return [[node.name for node in fusion.nodes] for fusion in model.explain().fusions]


def test_explain_says_what_was_fused():
    # With AVX-512, four channels would take `conv planes`, which fuses no activation.
    model = offramp.load(conv_net(channels=8))
    assert any({"conv", "norm", "relu"} <= set(names) for names in fused(model))


def test_a_fused_group_is_told_once_by_its_main_kernel():
    graph = offramp.Graph()
    graph.add_input("x", np.float32, (1, 3, 32, 32))
    graph.add_constant("w", noise(16, 3, 3, 3))
    graph.add_node("Conv", ["x", "w"], ["c"], {"pads": [1, 1, 1, 1], "strides": [2, 2]})
    graph.add_node("Sigmoid", ["c"], ["s"])
    graph.add_output(graph.add_node("Mul", ["c", "s"], ["y"]))
    model = offramp.load(graph, "cpu")
    assert len(model.profile({"x": noise(1, 3, 32, 32)}, 1).steps) > 1
    (fusion,) = model.explain().fusions
    assert fusion.kernel.startswith("conv")
    assert str(model.explain()).startswith(
        "The model runs 3 nodes on cpu, in 1 partition.\nNothing"
    )


@needs_test_device
def test_explain_leads_with_what_may_be_slow():
    model = offramp.load(SPLIT, "test", "allow", options={"test.refuse": "Det"})
    assert str(model.explain()).splitlines()[:4] == [
        "The model runs 2 nodes on test and 1 node on cpu, in 3 partitions.",
        "These fell back to the CPU: 1 Det.",
        "These run on the plain evaluators, which are slow: 1 Det.",
        "Data moves to or from a device in 4 transfers, 112 B in all.",
    ]


def test_a_profile_sums_the_trips_of_a_loop():
    model = offramp.load(ENDLESS, "cpu")
    profile = model.profile({"trips": 500}, 1)
    assert [node.op for node in model.explain().on_host] == ["Loop"]
    assert len(profile.to_table().splitlines()) > len(profile.steps) >= 500
    slowest = str(profile).partition("The slowest steps")[2]
    assert len(str(profile).splitlines()) < 15
    assert " 500 " in next(line for line in slowest.splitlines() if line.endswith("z"))


def test_explain_shows_the_devices_fusions_once_a_run_gave_the_shapes():
    model = offramp.load(conv_net("n", channels=8), devices="cpu")
    assert ["conv", "norm"] in fused(model)
    model.run(X)
    assert any("relu" in names for names in fused(model))


HOSTILE = '</script><img src=x onerror=alert(1)>"\\N&lt;\n\udcff'


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_dot():
    graph = offramp.Graph()
    graph.add_input(HOSTILE, np.float32, (2,))
    graph.add_output(graph.add_node("Relu", [HOSTILE], ["y"], name=HOSTILE + "\\"))
    dot = offramp.load(graph).explain().to_dot()
    drawn = subprocess.run(["dot", "-Tjson"], input=dot.encode(), capture_output=True, check=True)
    objects = json.loads(drawn.stdout)["objects"]
    texts = [part["text"] for it in objects for part in it["_ldraw_"] if "text" in part]
    assert len(objects) == 2
    assert HOSTILE.replace("\n\udcff", "?\ufffd") + "\\" in texts


@needs_test_device
def test_profile_has_transfers_and_costs():
    model = offramp.load(SPLIT, devices="test", fallback="allow", options={"test.refuse": "Det"})
    profile = model.profile({"x": noise(3, 3)}, runs=3)
    assert [step.bytes for step in profile.steps if step.kernel == "upload"] == [36, 4]
    relu = next(step for step in profile.steps if step.nodes and step.nodes[0].name == "before")
    assert (relu.device, relu.flops, relu.bytes) == ("test", 9, 72)
    spans = [e for e in json.loads(profile.to_trace())["traceEvents"] if e["ph"] == "X"]
    assert len(spans) == len(profile.steps)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(spans))


def test_profile_accounts_for_the_run_and_the_arithmetic():
    graph = offramp.Graph()
    value = graph.add_input("x", np.float32, (128, 512))
    for i in range(4):
        graph.add_constant(f"w{i}", noise(512, 512, seed=i) / 23)
        value = graph.add_node("MatMul", [value, f"w{i}"], [f"v{i}"])
    graph.add_output(value)
    model = offramp.load(graph, devices="cpu", threads=1)
    # A busy machine can spoil any one profile.
    for _ in range(10):
        profile = model.profile({"x": noise(128, 512)}, runs=21)
        share = sum(step.seconds for step in profile.steps) / profile.run_seconds
        if abs(share - 1) < 0.05:
            break
    assert share == pytest.approx(1, abs=0.05)
    assert sum(step.flops for step in profile.steps) == pytest.approx(offramp.inspect(graph).flops)


def test_verify_passes_a_sound_device():
    result = offramp.verify(conv_net(), X, devices="cpu")
    assert (result.passed, result.fault) == (True, None)
    assert result.outputs[0].error < 1e-5


@needs_test_device
@pytest.mark.parametrize(
    ("fault", "node", "most_nodes"),
    [("miscompute", "n7", 1), ("miscompute", "n0", 1), ("make_nan", "n4", 1)],
)
def test_verify_names_a_planted_fault_and_reproduces_it(fault, node, most_nodes):
    options = {"devices": "test", "options": {f"test.{fault}": node}}
    result = offramp.verify(chain(), {"x": noise(5)}, **options)
    assert not result.passed
    assert (result.fault.node.name, result.fault.device) == (node, "test")
    assert result.fault.result.non_finite == (fault == "make_nan")
    assert math.isinf(result.outputs[0].error) == (fault == "make_nan")

    small = onnx.load_from_string(result.fault.reproducer)
    onnx.checker.check_model(small, full_check=True)
    assert len(small.graph.node) == most_nodes
    again = (result.fault.reproducer, result.fault.reproducer_inputs)
    assert offramp.verify(*again, **options).fault.node.name == node
    assert offramp.verify(*again, devices="test").passed


@needs_test_device
def test_verify_finds_a_fault_that_hides_when_the_value_is_looked_at():
    options = {"devices": "test", "options": {"test.miscompute_fused": "n7"}}
    fault = offramp.verify(chain(), {"x": noise(5)}, **options).fault
    assert fault.node.name == "n8"
    assert [n.name for n in onnx.load_from_string(fault.reproducer).graph.node] == ["n7", "n8"]


@needs_test_device
def test_a_reproducer_keeps_weights_as_weights():
    options = {"devices": "test", "options": {"test.miscompute": "head"}}
    small = onnx.load_from_string(offramp.verify(conv_net(), X, **options).fault.reproducer)
    assert [it.name for it in small.graph.initializer] == ["fc"]
    assert [it.name for it in small.graph.input] == ["f"]


@pytest.mark.parametrize("name", ["out.onnx", "out.pbtxt"])
def test_optimize_writes_standard_onnx(tmp_path, name):
    conv_net("n").save(tmp_path / "in.onnx")
    offramp.optimize(tmp_path / "in.onnx", tmp_path / name)
    if name.endswith(".pbtxt"):
        written = text_format.Parse((tmp_path / name).read_text(), onnx.ModelProto())
    else:
        written = onnx.load(tmp_path / name)
    onnx.checker.check_model(written, full_check=True)
    assert "BatchNormalization" not in [node.op_type for node in written.graph.node]
    assert_close(run_onnxruntime(written, X), run_onnxruntime(onnx.load(tmp_path / "in.onnx"), X))


def test_dump_saves_each_phase_and_partition(tmp_path, monkeypatch):
    monkeypatch.setenv("OFFRAMP_DUMP", str(tmp_path / "dump"))
    offramp.load(conv_net(), devices="cpu")
    files = sorted((tmp_path / "dump").glob("*.onnx"))
    labels = [file.stem.partition("-")[2] for file in files]
    assert labels == [
        "import",
        "clean",
        "merge",
        "raise",
        "layout",
        "absorb",
        "clean",
        "partition-cpu",
    ]
    assert len(onnx.load(files[0]).graph.node) > len(onnx.load(files[-1]).graph.node)
    assert "Conv" in files[0].with_suffix(".txt").read_text()


def test_the_log_level_comes_from_the_environment(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(AFFINE)
    command = [sys.executable, "-m", "offramp", "explain", tmp_path / "m.onnx", "-d", "cpu"]
    assert not subprocess.run(command, capture_output=True, check=True).stderr
    monkeypatch.setenv("OFFRAMP_LOG", "debug")
    assert b"simplified graph" in subprocess.run(command, capture_output=True, check=True).stderr
