"""The quantiser, through the package and the program."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import noise
from onnxruntime import quantization
from PIL import Image
from quantizable import Reader, convnet, encoder, images, relative_error, texts, with_weights

import offramp

X = images(1, 100)[0]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(convnet(), "m.onnx")
    onnx.save(encoder(), "text.onnx")
    (tmp_path / "samples").mkdir()
    return tmp_path


def quantize(model="m.onnx", samples=None, **options):
    samples = images(8) if samples is None else samples
    return offramp.quantize(model, "q.onnx", samples, devices="cpu", **options)


def run(path, inputs, **options):
    return offramp.load(path, "cpu", **options).run(inputs)["y"]


def kernels(path, inputs):
    return {step.kernel for step in offramp.load(path, "cpu").profile(inputs, 1).steps}


def program(*arguments, status=0):
    command = [sys.executable, "-m", "offramp", "quantize", "--device", "cpu", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def run_openvino(path, inputs):
    openvino = pytest.importorskip("openvino")
    return openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs)[
        0
    ]


@pytest.mark.parametrize("method", ["histogram", "minmax"])
@pytest.mark.parametrize("per_channel", [True, False])
@pytest.mark.parametrize("bits", [8, 7])
def test_the_file_is_small_standard_and_near_the_float_model(workspace, method, per_channel, bits):
    report = quantize(method=method, per_channel=per_channel, weight_bits=bits)
    onnx.checker.check_model("q.onnx", full_check=True)
    written = onnx.load("q.onnx").graph
    assert {node.domain for node in written.node} == {""}
    weights = [onnx.numpy_helper.to_array(it) for it in written.initializer if len(it.dims) > 1]
    assert {(it.dtype.name, np.abs(it).max()) for it in weights} == {("int8", 2 ** (bits - 1) - 1)}
    assert report.quantized_bytes == (workspace / "q.onnx").stat().st_size
    assert report.quantized_bytes < report.float_bytes / 3
    assert 0 < relative_error(run("q.onnx", X), run("m.onnx", X)) < 0.03


@pytest.mark.parametrize(
    ("model", "samples", "dynamic"),
    [
        ("m.onnx", images(4), False),
        ("m.onnx", images(4), True),
        ("text.onnx", texts(4), False),
        ("text.onnx", texts(4), True),
    ],
)
def test_other_runtimes_run_the_file_alike(model, samples, dynamic):
    quantize(model, samples, dynamic=dynamic)
    found = run("q.onnx", samples[0])
    noise_level = relative_error(found, run(model, samples[0]))
    assert noise_level < 0.03
    theirs = onnxruntime.InferenceSession("q.onnx").run(None, samples[0])[0]
    reference = offramp.load("q.onnx", "reference").run(samples[0])["y"]
    for other in (theirs, reference, run_openvino("q.onnx", samples[0])):
        assert relative_error(other, found) <= noise_level


def test_default_weights_cannot_saturate_sums_of_16_bits():
    """Without VNNI, ONNX Runtime adds two products in 16 bits, except in a depthwise layer."""
    model = with_weights("""g (float[1, 32, 8, 8] x) => (float[1, 32, 6, 6] y) {
        a = Conv <group = 32> (x, u) b = Conv(a, v) y = Conv(b, v)
    }""")
    for name, shape in {"u": (32, 1, 3, 3), "v": (32, 32, 1, 1)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f4"), name))
    inputs = {"x": np.ones((1, 32, 8, 8), np.float32)}
    quantize(model.SerializeToString(), [inputs])
    weights = [it for it in onnx.load("q.onnx").graph.initializer if len(it.dims) == 4]
    assert [onnx.numpy_helper.to_array(it).max() for it in weights] == [127, 63, 63]
    (theirs,) = onnxruntime.InferenceSession("q.onnx").run(None, inputs)
    np.testing.assert_allclose(theirs, run("q.onnx", inputs), rtol=1e-5)


def test_dynamic_quantisation_gives_each_row_a_scale():
    text = "g (float[3, 64] x) => (float[3, 8] y) { y = MatMul(x, w) }"
    onnx.save(with_weights(text, w=(64, 8)), "m.onnx")
    offramp.quantize("m.onnx", "q.onnx", dynamic=True)
    inputs = {"x": noise(3, 64) * np.float32([[1000], [1], [0]])}
    found, exact = run("q.onnx", inputs), run("m.onnx", inputs)
    assert relative_error(found[1], exact[1]) < 0.03
    np.testing.assert_array_equal(found[2], 0)


def save_detector():
    """Boxes in the hundreds and scores below 1 share an output. The scores' layer is fragile."""
    model = with_weights(
        """g (float[256, 16] x) => (float[256, 20] y) {
            [boxes] a = MatMul(x, u)
            [features] b = MatMul(x, v)
            [scores] c = MatMul(b, w)
            d = Sigmoid(c)
            y = Concat <axis = 1> (a, d)
        }"""
    )
    u, v, w = noise(16, 4) * 100, noise(16, 16) / 4, noise(16, 16, seed=1) / 2
    v[:, 0] *= 100
    w[0] = 0
    for name, values in {"u": u, "v": v, "w": w}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, "m.onnx")


