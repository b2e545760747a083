"""Times the Vulkan or OpenCL back end against a peer and against CUDA, after checking each.

    cmake --build build/release --target gpu_timer
    python bench/zoo.py build/zoo resnet50 mobilenetv2
    python bench/gpu.py vulkan build/zoo/*.onnx

A model needs its inputs as `.npz` beside it. ONNX Runtime gives the expected output. The peer of
Vulkan is ncnn (`pip install ncnn pnnx`), and that of OpenCL is OpenCV; they run the models named
with --peer-on. A column stays empty if its engine is missing, or cannot use the GPU.

Each engine has a process of its own. They take turns in short bursts, and a ratio is the median of
the rounds' ratios. The peers take and give host arrays, so they meet Offramp's time from host to
host. CUDA meets its time with inputs and outputs on the GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cuda import LEAST_SIMILARITY, ROUNDS, Engine, similarity

ROOT = Path(__file__).resolve().parent.parent
PEERS = {"vulkan": "ncnn", "opencl": "OpenCV"}
PRECISIONS = {"vulkan": "fp16", "opencl": "fp32"}
# A peer may add up in float16 too. Its time still counts, as long as it computes the same model.
LEAST_PEER_SIMILARITY = 0.98

Runner = Callable[[], Any]


def load_ncnn(model: Path, x: Any, precision: str, folder: Path) -> Runner:
    """Converts with ncnn's own tool, which fuses layers, and finds its best settings."""
    import ncnn

    tool = importlib.util.find_spec("pnnx")
    if tool is None or tool.origin is None or ncnn.get_gpu_count() == 0:
        raise RuntimeError("pnnx is missing, or ncnn finds no GPU")
    (folder / "net.onnx").symlink_to(model.resolve())
    shape = ",".join(map(str, x.shape))
    command = [str(Path(tool.origin).with_name("pnnx")), "net.onnx", f"inputshape=[{shape}]"]
    command.append(f"fp16={int(precision == 'fp16')}")
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    switches = ("use_winograd_convolution", "use_sgemm_convolution")
    runners = [
        start_ncnn(x, precision, folder, dict(zip(switches, values, strict=True)))
        for values in itertools.product((True, False), repeat=len(switches))
    ]
    times = [min(timeit.repeat(runner, number=1, repeat=20)) for runner in runners]
    print("ncnn's settings, ms:", *(f"{1000 * it:.3f}" for it in times), file=sys.stderr)
    return runners[times.index(min(times))]


def start_ncnn(x: Any, precision: str, folder: Path, switches: dict[str, bool]) -> Runner:
    import ncnn

    net = ncnn.Net()
    for name, value in switches.items():
        setattr(net.opt, name, value)
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = precision == "fp16"
    net.opt.use_fp16_arithmetic = precision == "fp16"
    # Without allocators of its own, every run would allocate device memory anew.
    device = ncnn.get_gpu_device(ncnn.get_default_gpu_index())
    allocators = ncnn.VkBlobAllocator(device), ncnn.VkStagingAllocator(device)
    net.opt.blob_vkallocator = net.opt.workspace_vkallocator = allocators[0]
    net.opt.staging_vkallocator = allocators[1]
    net.load_param(str(folder / "net.ncnn.param"))
    net.load_model(str(folder / "net.ncnn.bin"))
    image = ncnn.Mat(x[0]).clone()

    def run(_alive: Any = allocators) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            return np.array(extractor.extract("out0")[1])

    return run


def load_opencv(model: Path, x: Any, precision: str) -> Runner:
    import cv2

    if not cv2.ocl.haveOpenCL() or not cv2.ocl.Device.getDefault().available():
        raise RuntimeError("OpenCV finds no OpenCL device")
    print(f"OpenCV {cv2.__version__} on {cv2.ocl.Device.getDefault().name()}", file=sys.stderr)
    # Only the classic engine has OpenCL kernels.
    engine = [cv2.dnn.ENGINE_CLASSIC] if hasattr(cv2.dnn, "ENGINE_CLASSIC") else []
    net = cv2.dnn.readNetFromONNX(str(model), *engine)
    half = precision == "fp16"
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL_FP16 if half else cv2.dnn.DNN_TARGET_OPENCL)

    def run() -> Any:
        net.setInput(x)
        return net.forward()

    return run


