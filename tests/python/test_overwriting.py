"""No output takes the place of an input."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from small_models import parse

import offramp

PRODUCT = parse("""g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    y = MatMul(x, w)
}""")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(PRODUCT)
    (weight,) = model.graph.initializer
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("samples").mkdir()
    for name in ("x.npy", "a=b.npy", "samples/0.npy"):
        np.save(name, np.ones((1, 2), np.float32))
    np.savez("in.npz", x=np.ones((1, 2), np.float32))
    Path("link.npz").symlink_to("m.onnx")
    Path("hard.npz").hardlink_to("m.onnx")
    Path("samples/far.onnx").symlink_to("../m.onnx")
    Path("schedule").write_text("y: tile=2\n")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def command(line, **environment):
    arguments = [sys.executable, "-m", "offramp", *line.split()]
    return subprocess.run(
        arguments, capture_output=True, text=True, check=False, env={**os.environ, **environment}
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run m.onnx -i x.npy -o m.onnx", "the model 'm.onnx'"),
        ("run m.onnx -i x.npy -o samples/../m.onnx", "the model 'm.onnx'"),
        ("run m.onnx -i x.npy -o link.npz", "the model 'm.onnx'"),
        ("run m.onnx -i x.npy -o hard.npz", "the model 'm.onnx'"),
        ("run m.onnx -i x.npy -o weights", "the model's weights"),
        ("run samples/far.onnx -i x.npy -o weights", "the model's weights"),
        ("run m.onnx -i x=a=b.npy -o a=b.npy", "the input file"),
        ("run m.onnx --inputs in.npz -o ./in.npz", "the input file"),
        ("run m.onnx -i x.npy --option halide.schedule=schedule -o schedule", "halide.schedule"),
        ("explain m.onnx --html m.onnx", "the model"),
        ("explain m.onnx --dot weights", "the model's weights"),
        ("explain m.onnx --dot out --html ./out", "two outputs"),
        ("profile m.onnx -i x.npy --trace x.npy", "the input file"),
        ("verify m.onnx --inputs in.npz -o in.onnx", "the input file 'in.npz'"),
        ("verify m.onnx -o m.onnx", "the model"),
        ("optimize m.onnx -o weights", "the model's weights"),
        ("quantize m.onnx --dynamic -o m.onnx", "the model"),
        ("quantize m.onnx --calibration samples -o samples/0.npy", "the calibration sample"),
    ],
)
def test_a_command_refuses_to_write_over_what_it_reads(line, cause):
    before = contents()
    done = command(line)
    assert done.returncode == 1
    assert cause in done.stderr
    assert contents() == before


def test_other_files_and_devices_are_written():
    Path("out.npz").write_text("old")
    assert command("run m.onnx -i x.npy -o out.npz").returncode == 0
    assert np.load("out.npz")["y"].tolist() == [[4, 6]]
    assert command("explain m.onnx --dot /dev/null --html /dev/null").returncode == 0


def test_the_python_tools_refuse_too():
    before = contents()
    with pytest.raises(offramp.InputError, match="would destroy the model's weights"):
        offramp.optimize("m.onnx", "weights")
    with pytest.raises(offramp.InputError, match="would destroy the model"):
        offramp.quantize("m.onnx", "link.npz", dynamic=True)
    assert contents() == before


def test_a_dump_spares_the_earlier_dump_that_is_being_run():
    assert command("run m.onnx -i x.npy -d cpu", OFFRAMP_DUMP="dump").returncode == 0
    before = contents()
    first = min(Path("dump").glob("*.onnx"))
    assert (
        command(f"run {first} -i x.npy -d cpu --shape x=1,2", OFFRAMP_DUMP="dump").returncode == 0
    )
    assert before.items() < contents().items()