def test_boxes_do_not_hide_the_error_of_scores():
    save_detector()
    inputs = {"x": noise(256, 16)}
    exact = run("m.onnx", inputs)
    report = quantize(samples=[inputs])
    found = run("q.onnx", inputs)
    assert relative_error(found, exact) < 0.03
    assert report.error == pytest.approx(relative_error(found[:, 4:], exact[:, 4:]), rel=1e-3)
    assert report.error > 0.2
    quantize(samples=[inputs], max_error=0.03)
    assert relative_error(run("q.onnx", inputs)[:, 4:], exact[:, 4:]) <= 0.03


def test_scores_beyond_the_calibration_are_not_clipped():
    """As in YOLOv8, scores and boxes travel together, and one more layer reads the boxes."""
    text = """g (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] scores, float[1, 1, 4, 4] boxes)
        <float[1, 1, 1, 1] one = {1}, float[1, 1, 1, 2] both = {1, 1}, int64[1] zero = {0},
         int64[1] first = {1}, int64[1] second = {2}> {
        a = Conv <pads = [0, 0, 0, 1]> (x, both)
        b = Conv(x, one)
        c = Concat <axis = 1> (a, b)
        logits = Slice(c, zero, first, first)
        scores = Sigmoid(logits)
        bins = Slice(c, first, second, first)
        boxes = Conv(bins, one)
    }"""
    onnx.save(with_weights(text), "m.onnx")
    # No two neighbours are set, so every sum is at most 1.
    quantize(samples=[np.float32([1, 0] * 8).reshape(1, 1, 4, 4)])
    inputs = {"x": np.ones((1, 1, 4, 4), np.float32)}
    found, exact = (offramp.load(it).run(inputs)["scores"] for it in ("q.onnx", "m.onnx"))
    np.testing.assert_allclose(found, exact, atol=0.005)


def test_by_default_rare_large_values_are_kept_where_the_output_needs_them():
    text = """g (float[n, 1] x) => (float[n, 1] y) <float[1, 1] w = {1}, float far = {12}> {
        a = MatMul(x, w) b = Sub(a, far) y = Sigmoid(b)
    }"""
    onnx.save(with_weights(text), "m.onnx")
    x = noise(1_000_000, 1)
    x[0] = 14
    assert quantize(samples=[x], method="histogram").error > 0.3
    assert quantize(samples=[x]).error < 0.03