def serve_peer(arguments: argparse.Namespace) -> None:
    """Writes its output, then answers as gpu_timer does."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The peers print their own messages.
    model, folder, precision = arguments.models[0], arguments.serve, arguments.precision
    (x,) = np.load(model.with_suffix(".npz")).values()
    is_vulkan = arguments.backend == "vulkan"
    run = load_ncnn(model, x, precision, folder) if is_vulkan else load_opencv(model, x, precision)
    run()
    run().astype(np.float32).tofile(folder / "peer")
    print(0, file=answers, flush=True)
    for line in sys.stdin:
        count = int(line.split()[1])
        start = time.perf_counter()
        for _ in range(count):
            run()
        print((time.perf_counter() - start) * 1000 / count, file=answers, flush=True)


def prepare(model: Path, folder: Path) -> list[str]:
    """Writes the inputs and the expected output, and returns how gpu_timer is told of them."""
    import onnxruntime

    inputs = dict(np.load(model.with_suffix(".npz")))
    onnxruntime.InferenceSession(model).run(None, inputs)[0].tofile(folder / "expected")
    words = []
    for number, (name, array) in enumerate(inputs.items()):
        array.tofile(folder / str(number))
        words += [name, ",".join(map(str, array.shape)), str(folder / str(number))]
    return words


def ratio(above: list[float], below: list[float]) -> tuple[float, str]:
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    middle = statistics.median(ratios)
    return middle, f"{middle:.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


class Contest:
    """The engines that run one model."""

    def __init__(self, arguments: argparse.Namespace, model: Path, folder: Path) -> None:
        self.folder = folder
        self.engines: dict[str, Engine] = {}
        self.load_seconds: dict[str, float] = {}
        inputs, precision = prepare(model, folder), arguments.precision
        timer = [str(arguments.timer), str(model)]
        for name, device in (("own", arguments.backend + arguments.unit), ("cuda", "cuda")):
            command = [*timer, device, precision, str(folder / name), *inputs]
            self.enter(name, command, LEAST_SIMILARITY[precision])
        if model.stem in arguments.peer_on:
            command = [sys.executable, __file__, arguments.backend, str(model), "--precision"]
            self.enter("peer", [*command, precision, "--serve", str(folder)], LEAST_PEER_SIMILARITY)

    def enter(self, name: str, command: list[str], least_similarity: float) -> None:
        engine = Engine(command)
        with contextlib.suppress(RuntimeError):  # It has said why it cannot run.
            self.load_seconds[name] = engine.answer()
            if (cosine := similarity(self.folder, name)) >= least_similarity:
                self.engines[name] = engine
                return
            print(f"the output of {name} is wrong: cosine {cosine}", file=sys.stderr)
        engine.close()

    def run(self) -> tuple[list[str], float | None]:
        """The cells of a row, and how many times as fast as CUDA the back end is."""
        turns = [("own", "resident"), ("cuda", "resident"), ("own", "host"), ("peer", "host")]
        times: dict[tuple[str, str], list[float]] = {t: [] for t in turns if t[0] in self.engines}
        for _ in range(ROUNDS):
            for (name, mode), series in times.items():
                series.append(self.engines[name].burst(mode))
        own, cuda, host, peer = (times.get(turn) for turn in turns)
        speed, against_cuda = ratio(cuda, own) if own and cuda else (None, "")
        against_peer = ratio(peer, host)[1] if host and peer else ""
        cells = [f"{statistics.median(it):.3f}" if it else "" for it in (own, cuda, host, peer)]
        cosine = f"{similarity(self.folder, 'own'):.6f}"
        load = f"{self.load_seconds['own']:.1f}"
        return [*cells[:2], against_cuda, *cells[2:], against_peer, cosine, load], speed

    def close(self) -> None:
        for engine in self.engines.values():
            engine.close()


def run_all(arguments: argparse.Namespace) -> int:
    if (program := arguments.timer.with_name("offramp")).exists():
        subprocess.run([program, "devices"], check=False)
    peer = PEERS[arguments.backend]
    heads = ["Model", "ms", "CUDA ms", "Times as fast as CUDA", "Host to host ms", f"{peer} ms"]
    heads += [f"Times as fast as {peer}", "Cosine", "Load s"]
    print("| " + " | ".join(heads) + " |\n" + "| --- " * len(heads) + "|", flush=True)
    ratios, failures = [], 0
    for model in arguments.models:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(Contest(arguments, model, Path(folder))) as contest,
        ):
            cells, speed = contest.run() if "own" in contest.engines else (["failed"], None)
        failures += cells == ["failed"]
        ratios += [speed] if speed else []
        print("| " + " | ".join([model.stem, *cells]) + " |", flush=True)
    if ratios:
        print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f} times as fast as CUDA")
    return 1 if failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Times the Vulkan or OpenCL back end.")
    parser.add_argument("backend", choices=PEERS)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--unit", default="", type=lambda it: it and f":{it}", help="such as 1")
    parser.add_argument("--precision", choices=["fp32", "fp16"], help="fp16 for Vulkan, else fp32")
    parser.add_argument("--peer-on", nargs="*", default=["resnet50", "mobilenetv2"], metavar="NAME")
    parser.add_argument("--timer", type=Path, default=ROOT / "build/release/bin/gpu_timer")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.precision = arguments.precision or PRECISIONS[arguments.backend]
    if arguments.serve:
        serve_peer(arguments)
        return 0
    return run_all(arguments)


if __name__ == "__main__":
    sys.exit(main())
