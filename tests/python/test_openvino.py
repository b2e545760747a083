"""The OpenVINO back end through the public API, and models in OpenVINO's own format."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from small_models import AFFINE, SPLIT, assert_agrees, parse, skip_unless_available

import offramp

# Importing OpenVINO's converter would start its telemetry.
sys.modules.setdefault("openvino.tools.ovc", None)
ov = pytest.importorskip("openvino")

ROOT = Path(__file__).parents[2]
PACKAGE = Path(ov.__file__).parent
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
FIXED = parse("fixed (float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }")


@pytest.fixture(autouse=True)
def needs_openvino(monkeypatch):
    skip_unless_available("openvino")
    monkeypatch.setenv("OFFRAMP_CACHE_DIR", "")


def as_ir(model, folder, in_fp16=False):
    (folder / "model.onnx").write_bytes(model)
    path = folder / "model.xml"
    ov.save_model(ov.Core().read_model(str(folder / "model.onnx")), str(path), in_fp16)
    return path


def build(source, output, library):
    """A shared library from tests/vendors/openvino, linked to one of OpenVINO's."""
    (linked,) = (PACKAGE / "libs").glob(f"{library}.so*")
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "-o", output]
    command += [ROOT / "tests/vendors/openvino" / source, f"-I{ROOT}/src", f"-I{PACKAGE}/include"]
    subprocess.run(
        [*command, "-Wl,--no-as-needed", linked, f"-Wl,-rpath,{linked.parent}"], check=True
    )


def test_one_unsupported_node_costs_only_itself():
    model = offramp.load(SPLIT, devices=["openvino"], fallback="allow", threads=1)
    assert [part.device for part in model.explain().partitions] == ["openvino", "cpu", "openvino"]
    x = {"x": np.eye(3, dtype=np.float32) * 2}
    assert_agrees(model.run(x)["y"], x["x"] + 8)


def test_auto_leaves_the_cpu_to_offramp():
    assert "openvino" not in [part.device for part in offramp.load(AFFINE).explain().partitions]


SPIED_RUN = """
import sys, numpy, offramp
options = {"openvino.hint": "throughput"}
for precision in ("fp32", "fp16"):
    model = offramp.load(sys.argv[1], "openvino", precision=precision, threads=3, options=options)
    x = numpy.ones((2, 3), numpy.float32)
    y = model.run({"x": x})["y"]
    assert (y == x).all()
    print(hex(x.ctypes.data), hex(y.ctypes.data), file=sys.stderr)
"""