@pytest.mark.parametrize(
    ("exclude", "left"),
    [("stem", 4), (["depthwise", "head"], 3), (["Conv"], 1), (["Gemm"], 4), (["Add"], 5)],
)
def test_excluded_nodes_stay_in_float(exclude, left):
    assert len(quantize(exclude=exclude).layers) == left
    nodes = onnx.load("q.onnx").graph.node
    rounded = {it.output[0] for it in nodes if it.op_type == "DequantizeLinear"}
    excluded = [it for it in nodes if {it.name, it.op_type} & set(np.atleast_1d(exclude))]
    assert excluded
    assert not any(rounded & set(it.input) for it in excluded)


def test_every_layer_runs_on_integers():
    quantize()
    used = kernels("q.onnx", X)
    assert {"conv int8", "conv depthwise int8", "pool int8", "matmul int8"} <= used
    assert not any(name.startswith(("conv", "matmul")) and "int8" not in name for name in used)


@pytest.mark.parametrize(
    "middle",
    [
        "d = Det(a) e = ReduceMean(d) b = Add(a, e)",
        "d = NonZero(a) e = Size(d) f = Cast <to = 1> (e) g = Reciprocal(f) b = Add(a, g)",
        "d = ReduceMax <keepdims = 0> (a) e = Cast <to = 7> (d) f = Constant <value_ints = [1]> ()"
        " g = Min(e, f) b = Expand(a, g)",
    ],
)
def test_layers_after_a_node_of_the_host_run_on_integers_too(middle):
    text = f"""g (float[1, 16, 6, 6] x) => (float[1, 16, 6, 6] y) {{
        a = Conv(x, u) {middle} c = Conv(b, v) y = Conv(c, w)
    }}"""
    model = with_weights(text, **dict.fromkeys("uvw", (16, 16, 1, 1)))
    inputs = {"x": noise(1, 16, 6, 6)}
    assert quantize(model.SerializeToString(), [inputs]).error < 0.05
    assert {name for name in kernels("q.onnx", inputs) if "conv" in name} == {"conv int8"}


def norm_and_products(gain, offset):
    text = """g (float[32, 64] x) => (float[32, 48] y) {
        a = LayerNormalization(x, gain, offset)
        b = MatMul(a, u) c = Gemm <transB = 1> (a, v) y = Add(b, c)
    }"""
    model = with_weights(text)
    # As in trained models, the weights of a wide channel are small.
    rows = noise(2, 64, 48) / (1 + np.abs(gain) + np.abs(offset))[:, None]
    for name, values in {"gain": gain, "offset": offset, "u": rows[0], "v": rows[1].T}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, "m.onnx")


@pytest.mark.parametrize("wide", ["gain", "offset"])
def test_a_wide_channel_of_a_norm_does_not_set_the_range_for_all(wide):
    constants = {"gain": np.ones(64), "offset": np.zeros(64)}
    constants["gain"][0] = 0
    constants[wide][5] = 100
    norm_and_products(**constants)
    offramp.quantize("m.onnx", "q.onnx", dynamic=True)
    quantization.quantize_dynamic("m.onnx", "theirs.onnx", per_channel=True)
    x = {"x": noise(32, 64, seed=1)}
    ours, theirs = (
        relative_error(run(it, x), run("m.onnx", x)) for it in ("q.onnx", "theirs.onnx")
    )
    assert ours < theirs / 3


def test_a_norm_of_zeros_is_quantised_to_zeros():
    norm_and_products(np.zeros(64), np.zeros(64))
    offramp.quantize("m.onnx", "q.onnx", dynamic=True)
    np.testing.assert_array_equal(run("q.onnx", {"x": noise(32, 64)}), 0)


def test_dynamic_quantisation_needs_no_samples():
    report = offramp.quantize("text.onnx", "q.onnx", dynamic=True)
    assert (report.samples, report.error, report.float_seconds) == (0, None, None)
    assert {layer.node.name for layer in report.layers} == {"lookup", "up", "down"}
    assert report.quantized_bytes < report.float_bytes / 3
    used = kernels("q.onnx", texts(1)[0])
    assert "matmul int8" in used
    assert "matmul" not in used


