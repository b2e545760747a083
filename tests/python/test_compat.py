"""offramp.compat beside the real ONNX Runtime: most tests run on both."""

import inspect
import json
import os
import pickle
import queue
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_models import assert_close, noise
from small_models import AFFINE, ENDLESS, device_info, identity, needs_test_device, parse

import offramp
import offramp.compat as compat

X = {"x": noise(2, 3)}
EXPECTED = [np.maximum(2 * X["x"] + 1, 0), 2 * X["x"]]
CPU = "CPUExecutionProvider"


@pytest.fixture(params=[onnxruntime, compat], ids=["onnxruntime", "offramp"])
def ort(request):
    return request.param


def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


def ports(session):
    every = session.get_inputs() + session.get_outputs() + session.get_overridable_initializers()
    return [(it.name, it.type, it.shape) for it in every]


def public_names(thing):
    inherited = dir(int) if inspect.isclass(thing) and issubclass(thing, int) else []
    names = [name for name in dir(thing) if not name.startswith("_") and name not in inherited]
    return [name for name in names if not inspect.ismodule(getattr(thing, name, None))]


def test_every_public_name_is_there_or_listed_with_a_reason():
    page = (Path(__file__).parents[2] / "docs/from-onnx-runtime.md").read_text()
    rows = page.partition("## What is left out")[2].splitlines()
    cells = [row.split("|")[1:3] for row in rows if row.startswith("| `")]
    listed = {name for names, reason in cells if reason.strip() for name in names.split("`")[1::2]}
    missing = set()
    for name in public_names(onnxruntime):
        real = getattr(onnxruntime, name)
        if not hasattr(compat, name):
            missing.add(name)
        elif inspect.isclass(real):
            ours = getattr(compat, name)
            has = {
                *dir(ours),
                *vars(ours).get("_member_map_", ()),
                *getattr(ours, "__annotations__", ()),
                "name",
                "value",
            }
            missing |= {f"{name}.{member}" for member in public_names(real) if member not in has}
    assert missing == listed
    for name, kind in vars(errors(onnxruntime)).items():
        if inspect.isclass(kind) and issubclass(kind, Exception):
            assert issubclass(getattr(errors(compat), name), offramp.Error)


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(kind):
    real, ours = getattr(onnxruntime, kind)(), getattr(compat, kind)()
    values = {name: getattr(real, name) for name in public_names(real)}
    for name, value in values.items():
        if not callable(value):
            assert getattr(ours, name) == getattr(value, "value", value), name


def odd_axes():
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Add", ["x", "w"], ["y"]), helper.make_node("Shape", ["x"], ["s"])],
        "the graph",
        [
            value("x", 1, ["?", "n", None, -1, 2], "", ["", "", "DATA_BATCH", "", ""]),
            value("w", 1, [2]),
        ],
        [value("y", 1, [None, None, "c", "a + b", "e"]), value("s", 7, None)],
        [helper.make_tensor("w", 1, [2], [1, 2])],
        doc_string="of the graph",
    )
    about = {"producer_name": "me", "domain": "org.example", "model_version": 3, "doc_string": "é"}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], **about)
    helper.set_model_props(model, {"names": "{0: 'cat'}"})
    model.ir_version = 8
    return model.SerializeToString()


