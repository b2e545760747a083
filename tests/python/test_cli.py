import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import pytest
from PIL import Image, ImageOps
from small_models import AFFINE, SPLIT, device_info, identity, needs_test_device, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").write_bytes(AFFINE)
    np.save("x.npy", X)
    return tmp_path


def offramp(*arguments, status=0):
    command = [sys.executable, "-m", "offramp", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == status, done.stderr
    assert not (status and done.stdout)
    return done.stderr if status else done.stdout


def run(*arguments):
    offramp("run", *arguments, "-o", "out.npz")
    return np.load("out.npz")


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f4"), X.astype("f8"), X[:0]])
def test_run_reads_npy(array):
    np.save("x.npy", array)
    np.testing.assert_array_equal(run("m.onnx", "--input", "x=x.npy")["doubled"], 2 * array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_run_reads_npz(save):
    save("all in.npz", x=X)
    np.testing.assert_array_equal(run("--inputs", "all in.npz", "m.onnx")["doubled"], 2 * X)


def test_run_reads_an_onnx_tensor_and_needs_no_name_for_a_sole_input(workspace):
    (workspace / "x.pb").write_bytes(onnx.numpy_helper.from_array(X).SerializeToString())
    np.testing.assert_array_equal(run("m.onnx", "-i", "x.pb")["doubled"], 2 * X)


def test_run_passes_strings_and_scalars(workspace):
    for element_type, shape, array in [("string", "2", ["é三😀", ""]), ("int64", "", 7)]:
        (workspace / "m.onnx").write_bytes(identity(element_type, shape))
        np.save("x.npy", np.array(array))
        assert run("m.onnx", "-i", "x.npy")["y"].tolist() == array


def test_run_prints_a_summary_or_json():
    assert "float32[2, 3]  -4 -2 0 2 4 ..." in offramp("run", "m.onnx", "-i", "x.npy")
    report = json.loads(offramp("run", "m.onnx", "-i", "x.npy", "--outputs", "inner", "--json"))
    statistics = {"min": -3, "max": 7, "mean": 2, "nans": 0}
    assert report == {
        "outputs": [{"name": "inner", "dtype": "float32", "shape": [2, 3]} | statistics]
    }
    np.save("x.npy", np.float32([[1, np.nan, 4]]))
    assert "from 2 to 8, mean 5, 1 NaN" in offramp("run", "m.onnx", "-i", "x.npy")


def test_a_pickled_entry_spoils_only_itself():
    np.savez("all.npz", notes=np.array({"by": "me"}), x=X)
    for option in ("--inputs", "--input"):
        np.testing.assert_array_equal(run("m.onnx", option, "all.npz")["doubled"], 2 * X)
    np.savez("all.npz", x=np.array({"by": "me"}), other=X)
    for option in ("--inputs", "--input"):
        assert "array 'x'" in offramp("run", "m.onnx", option, "all.npz", status=1)


@pytest.mark.parametrize("text", [b"ant\nbee\ncat\n", b"\xef\xbb\xbfant\r\nbee \r\ncat\r\n\r\n"])
def test_top_names_the_classes(workspace, text):
    (workspace / "labels.txt").write_bytes(text)
    (workspace / "m.onnx").write_bytes(identity("float", "n, c, 1, 1"))
    np.save("x.npy", np.float32([[5, np.nan, 7], [0, 2, 1]])[..., None, None])
    arguments = ["run", "m.onnx", "-i", "x.npy", "--labels", "labels.txt"]
    (y,) = json.loads(offramp(*arguments, "--top", "2", "--json"))["outputs"]
    assert [[it["label"] for it in row] for row in y["top"]] == [["cat", "ant"], ["bee", "cat"]]
    assert "row 0\n    7  2  cat\n    5  0  ant\n" in offramp(*arguments)
    np.save("x.npy", np.zeros((1, 4, 1, 1), np.float32))
    assert "3 labels, but no output has as many classes: 'y' has 4" in offramp(*arguments, status=1)


def test_the_output_is_what_its_extension_says(workspace):
    offramp("run", "m.onnx", "-i", "x.npy", "--outputs", "doubled", "-o", "y.NPY")
    np.testing.assert_array_equal(np.load("y.NPY"), 2 * X)
    for name, message in [("y.txt", ".npz, .npy, .png"), ("y.npy", "there are 2")]:
        assert message in offramp("run", "m.onnx", "-i", "x.npy", "-o", name, status=1)
        assert not (workspace / name).exists()


PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 4), np.uint8)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_run_reads_png_in_the_inputs_layout(workspace, mode):
    image = Image.fromarray(PIXELS[..., :3]).convert(mode)
    image.save("x.png")
    rgb = np.asarray(image.convert("RGB"))
    (workspace / "m.onnx").write_bytes(identity("float", "n, 3, h, w"))
    np.testing.assert_array_equal(run("m.onnx", "-i", "x.png")["y"][0], rgb.transpose(2, 0, 1))
    (workspace / "m.onnx").write_bytes(identity("uint8", "h, w, 3"))
    np.testing.assert_array_equal(run("m.onnx", "-i", "x.png")["y"], rgb)


