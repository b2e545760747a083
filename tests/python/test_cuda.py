"""What only a GPU can show: tensors that stay on it, streams, and living beside PyTorch."""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_models import noise
from small_models import AFFINE, SPLIT, assert_agrees, skip_unless_available

import offramp

X = noise(2, 3)


@pytest.fixture(autouse=True)
def gpu():
    skip_unless_available("cuda")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def in_a_new_process(script, **environment):
    prelude = f"model = {AFFINE!r}\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_torch_tensors_go_in_and_out_where_they_lie(torch):
    model = offramp.load(AFFINE, "cuda", "forbid")
    x, y = torch.from_numpy(X).cuda(), torch.zeros(2, 3, device="cuda")
    for _ in range(4):
        outputs = model.run({"x": x}, out={"y": y}, on_device=True)
        doubled = torch.from_dlpack(outputs["doubled"])
        assert outputs["y"] is y
        assert torch.equal(y, (2 * x + 1).relu())
        assert torch.equal(doubled, 2 * x)
        x = x + 1
    assert doubled.data_ptr() == torch.from_dlpack(outputs["doubled"]).data_ptr()
    again = model.run({"x": outputs["doubled"]})["doubled"]
    del model, outputs
    np.testing.assert_array_equal(again, 2 * doubled.cpu().numpy())


def test_no_copy_touches_the_host(torch):
    model = offramp.load(AFFINE, "cuda", "forbid")
    x = torch.from_numpy(X).cuda()

    def copies(**how):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
            model.run({"x": x}, **how)
        return [event.name for event in trace.events() if event.name.startswith("Memcpy")]

    model.run({"x": x})
    assert len(copies()) == 2
    # New arrays are filled by a copy on the GPU, so that the kernels' addresses stay the same.
    assert copies(on_device=True) == ["Memcpy DtoD (Device -> Device)"] * 2
    assert copies(out={"y": torch.empty_like(x), "doubled": torch.empty_like(x)}) == []


def test_cupy_arrays_do_too():
    cupy = pytest.importorskip("cupy")
    model = offramp.load(AFFINE, "cuda", "forbid")
    y = cupy.zeros((2, 3), np.float32)
    with cupy.cuda.Stream(non_blocking=True):
        outputs = model.run({"x": cupy.asarray(X)}, out={"y": y}, on_device=True)
    np.testing.assert_array_equal(cupy.from_dlpack(outputs["doubled"]).get(), 2 * X)
    assert_agrees(y.get(), np.maximum(2 * X + 1, 0))


@pytest.mark.parametrize("how", ["run", "submit"])
@pytest.mark.parametrize("is_default", [True, False])
def test_a_run_waits_for_the_callers_stream(torch, is_default, how):
    model = offramp.load(AFFINE, "cuda", "forbid")
    x = torch.zeros(2, 3, device="cuda")
    for _ in range(3):
        model.submit({"x": x}).result()
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.default_stream() if is_default else torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        x.fill_(4)
        outputs = model.run({"x": x}) if how == "run" else model.submit({"x": x}).result()
    assert (outputs["doubled"] == 8).all()


def test_device_tensors_reach_nodes_on_the_cpu_and_misfits_are_errors(torch):
    x = torch.from_numpy(noise(3, 3)).cuda()
    model = offramp.load(SPLIT, "cuda", "allow", keep_on_cpu=["before"])
    found = torch.from_dlpack(model.run({"x": x}, on_device=True)["y"])
    assert torch.allclose(found, x.relu() + x.relu().det())
    for bad, message in [(x.T, "contiguous"), (x.double(), "found float64")]:
        with pytest.raises(offramp.InputError, match=message):
            model.run({"x": bad})
    with pytest.raises(offramp.InputError, match="not among the model's devices"):
        offramp.load(SPLIT, "cpu").run({"x": x})


def layers(width, count):
    graph = offramp.Graph()
    value = graph.add_input("x", "float32", ("n", width))
    for i in range(count):
        weights = graph.add_constant(f"w{i}", noise(width, width, seed=i) / width**0.5)
        graph.add_node("MatMul", [value, weights], [f"p{i}"], name=f"product{i}")
        value = graph.add_node("Tanh", [f"p{i}"], [f"v{i}"])
    graph.add_output(graph.add_node("ReduceMax", [value, graph.add_constant("axis", [1])], ["y"]))
    return graph