ZIP_MAP = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
    g (float[n, 2] x) => (seq(map(string, float[])) y) {
        y = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b"]> (x)
    }""").SerializeToString()

MODELS = {
    "affine": AFFINE,
    "double": identity("double", "?, 2"),
    "string": identity("string", "n"),
    "scalar": identity("bool"),
    "odd axes": odd_axes(),
    "ZipMap": ZIP_MAP,
    "sequence": parse("g (seq(float[]) x) => (int64 y) { y = SequenceLength(x) }"),
}


@pytest.mark.parametrize("name", MODELS)
def test_ports_and_metadata_are_described_alike(name, tmp_path):
    (tmp_path / "m.onnx").write_bytes(MODELS[name])
    real = onnxruntime.InferenceSession(MODELS[name])
    for ours in map(compat.InferenceSession, [MODELS[name], tmp_path / "m.onnx"]):
        assert ports(ours) == ports(real)
        for field in public_names(real.get_modelmeta()):
            assert getattr(ours.get_modelmeta(), field) == getattr(real.get_modelmeta(), field)


def test_a_zip_map_gives_dicts(ort):
    (rows,) = ort.InferenceSession(ZIP_MAP).run(None, {"x": np.float32([[1, 2]])})
    assert rows == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("names", [None, [], ["doubled"], ["doubled", "y"]])
def test_outputs_come_as_asked(names):
    # ONNX Runtime's own options work too.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours = compat.InferenceSession(AFFINE, options, providers=[CPU])
    assert_close(ours.run(names, X), onnxruntime.InferenceSession(AFFINE).run(names, X))
    assert ours.get_providers() == [CPU]
    assert "1 thread," in str(ours.model.explain())


def test_what_packages_pass_and_read(ort, tmp_path):
    (tmp_path / "m.onnx").write_bytes(AFFINE)
    options = ort.SessionOptions()
    options.intra_op_num_threads = -1
    options.use_deterministic_compute = True
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(
        tmp_path / "m.onnx", options, [(CPU, {"device_id": 0})], root="~"
    )
    assert_close(session.run(None, {"x": ort.OrtValue.ortvalue_from_numpy(X["x"])}), EXPECTED)
    assert session._model_path == str(tmp_path / "m.onnx")
    assert (session._providers, session._provider_options) == ([CPU], {CPU: {}})
    kept = session.get_session_options()
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    session.get_inputs()[0].shape[0] = 5
    session.set_providers([CPU], [{}])
    assert session.get_inputs()[0].shape == ["n", 3]


def test_keywords_of_load_reach_it():
    session = compat.InferenceSession(AFFINE, outputs=["inner"], shapes={"x": (2, 3)})
    assert ports(session) == [("x", "tensor(float)", [2, 3]), ("inner", "tensor(float)", [2, 3])]


@pytest.mark.skipif(device_info("cuda").available, reason="CUDA is available")
def test_an_absent_provider_is_passed_over_aloud():
    providers = [("CUDAExecutionProvider", {"device_id": 1}), CPU]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is passed over"):
        session = compat.InferenceSession(AFFINE, providers=providers)
    assert session.get_providers() == [CPU]
    assert "CUDAExecutionProvider" not in compat.get_available_providers()


def test_the_available_providers_pick_what_auto_does_even_beside_openvino():
    session = compat.InferenceSession(AFFINE, providers=compat.get_available_providers())
    assert session.model.explain().devices == offramp.load(AFFINE).explain().devices


def test_errors_have_the_same_classes(ort, tmp_path):
    session = ort.InferenceSession(AFFINE)
    stop = ort.RunOptions()
    stop.terminate = True
    undefined = parse("g (float x) => (float y) { y = Relu(z) }")
    for kind, call in [
        (errors(ort).NoSuchFile, lambda: ort.InferenceSession(tmp_path / "none.onnx")),
        (errors(ort).InvalidProtobuf, lambda: ort.InferenceSession(AFFINE[:50])),
        (TypeError, lambda: ort.InferenceSession(3)),
        (errors(ort).InvalidArgument, lambda: session.run(["z"], X)),
        (errors(ort).InvalidArgument, lambda: session.run(None, {"x": noise(2, 4)})),
        (errors(ort).InvalidArgument, lambda: session.run(None, X | {"z": noise(1)})),
        (ValueError, lambda: session.run(None, {})),
        (errors(ort).Fail, lambda: session.run(None, X, stop)),
        (RuntimeError, lambda: stop.get_run_config_entry("absent")),
    ]:
        with pytest.raises(kind) as raised:
            call()
        assert ort is onnxruntime or type(pickle.loads(pickle.dumps(raised.value))) is raised.type
    with pytest.raises((errors(ort).InvalidGraph, errors(ort).InvalidArgument)):
        ort.InferenceSession(undefined)


def test_errors_are_offramps_too():
    with pytest.raises(offramp.InputError, match="unknown output 'z'"):
        compat.InferenceSession(AFFINE).run(["z"], X)
    with pytest.raises(offramp.CancelledError):
        compat.InferenceSession(ENDLESS).run(None, {"trips": 1}, compat.RunOptions(terminate=True))


def test_runs_in_the_background_call_back(ort):
    options, done = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(AFFINE, options)
    session.run_async(None, X, lambda *given: done.put(given), "mine")
    outputs, data, error = done.get(timeout=60)
    assert_close(outputs, EXPECTED)
    assert (data, error) == ("mine", "")
    session.run_async(None, {"x": noise(2, 4)}, lambda *given: done.put(given), None)
    outputs, _, error = done.get(timeout=60)
    assert outputs == []
    assert "x" in error


def test_terminate_stops_a_run_that_has_begun():
    stop, done = compat.RunOptions(), queue.Queue()
    session = compat.InferenceSession(ENDLESS)
    session.run_async(None, {"trips": 2**62}, lambda *given: done.put(given[2]), None, stop)
    with pytest.raises(queue.Empty):
        done.get(timeout=0.1)
    stop.terminate = True
    assert done.get(timeout=60)


def test_free_dimensions_are_overridden(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 4)
    whole, partly = (ort.InferenceSession(model, options) for model in (AFFINE, odd_axes()))
    assert [shape for _, _, shape in ports(whole)] == [[2, 3]] * 3
    assert partly.get_inputs()[0].shape == ["?", 2, 4, None, 2]
    assert partly.get_outputs()[0].shape[1] == 2
    assert partly.run(["s"], {"x": noise(1, 2, 4, 3, 2)})[0].tolist() == [1, 2, 4, 3, 2]
    for session, x in [(whole, noise(3, 3)), (partly, noise(1, 2, 5, 3, 2))]:
        with pytest.raises(errors(ort).InvalidArgument):
            session.run(None, {"x": x})


def test_an_added_initializer_replaces_the_files(ort):
    options, five = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5, 6]))
    options.add_initializer("w", five)
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    (y,) = ort.InferenceSession(model, options).run(None, {"x": np.float32([1, 2])})
    assert y.tolist() == [5, 12]


def test_the_optimized_model_and_the_profile_are_written(ort, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = ort.InferenceSession(AFFINE, options)
    for _ in range(2):
        session.run(None, X)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["name"] for event in events].count("model_run") == 2
    assert "Mul" in {event["args"]["op_name"] for event in events if event["cat"] == "Node"}
    assert session.end_profiling() == ""
    assert_close(onnxruntime.InferenceSession(tmp_path / "optimized.onnx").run(None, X), EXPECTED)


def test_an_option_that_cannot_be_honoured_is_an_error(tmp_path):
    options = compat.SessionOptions(optimized_model_filepath=str(tmp_path / "m.ort"))
    for call in [
        lambda: options.add_session_config_entry("ep.context_enable", "1"),
        lambda: options.register_custom_ops_library("libops.so"),
        lambda: compat.InferenceSession(AFFINE, options),
    ]:
        with pytest.raises(errors(compat).NotImplemented):
            call()
    assert not list(tmp_path.iterdir())


def test_values_share_memory_with_arrays(ort):
    array = noise(2, 3)
    for value in (ort.OrtValue.ortvalue_from_numpy(array), ort.OrtValue.from_dlpack(array)):
        assert (value.shape(), value.data_type(), value.element_type()) == (
            [2, 3],
            "tensor(float)",
            1,
        )
        assert (value.device_name(), value.data_ptr()) == ("cpu", array.ctypes.data)
        assert (value.is_tensor(), value.tensor_size_in_bytes()) == (True, 24)
        value.update_inplace(2 * X["x"])
        assert_close([array, np.asarray(value)], [2 * X["x"]] * 2)
        with pytest.raises(RuntimeError):
            value.update_inplace(noise(5))
    (y,) = ort.InferenceSession(AFFINE).run_with_ort_values(["doubled"], {"x": value})
    assert_close(y.numpy(), 4 * X["x"])


def test_a_binding_reads_and_writes_the_callers_memory(ort):
    session = ort.InferenceSession(AFFINE)
    x, y = np.zeros((2, 3), np.float32), np.zeros((2, 3), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_output("doubled")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x[:] = X["x"]
    session.run_with_iobinding(binding)
    assert_close([y, binding.get_outputs()[0].numpy()], EXPECTED)
    assert_close(binding.copy_outputs_to_cpu(), EXPECTED[::-1])
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([3, 3], np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def decoder(past, present):
    text = """
    <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[1, 1, 16] q, float[1, 1, 8] k, float[1, 1, p, 8] OLD_k, float[1, 1, p, 8] OLD_v,
       int32[1] last, int32 total)
    => (float[1, 1, 16] y, float[1, 1, t, 8] NEW_k, float[1, 1, t, 8] NEW_v) {
        v = Neg(k)
        y, NEW_k, NEW_v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
                          (q, k, v, OLD_k, OLD_v, last, total)
    }"""
    return onnx.parser.parse_model(text.replace("OLD", past).replace("NEW", present))


def decode_in_place(ort, session, device, past, present):
    """Four steps with one buffer for past and present."""
    empty = np.full((1, 1, 6, 8), 7, np.float32)
    caches = [ort.OrtValue.ortvalue_from_numpy(empty.copy(), device) for _ in "kv"]
    binding, steps = session.io_binding(), []
    binding.bind_output("y", device)
    for letter, cache in zip("kv", caches, strict=True):
        binding.bind_ortvalue_input(f"{past}_{letter}", cache)
        binding.bind_ortvalue_output(f"{present}_{letter}", cache)
    for step in range(4):
        binding.bind_cpu_input("q", np.ascontiguousarray(noise(4, 1, 1, 16)[step]))
        binding.bind_cpu_input("k", np.ascontiguousarray(noise(4, 1, 1, 8)[step]))
        binding.bind_cpu_input("last", np.int32([step]))
        binding.bind_cpu_input("total", np.array(step + 1, np.int32))
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].device_name() == device
        steps.append(binding.copy_outputs_to_cpu()[0].copy())
    rows = [cache.numpy() for cache in caches]
    return [*steps, *(it[:, :, :4] for it in rows)], np.stack(rows)[:, :, :, 4:]


@pytest.fixture(params=["cpu", pytest.param("test", marks=needs_test_device), "cuda"])
def device(request, monkeypatch):
    """The test device has memory of its own, and stands for a GPU."""
    if request.param == "cuda" and not device_info("cuda").available:
        pytest.skip("needs a GPU")
    if request.param == "test":
        monkeypatch.setattr(compat._memory, "DEVICES", {"test": "test"})
    return request.param


@pytest.mark.parametrize("names", [("past", "present"), ("old", "new")])
def test_past_and_present_share_a_buffer(device, names):
    model = decoder(*names).SerializeToString()
    session = compat.InferenceSession(model, devices=[device])
    found, unused_rows = decode_in_place(compat, session, device, *names)
    expected, _ = decode_in_place(onnxruntime, onnxruntime.InferenceSession(model), "cpu", *names)
    assert_close(found, expected)
    # Only a cache that was never copied keeps these.
    assert device == "test" or (unused_rows == (7 if names[0] == "past" else 0)).all()


@pytest.mark.parametrize("runs_there", [True, False])
def test_values_on_a_device_are_bound_by_address(device, runs_there):
    session = compat.InferenceSession(AFFINE, devices=[device if runs_there else "cpu"])
    x, y = (compat.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, device) for _ in "xy")
    binding = session.io_binding()
    binding.bind_input("x", device, 0, np.float32, [2, 3], x.data_ptr())
    binding.bind_output("y", device, 0, np.float32, [2, 3], y.data_ptr())
    binding.bind_output("doubled", device)
    x.update_inplace(X["x"])
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == [device] * 2
    assert_close([y.numpy(), binding.copy_outputs_to_cpu()[1]], EXPECTED)
    compat.copy_tensors([y], [x])
    assert_close(x.numpy(), EXPECTED[0])


SCRIPT = """
import importlib.metadata, multiprocessing, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
import beside