def test_run_scales_a_16_bit_png_to_8(workspace):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("x.png")
    (workspace / "m.onnx").write_bytes(identity("float", "n, 1, h, w"))
    np.testing.assert_array_equal(run("m.onnx", "-i", "x.png")["y"][0, 0], PIXELS[..., 0])


def test_a_16_bit_png_keeps_its_fraction(workspace):
    depths = np.uint16([[0, 1, 100], [200, 40000, 65535]])
    Image.fromarray(depths).save("x.png")
    (workspace / "m.onnx").write_bytes(identity("float", "n, 1, h, w"))
    np.testing.assert_allclose(run("m.onnx", "-i", "x.png")["y"][0, 0], depths / 257, rtol=1e-6)
    y = run("m.onnx", "-i", "x.png", "--scale", "257")["y"]
    np.testing.assert_allclose(y[0, 0], depths, rtol=1e-6)
    (workspace / "m.onnx").write_bytes(identity("uint8", "h, w"))
    assert run("m.onnx", "-i", "x.png")["y"].tolist() == [[0, 0, 0], [1, 156, 255]]
    Image.fromarray(np.full((8, 8), 100, np.uint16)).save("x.png")
    (workspace / "m.onnx").write_bytes(identity("float", "1, 3, 2, 2"))
    y = run("m.onnx", "-i", "x.png", "--resize", "stretch")["y"]
    np.testing.assert_allclose(y, np.full((1, 3, 2, 2), 100 / 257), rtol=1e-6)


@pytest.mark.parametrize(("steps", "largest"), [([], 100 / 257), (["--scale", "257"], 100)])
def test_so_does_one_that_calibrates(workspace, steps, largest):
    conv = "g (float[n, 1, 2, 2] x) => (float[n, 1, 2, 2] y) <float[1, 1, 1, 1] w = {2}>"
    (workspace / "m.onnx").write_bytes(parse(conv + "{ y = Conv(x, w) }"))
    (workspace / "samples").mkdir()
    Image.fromarray(np.uint16([[0, 30], [60, 100]])).save("samples/depth.png")
    settings = ["--calibration", "samples", "--method", "minmax", "--input-dtype", "uint8"]
    offramp("quantize", "m.onnx", "-o", "q.onnx", "-d", "cpu", *settings, *steps)
    (x,) = json.loads(offramp("inspect", "q.onnx", "--json"))["inputs"]
    assert x["quantization"]["scale"] == pytest.approx(largest / 255)


@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_run_turns_a_photo_upright(workspace, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS[..., 0]).save(name, exif=exif, quality=100)
    (workspace / "m.onnx").write_bytes(identity("float", "h, w"))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    # JPEG decoders may differ by a level.
    np.testing.assert_allclose(run("m.onnx", "-i", name)["y"], expected, atol=1)