def test_copies_overlap_compute_when_requests_are_in_flight():
    model = offramp.load(layers(1024, 8), "cuda", "forbid")
    inputs = {"x": noise(8192, 1024)}

    def seconds(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def together():
        return [future.result() for future in [model.submit(inputs) for _ in range(30)]]

    expected = model.run(inputs)["y"]
    assert all(np.array_equal(outputs["y"], expected) for outputs in together())
    one_by_one = seconds(lambda: [model.run(inputs) for _ in range(30)])
    assert seconds(together) < 0.8 * one_by_one


def test_kept_nodes_stay_in_fp32():
    inputs = {"x": noise(64, 256)}
    options = {"devices": "cuda", "precision": "fp16", "tolerance": 1e-5}
    assert not offramp.verify(layers(256, 2), inputs, **options).passed
    kept = ["MatMul", "Tanh"]
    assert offramp.verify(layers(256, 2), inputs, keep_fp32=kept, **options).passed


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_either_may_come_first_beside_torch(order):
    parts = [
        "import offramp; print(offramp.load(model, 'cuda').run({'x': [[1, 2, 3]]})['y'].sum())",
        "import torch; x = torch.ones(1, 8, 3, 3).cuda(); print(torch.conv2d(x, x).item())",
    ]
    printed = in_a_new_process("\n".join(parts[i] for i in order))
    assert sorted(printed.split()) == ["15.0", "72.0"]


def test_a_cudnn_that_is_too_old_is_an_error_and_the_process_goes_on(tmp_path):
    (tmp_path / "old.c").write_text("unsigned long cudnnGetVersion(void) { return 8900; }")
    library = tmp_path / "libcudnn.so.9"
    build = [
        "cc",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcudnn.so.9",
        tmp_path / "old.c",
        "-o",
        library,
    ]
    subprocess.run(build, check=True)
    script = """import offramp
try:
    offramp.load(model, "cuda")
except offramp.DeviceError as error:
    print(error)
print(offramp.load(model).run({"x": [[1, 2, 3]]})["y"].sum())"""
    complaint, result = in_a_new_process(script, LD_PRELOAD=str(library)).splitlines()
    assert "libcudnn.so.9 is too old" in complaint
    assert result == "15.0"


def test_managed_memory_is_taken_and_a_read_only_array_is_not_written():
    cupy = pytest.importorskip("cupy")
    model = offramp.load(AFFINE, "cuda", "forbid")
    x = cupy.ndarray(X.shape, X.dtype, cupy.cuda.malloc_managed(X.nbytes))
    x.set(X)
    np.testing.assert_array_equal(model.run({"x": x})["doubled"], 2 * X)

    class ReadOnly:
        def __dlpack_device__(self):
            return x.__dlpack_device__()

        def __dlpack__(self, **options):
            capsule = x.__dlpack__(**options)
            pointer = ctypes.pythonapi.PyCapsule_GetPointer
            pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
            # The flags follow the version, the owner and the deleter.
            ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24).value = 1
            return capsule

    np.testing.assert_array_equal(model.run({"x": ReadOnly()})["doubled"], 2 * X)
    with pytest.raises(offramp.InputError, match="output 'y': the tensor is read-only"):
        model.run({"x": X}, out={"y": ReadOnly()})


def test_a_model_loads_and_runs_while_torch_records_a_graph(torch):
    graph, x = torch.cuda.CUDAGraph(), torch.ones(4, device="cuda")
    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        model = pool.submit(offramp.load, AFFINE, "cuda", "forbid").result()
        found = [pool.submit(model.run, {"x": X}).result()["doubled"] for _ in range(3)]
        y = x + 1
    graph.replay()
    assert y.tolist() == [2] * 4
    np.testing.assert_array_equal(found, [2 * X] * 3)


def test_runs_go_on_while_another_thread_waits_for_the_device(torch, monkeypatch, tmp_path):
    # Without green contexts, CUDA refuses the wait itself if it falls into a recording.
    has_green_contexts = tuple(map(int, torch.version.cuda.split("."))) >= (12, 5)
    refusals = () if has_green_contexts else (RuntimeError,)
    # With no choices on disk, the tuner records cuDNN's and cuBLASLt's calls too.
    monkeypatch.setenv("OFFRAMP_CACHE_DIR", str(tmp_path))
    graph = offramp.Graph()
    graph.add_input("x", np.float32, [2, 64, 32, 32])
    graph.add_constant("filters", np.ones((64, 64, 3, 3), np.float32))
    graph.add_constant("matrix", np.ones((30, 8), np.float32))
    graph.add_node("Conv", ["x", "filters"], ["image"])
    graph.add_output(graph.add_node("MatMul", ["image", "matrix"], ["y"]))
    stop = threading.Event()

    def keep_waiting():
        while not stop.wait(0.00005):
            with contextlib.suppress(*refusals):
                torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(keep_waiting)
        try:
            models = [offramp.load(graph, "cuda", "forbid") for _ in range(50)]
            x = np.ones((2, 64, 32, 32), np.float32)
            found = [model.run({"x": x})["y"] for model in models for _ in range(4)]
        finally:
            stop.set()
        waiting.result()
    np.testing.assert_array_equal(found, np.full((200, 2, 64, 30, 8), 64 * 9 * 30))