def runtime():
    return onnxruntime.InferenceSession.__module__, InvalidArgument.__module__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(runtime) == runtime()
    assert importlib.metadata.version("onnxruntime") >= "1.32" <= onnxruntime.__version__
    print(*runtime(), sys.argv[1:], beside.uses())
    sys.exit(7)
"""


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_script_and_its_workers_run_unchanged(is_installed, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    if is_installed:
        uses = "from onnxruntime.quantization import QuantType; uses = lambda: QuantType.QInt8.name"
        flags, path = [], sys.path
    else:
        uses = (
            "from onnxruntime.transformers.io_binding_helper import TypeHelper\n"
            "uses = lambda: TypeHelper.ort_type_to_numpy_type('tensor(float)').__name__"
        )
        flags, path = ["-S"], [str(tmp_path / "site")]
        (tmp_path / "site").mkdir()
        for entry in Path(np.__file__).parents[1].glob("[nm][ul]*"):
            (tmp_path / "site" / entry.name).symlink_to(entry)
        (tmp_path / "site/offramp").symlink_to(Path(offramp.__file__).parent)
    (tmp_path / "beside.py").write_text(uses)
    command = [sys.executable, *flags, "-m", "offramp.compat", tmp_path / "script.py", "-h", "a b"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 7, done.stderr
    last = "QInt8" if is_installed else "float32"
    assert done.stdout == f"offramp.compat._session offramp.compat._errors ['-h', 'a b'] {last}\n"


def test_installing_late_warns_and_installing_again_does_not():
    script = (
        "import onnxruntime, offramp.compat as it; it.install(); it.install();"
        "import onnxruntime; assert onnxruntime.InferenceSession is it.InferenceSession"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stderr.count("was imported before") == 1