def test_an_old_opset_is_brought_up_to_date():
    onnx.save(convnet(opset=9), "old.onnx")
    assert quantize("old.onnx").error < 0.03
    onnx.checker.check_model("q.onnx", full_check=True)


def test_the_report_gives_the_error_that_a_user_would_measure():
    samples = images(5)
    report = quantize(samples=samples)
    batch = {"x": np.concatenate([sample["x"] for sample in samples])}
    assert report.error == pytest.approx(
        relative_error(run("q.onnx", batch), run("m.onnx", batch)), rel=1e-2
    )
    errors = [layer.error for layer in report.layers]
    assert errors == sorted(errors, reverse=True)
    assert (report.samples, len(errors)) == (5, 5)
    assert min(report.float_seconds, report.quantized_seconds, errors[-1]) > 0
    assert report.layers[0].node.name in str(report)


def test_the_error_is_no_worse_than_that_of_onnx_runtimes_quantiser():
    quantize(samples=images(32))
    quantization.quantize_static("m.onnx", "theirs.onnx", Reader(images(32)), per_channel=True)
    batch = {"x": noise(32, 3, 16, 16)}
    ours, theirs = (
        relative_error(run(it, batch), run("m.onnx", batch)) for it in ("q.onnx", "theirs.onnx")
    )
    assert ours <= theirs