def test_bench_makes_up_inputs():
    report = json.loads(offramp("bench", "m.onnx", "--shape", "x=5,3", "--runs", "7", "--json"))
    assert (report["inputs"], report["runs"]) == ({"x": [5, 3]}, 7)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert "peak memory" in offramp("bench", "m.onnx", "--seconds", "0.01")


def test_profile_lists_steps():
    report = json.loads(offramp("profile", "m.onnx", "--seconds", "0.01", "--json"))
    assert report["total_ms"] == pytest.approx(sum(step["ms"] for step in report["steps"]))
    assert "By kernel" in offramp("profile", "m.onnx", "--runs", "1", "--html", "page.html")
    assert '"total_ms"' in Path("page.html").read_text()
    lines = offramp("profile", "m.onnx", "--runs", "1", "--steps").splitlines()
    assert len(lines) == len(report["steps"]) + 4


def test_inspect_takes_shapes():
    report = json.loads(offramp("inspect", "m.onnx", "--shape", "x=5,3", "--json"))
    assert report["nodes"][0]["outputs"][0]["shape"] == [5, 3]
    assert report["op_counts"] == {"Add": 1, "Mul": 1, "Relu": 1}
    assert "float32[n, 3]" in offramp("inspect", "m.onnx")


def test_reports_go_to_a_file_or_are_printed(workspace):
    assert offramp("explain", "m.onnx", "--dot").startswith("digraph")
    assert "Partitions" in offramp("explain", "m.onnx", "--html", "page.html")
    assert (workspace / "page.html").read_text().startswith("<!doctype html>")
    offramp("profile", "m.onnx", "--runs", "1", "--trace", "trace.json")
    assert json.loads((workspace / "trace.json").read_text())["traceEvents"]
    assert "absent/page.html" in offramp(
        "explain", "m.onnx", "--html", "absent/page.html", status=1
    )


@needs_test_device
def test_verify_exits_with_1_and_saves_a_reproducer(workspace):
    assert "agrees" in offramp("verify", "m.onnx", "-i", "x.npy")
    (workspace / "m.repro.onnx").write_text("someone's own")
    faulty = ["--device", "test", "--option", "test.miscompute=inner"]
    for model in (["m.onnx"], ["m.repro2.onnx", "--inputs", "m.repro2.npz"]):
        command = [sys.executable, "-m", "offramp", "verify", *model, *faulty]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 1
        assert "first node that differs is 'inner' (Add), on test" in done.stdout
    assert (workspace / "m.repro.onnx").read_text() == "someone's own"


def test_optimize_may_write_over_its_input():
    offramp("optimize", "m.onnx", "-o", "m.onnx", "--outputs", "inner")
    np.testing.assert_array_equal(run("m.onnx", "-i", "x.npy")["inner"], 2 * X + 1)


def test_progress_shows_only_on_a_terminal():
    command = [sys.executable, "-m", "offramp", "bench", "m.onnx", "--seconds", "1.5"]
    reader, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as shown:
        assert not subprocess.run(command, capture_output=True, check=True).stderr
        assert shown.wait() == 0
    os.close(terminal)
    assert b"timing... 1 s" in os.read(reader, 4096)
    os.close(reader)


@pytest.mark.parametrize("how", ["stretch", "crop"])
def test_run_resizes_and_preprocesses_images(workspace, how):
    (workspace / "m.onnx").write_bytes(identity("float", "1, 3, 10, 10"))
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8))
    image.save("a.png")
    arguments = ["m.onnx", "-i", "a.png", "--swap-channels", "--mean", "1,2,3", "--scale", "0.5"]
    assert "--resize" in offramp("run", *arguments, status=1)
    part = image.crop((10, 0, 40, 30)) if how == "crop" else image
    expected = (np.array(part.resize((10, 10), Image.BILINEAR))[..., ::-1] - [1, 2, 3]) * 0.5
    found = run(*arguments, "--resize", how)["y"][0].transpose(1, 2, 0)
    # Pillow rounds between its two passes too.
    np.testing.assert_allclose(found, expected, atol=0.5)