def test_openvino_is_given_the_settings_and_the_arrays_themselves(tmp_path, monkeypatch):
    folder = tmp_path / "runtime/lib/spy"
    folder.mkdir(parents=True)
    build("spy.cpp", folder / "libopenvino_c.so", "libopenvino_c")
    monkeypatch.setenv("INTEL_OPENVINO_DIR", str(tmp_path))
    (tmp_path / "m.onnx").write_bytes(FIXED)
    command = [sys.executable, "-c", SPIED_RUN, tmp_path / "m.onnx"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    calls = run.stdout.splitlines()
    assert [call.split()[1] for call in calls if call.startswith("wrapped")] == run.stderr.split()
    assert [call[-3:] for call in calls if "INFERENCE_PRECISION_HINT" in call] == ["f32", "f16"]
    assert calls.count("CPU INFERENCE_NUM_THREADS=3") == 2
    assert calls.count("CPU PERFORMANCE_HINT=THROUGHPUT") == 2
    assert calls.count("started asynchronously") == 2


def test_a_float16_model_runs():
    halves = parse("""
        halves (float16[2, 3] x, float16[3, 2] w) => (float16[2, 2] y) {
            product = MatMul(x, w)
            y = Relu(product)
        }""")
    x = X.astype(np.float16)
    model = offramp.load(halves, "openvino", "forbid", precision="fp16")
    assert_agrees(model.run({"x": x, "w": x.T})["y"], np.maximum(x @ x.T, 0))


def test_a_missing_unit_is_named():
    with pytest.raises(offramp.DeviceError, match=r"no unit 'TPU'.*CPU"):
        offramp.load(AFFINE, devices=["openvino:TPU"])


def test_a_dumped_partition_runs(tmp_path):
    offramp.load(FIXED, devices=["openvino"], options={"openvino.dump": str(tmp_path)})
    (dumped,) = tmp_path.glob("*.xml")
    assert_agrees(offramp.load(dumped).run({"input0": X})["output0"], np.maximum(X, 0))


def test_ir_with_open_sizes_is_reshaped_for_each_run(tmp_path):
    model = offramp.load(as_ir(AFFINE, tmp_path))
    assert [(one.name, one.shape[1]) for one in model.inputs] == [("x", 3)]
    for x in (X, X[:1], X):
        outputs = model.run({"x": x})
        assert list(outputs) == ["y", "doubled"]
        assert_agrees(outputs["y"], np.maximum(2 * x + 1, 0))
    with pytest.raises(offramp.InputError, match="'x'"):
        model.run({"x": X.T})


def test_ir_with_fixed_sizes_is_reshaped_on_request(tmp_path):
    model = offramp.load(as_ir(FIXED, tmp_path), shapes={"x": (3, 2)})
    assert model.outputs[0].shape == (3, 2)
    assert [part.device for part in model.explain().partitions] == ["openvino"]
    assert_agrees(model.run({"x": X.T})["y"], np.maximum(X.T, 0))


def test_ir_with_integer_ports(tmp_path):
    largest = parse("g (int64[2, 3] x) => (int64[2, 1] y) { y = ArgMax<axis = 1>(x) }")
    x = np.int64([[1, 2**30, 3], [9, 0, 2]])
    assert offramp.load(as_ir(largest, tmp_path)).run({"x": x})["y"].tolist() == [[1], [0]]


def test_ir_with_fp16_weights(tmp_path):
    path = as_ir(AFFINE, tmp_path, in_fp16=True)
    assert 'element_type="f16"' in path.read_text()
    assert_agrees(offramp.load(path).run({"x": X})["y"], np.maximum(2 * X + 1, 0))


def test_ir_with_the_op_of_an_extension(tmp_path):
    path = as_ir(FIXED, tmp_path)
    relu, cube = 'type="ReLU" version="opset1"', 'type="Cube" version="extension"'
    path.write_text(path.read_text().replace(relu, cube))
    with pytest.raises(offramp.ModelError, match="Cube"):
        offramp.load(path)
    build("extension.cpp", tmp_path / "cube.so", "libopenvino")
    model = offramp.load(path, options={"openvino.extensions": str(tmp_path / "cube.so")})
    assert_agrees(model.run({"x": X})["y"], X**3)


def test_ir_gives_the_outputs_asked_for(tmp_path):
    outputs = offramp.load(as_ir(AFFINE, tmp_path), outputs=["doubled"]).run({"x": X})
    assert list(outputs) == ["doubled"]
    assert_agrees(outputs["doubled"], 2 * X)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"devices": ["cpu"]}, offramp.UnsupportedError, "needs openvino"),
        ({"shapes": {"z": (1,)}}, offramp.InputError, "no such input"),
        ({"outputs": ["z"]}, offramp.InputError, "no output named 'z'"),
    ],
)
def test_ir_with_options_that_do_not_fit(tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        offramp.load(as_ir(AFFINE, tmp_path), **options)


@pytest.mark.parametrize("shapes", [{}, {"x": (2, 3)}])
def test_ir_runs_on_after_its_files_are_cut(tmp_path, shapes):
    path = as_ir(AFFINE, tmp_path)
    model = offramp.load(path, shapes=shapes)
    for suffix in (".xml", ".bin"):
        os.truncate(path.with_suffix(suffix), 0)
    for x in [X] if shapes else [X, X[:1]]:
        assert_agrees(model.run({"x": x})["y"], np.maximum(2 * x + 1, 0))


def test_the_weights_of_ir_stay_in_its_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    path = as_ir(AFFINE, blobs)
    for suffix in (".xml", ".bin"):
        blob = path.with_suffix(suffix).rename(blobs / suffix[1:])
        (snapshot / f"m{suffix}").symlink_to(blob)
    assert_agrees(offramp.load(snapshot / "m.xml").run({"x": X})["doubled"], 2 * X)

    (blobs / "xml").replace(snapshot / "m.xml")
    with pytest.raises(offramp.ModelError, match=r"'m\.bin'.*leads out of the model's folder"):
        offramp.load(snapshot / "m.xml")
    (snapshot / "m.bin").unlink()
    os.mkfifo(snapshot / "m.bin")
    with pytest.raises(offramp.ModelError, match="found a pipe"):
        offramp.load(snapshot / "m.xml")


def test_ir_that_is_damaged_or_missing(tmp_path):
    path = as_ir(AFFINE, tmp_path)
    path.with_suffix(".bin").unlink()
    for damaged in (path, tmp_path / "missing.xml"):
        with pytest.raises(offramp.ModelError, match=damaged.name):
            offramp.load(damaged)