def test_the_histogram_leaves_out_a_rare_outlier():
    onnx.save(
        with_weights("g (float[n, 64] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=(64, 8)),
        "g.onnx",
    )
    samples = [noise(4096, 64, seed=seed) for seed in range(3)]
    samples[-1][0, 0] = 100
    scales = {}
    for method in ("minmax", "histogram"):
        quantize("g.onnx", samples, method=method, input_dtype="uint8")
        scales[method] = offramp.load("q.onnx", "cpu").inputs[0].quantization.scale
    assert scales["minmax"] == pytest.approx((100 - min(it.min() for it in samples)) / 255)
    assert 8 / 255 < scales["histogram"] < 0.7 * scales["minmax"]


@pytest.mark.parametrize(("given", "taken"), [("uint8", "int8"), ("int8", "uint8")])
def test_integer_ports_report_their_scales_and_zero_points(given, taken):
    report = quantize(input_dtype=given, output_dtype=taken, samples=[X, *images(7)])
    onnx.checker.check_model("q.onnx", full_check=True)
    model = offramp.load("q.onnx", "cpu")
    (x,), (y,) = model.inputs, model.outputs
    assert (x.name, x.dtype, y.name, y.dtype) == ("x", given, "y", taken)
    steps = np.rint(X["x"] / x.quantization.scale) + x.quantization.zero_point
    steps = steps.clip(np.iinfo(given).min, np.iinfo(given).max).astype(given)
    found = model.run({"x": steps})["y"].astype(np.float32) - y.quantization.zero_point
    assert relative_error(found * y.quantization.scale, run("m.onnx", X)) < 0.03
    assert report.error < 0.03


def test_a_budget_leaves_only_the_layer_at_fault_in_float():
    # The second layer ignores a channel that takes up nearly all of its input's range.
    model = with_weights(
        """g (float[n, 16] x) => (float[n, 16] y) {
            [first] a = MatMul(x, u)
            [fragile] b = MatMul(a, v)
            [third] y = MatMul(b, w)
        }""",
        **dict.fromkeys("uvw", (16, 16)),
    )
    u, v, _ = (onnx.numpy_helper.to_array(it).copy() for it in model.graph.initializer)
    u[:, 0] *= 300
    v[0] = 0
    for i, (name, values) in enumerate({"u": u, "v": v}.items()):
        model.graph.initializer[i].CopyFrom(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, "g.onnx")
    x = noise(64, 16)
    assert quantize("g.onnx", [x]).error > 0.3
    report = quantize("g.onnx", [x], max_error=0.03)
    assert [layer.node.name for layer in report.layers if not layer.quantized] == ["fragile"]
    assert relative_error(run("q.onnx", {"x": x}), run("g.onnx", {"x": x})) <= 0.03
    assert not any(layer.quantized for layer in quantize("g.onnx", [x], max_error=1e-5).layers)
    with pytest.raises(offramp.InputError, match="with every layer in float the error is"):
        quantize("g.onnx", [x], max_error=1e-5, input_dtype="uint8")


def test_a_bias_that_dwarfs_its_weights_survives():
    model = with_weights(
        "g (float[1, 4, 3, 3] x) => (float[1, 8, 3, 3] y) { y = Conv(x, w, b) }", b=(8,)
    )
    tiny = noise(8, 4, 1, 1) * np.float32(1e-12)
    tiny[0] = 0
    model.graph.initializer.append(onnx.numpy_helper.from_array(tiny, "w"))
    assert quantize(model.SerializeToString(), [noise(1, 4, 3, 3)]).error < 1e-5


def test_values_that_a_branch_captures_are_kept():
    model = with_weights(
        """g (float[2, 8] x, bool flag) => (float[2, 8] y) {
            a = MatMul(x, w)
            y = If(flag) <then_branch = t () => (float[2, 8] p) { p = MatMul(a, w) },
                          else_branch = e () => (float[2, 8] q) { q = Add(a, x) }>
        }""",
        w=(8, 8),
    )
    samples = [{"x": noise(2, 8), "flag": np.array(flag)} for flag in (True, False)]
    assert quantize(model.SerializeToString(), samples, input_dtype="int8").error < 0.03
    onnx.checker.check_model("q.onnx", full_check=True)


def test_memory_does_not_grow_with_the_number_of_samples():
    onnx.save(
        with_weights("g (float[n, 64] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=(64, 8)),
        "g.onnx",
    )
    script = """if True:
        import sys, numpy, offramp
        samples = (numpy.ones((4096, 64), "f4") for _ in range(int(sys.argv[1])))
        assert offramp.quantize("g.onnx", "q.onnx", samples, devices="cpu").samples >= 20
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    few, many = (
        int(subprocess.check_output([sys.executable, "-c", script, n])) for n in ("20", "220")
    )
    assert many - few < 20 * 1024


def test_a_folder_may_mix_arrays_and_images_of_any_size():
    np.savez("samples/a.npz", **X)
    np.save("samples/b.npy", X["x"][0].astype(np.float64))
    Image.new("RGB", (40, 23), (1, 2, 3)).save("samples/c.PNG")
    Image.new("L", (16, 16)).save("samples/d.jpg")
    np.savetxt("samples/labels.txt", [1])
    Path("samples/cats/.thumbnails").mkdir(parents=True)
    for name in ("e.webp", "f.bmp", ".thumbnails/e.png"):
        Image.new("RGB", (20, 20)).save(f"samples/cats/{name}")
    Path("samples/cats/g.heic").touch()
    report = quantize(samples="samples")
    assert (report.samples, report.skipped) == (6, ["cats/g.heic", "labels.txt"])
    assert "cats/g.heic, labels.txt" in str(report)


@pytest.mark.parametrize("height", ["h", 48])
def test_photos_of_any_size_calibrate_a_model_with_open_sizes(height):
    text = f"""g (float[1, 3, {height}, w] x) => (float[1, 3, {height}, w] y)
    <float[4] up = {{1, 1, 16, 16}}> {{
        a = Conv <strides = [16, 16]> (x, u) b = Resize(a, , up) y = Add(b, x)
    }}"""
    onnx.save(with_weights(text, u=(3, 3, 1, 1)), "m.onnx")
    for size in [(1001, 707), (45, 131), (9, 7)]:
        Image.new("RGB", size, (1, 20, 3)).save(f"samples/{size[0]}.jpg")
    assert quantize(samples="samples").samples == 3
    assert offramp.load("q.onnx", "cpu").inputs[0].shape == (1, 3, height, "w")


def test_preprocessing_applies_to_the_samples_alone():
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save("samples/a.png")
    arguments = ["--mean", "128", "--scale", "0.5", "--method", "minmax", "--input-dtype", "int8"]
    report = json.loads(
        program("m.onnx", "--calibration", "samples", "-o", "q.onnx", "--json", *arguments)
    )
    assert report["error"] < 0.03
    (x,) = offramp.load("q.onnx", "cpu").inputs
    assert (x.shape, x.quantization.scale, x.quantization.zero_point) == (("n", 3, 16, 16), 0.5, 0)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (None, "samples: the calibration folder has no"),
        (noise(1, 3, 16, 15), r"bad\.npy: .*input 'x'.*15"),
        (np.full((1, 3, 16, 16), np.nan, np.float32), r"bad\.npy: input 'x' holds a NaN"),
        (np.full((1, 3, 16, 16), 3e38, np.float32), r"bad\.npy: it gives .* an infinity"),
    ],
)
def test_a_bad_folder_is_named_and_the_output_is_left_alone(workspace, sample, message):
    (workspace / "q.onnx").write_text("earlier")
    if sample is not None:
        np.save("samples/a.npy", X["x"])
        np.save("samples/bad.npy", sample)
    with pytest.raises(offramp.InputError, match=message):
        quantize(samples="samples")
    assert (workspace / "q.onnx").read_text() == "earlier"


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ("missing", {}, "missing: cannot read the calibration folder"),
        ([], {}, "no samples"),
        ([X, {"z": X["x"]}], {}, "calibration sample 1: unknown input 'z'"),
        ([X, X, object()], {}, "calibration sample 2: "),
        (7, {}, "expected a folder or samples"),
        (None, {"weight_bits": 5}, "4, 7 or 8 bits, found 5"),
        (None, {"input_dtype": "float16"}, "float32, int8 or uint8, found float16"),
        (None, {"exclude": ["stme"]}, "exclude: no node .* 'stme'"),
        (None, {"exclude": 3}, "exclude: expected names"),
        (None, {"max_error": -1}, "budget of at least 0"),
        (None, {"method": "entropy"}, "'histogram' or 'minmax'"),
    ],
)
def test_bad_arguments_are_named(samples, options, message):
    with pytest.raises(offramp.InputError, match=message):
        quantize(samples=samples, **options)


def test_an_error_in_the_callers_generator_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        quantize(samples=(X if i else 1 / 0 for i in (1, 0)))


def test_a_model_that_is_quantised_already_is_refused():
    quantize()
    with pytest.raises(offramp.UnsupportedError, match=r"q\.onnx: there is nothing to quantise"):
        quantize("q.onnx")


def test_the_program_reports_and_asks_for_what_it_needs():
    np.savez("samples/a.npz", **X)
    text = program("m.onnx", "--calibration", "samples", "-o", "q.onnx", "--weight-bits", "7")
    assert all(word in text for word in ("size", "time", "output error", "5 of 5 layers"))
    assert "3 of 3" in program(
        "--exclude", "stem,head", "m.onnx", "--calibration=samples", "-oq.onnx"
    )
    assert "calibration samples are needed" in program("m.onnx", "-o", "q.onnx", status=1)


def test_a_write_that_fails_leaves_the_earlier_file_whole(workspace):
    (workspace / "q.onnx").write_text("earlier")
    before = set(workspace.iterdir())
    script = """if True:
        import offramp
        offramp.quantize("text.onnx", "q.onnx", dynamic=True, devices="cpu")"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "File too large" in done.stderr
    assert (workspace / "q.onnx").read_text() == "earlier"
    assert set(workspace.iterdir()) == before