def test_devices_as_json():
    devices = json.loads(offramp("devices", "--json"))
    assert len(devices) == 11
    assert (devices[0]["name"], devices[0]["available"], devices[0]["reason"]) == ("cpu", True, "")


@needs_test_device
def test_explain_shows_a_split(workspace):
    (workspace / "m.onnx").write_bytes(SPLIT)
    arguments = ["explain", "m.onnx", "--device", "test", "--option", "test.refuse=Det"]
    report = json.loads(offramp(*arguments, "--json"))
    assert [part["device"] for part in report["partitions"]] == ["test", "cpu", "test"]
    assert report["refusals"][0]["reason"] in offramp(*arguments)
    assert "'middle' (Det)" in offramp(*arguments, "--fallback", "forbid", status=1)


def test_cuda_without_a_driver_says_so():
    cuda = device_info("cuda")
    if cuda.available or "this build" in cuda.reason:
        pytest.skip("needs the CUDA module, on a machine without a driver")
    assert "driver is missing" in offramp("run", "m.onnx", "--device", "cuda", status=1)


def test_a_cut_off_model_is_named(workspace):
    (workspace / "cut.onnx").write_bytes(AFFINE[:60])
    assert "cut.onnx" in offramp("explain", "cut.onnx", status=1)
    assert "gone.onnx" in offramp("explain", "gone.onnx", status=1)


def test_an_unknown_op_is_named(workspace):
    (workspace / "m.onnx").write_bytes(parse("g (float[1] x) => (float[1] y) { y = Frob(x) }"))
    message = offramp("explain", "m.onnx", status=1)
    assert all(part in message for part in ["m.onnx", "'y'", "Frob", "21"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3], "cut off: expected 24 bytes"),
        (lambda data: data[:20], "cut off"),
        (lambda data: b"", "empty"),
        (lambda data: b"1,2,3\n", "expected a .npy"),
        (lambda data: data.replace(b"<f4", b"|O8"), "pickled"),
        (lambda data: data.replace(b"(2, 3), }" + b" " * 18, b"(%d, 9), }" % 2**62), "overflows"),
        (lambda data: b"\x89PNG\r\n\x1a\n" + data, "cannot decode"),
        (lambda data: b"PK" + data, ".npz"),
    ],
)
def test_a_damaged_input_file_is_named(workspace, damage, message):
    path = workspace / "x.npy"
    path.write_bytes(damage(path.read_bytes()))
    error = offramp("run", "m.onnx", "--input", "x=x.npy", status=1)
    assert "x.npy" in error
    assert message in error


def test_a_failed_run_leaves_the_output_file_alone(workspace):
    (workspace / "out.npz").write_bytes(b"precious")
    assert "unknown input 'z'" in offramp(
        "run", "m.onnx", "-i", "z=x.npy", "-o", "out.npz", status=1
    )
    assert (workspace / "out.npz").read_bytes() == b"precious"
    assert "no/out.npz" in offramp("run", "m.onnx", "-i", "x.npy", "-o", "no/out.npz", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["fly"],
        ["run"],
        ["run", "m.onnx", "--nope"],
        ["run", "m.onnx", "--precision", "int8"],
        ["run", "m.onnx", "--threads", "0"],
        ["run", "m.onnx", "--shape", "x=1,two"],
        ["run", "m.onnx", "--option", "cpu.winograd"],
        ["run", "m.onnx", "--scale", "1/0"],
        ["run", "m.onnx", "--scale", "1/2/3"],
    ],
)
def test_bad_usage_exits_with_2(arguments):
    assert "--help" in offramp(*arguments, status=2)


@pytest.mark.parametrize(
    "command", ["run", "bench", "devices", "inspect", "explain", "profile", "verify", "optimize"]
)
def test_every_command_has_help(command):
    assert "--json" in offramp(command, "--help")


def test_the_command_starts_without_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "offramp", "--version"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " offramp" in imported
    assert "numpy" not in imported
