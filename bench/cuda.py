"""Times Offramp against torch.compile replayed as a CUDA graph, after checking both.

    cmake --build build/release --target gpu_timer
    python bench/cuda.py [NAME...] [--precision fp16] [--batch 1 32] [--unfrozen]

A name is "zoo", "architectures" or "unseen" for a whole table; or a model of bench/zoo.py or of
bench/architectures.py; or any torchvision classifier. It needs an NVIDIA GPU, and a CUDA
build of PyTorch with torchvision, timm and transformers.

Each engine has a process of its own, and tunes itself while the GPU is otherwise idle. They take
turns in short bursts between device events, and a ratio is the median of the rounds' ratios.
Inputs and outputs stay on the GPU, except in the column "host to host".
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
TABLES = {
    "zoo": "resnet50 mobilenetv2 efficientnet_b0 vit_b16 bert_base",
    "architectures": "unet swin_t dinov2_b esrgan deeplabv3 yolov8s rt_detr r2plus1d "
    "whisper_base wav2vec2 hifigan bilstm",
    "unseen": "maxvit_t segformer depth_anything s3d",
}
ZOO_BATCHES = [1, 32]
# The other architectures take one sample, but for these. A U-Net runs with and without its prompt.
BATCHES = {"unet": 2, "swin_t": 8, "bilstm": 16}
ROUNDS = 9
BURST_MILLISECONDS = 40
LEAST_SIMILARITY = {"fp32": 0.999999, "tf32": 0.999, "fp16": 0.999, "bf16": 0.99}


def load_zoo() -> Any:
    """Leaves this folder off the path, where this file hides NVIDIA's `cuda`."""
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
    for name in ("zoo", "architectures"):
        spec = importlib.util.spec_from_file_location(name, HERE / f"{name}.py")
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    zoo = sys.modules["zoo"]
    zoo.MODELS.update(module.MODELS)
    return zoo


@functools.cache
def wait_for_the_gpu() -> None:
    """Says that the peer is compiled, and waits for its turn."""
    print(0, flush=True)
    sys.stdin.readline()


def compile_and_wait(graph: Any, inputs: list[Any]) -> Any:
    """Inductor. Its kernels and cuDNN's are tuned in the first run, which needs a quiet GPU."""
    import torch

    compiled = torch._inductor.compile(graph, inputs)
    weights = [it for it in inputs if isinstance(it, torch.nn.Parameter)]
    if weights and torch._inductor.config.freezing:
        raise RuntimeError(f"{len(weights)} weights were not frozen")
    wait_for_the_gpu()
    return compiled


def compile_peer(model: Any, inputs: list[Any], precision: str) -> tuple[Any, Any]:
    """A CUDA graph of the compiled model at PyTorch's best settings, and the tensor it writes."""
    import torch

    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision, torch.float32)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.benchmark = True

    def layout_of(x: Any) -> Any:
        return {4: torch.channels_last, 5: torch.channels_last_3d}.get(
            x.ndim, torch.preserve_format
        )

    for parameter in model.to(dtype).parameters():
        parameter.data = parameter.to(memory_format=layout_of(parameter))
    inputs[:] = [
        x.to(dtype=dtype, memory_format=layout_of(x)) if x.is_floating_point() else x
        for x in inputs
    ]
    if any(isinstance(layer, torch.nn.RNNBase) for layer in model.modules()):
        compiled = model  # torch.compile leaves these to cuDNN.
        wait_for_the_gpu()
    else:
        compiled = torch.compile(model, backend=compile_and_wait)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            compiled(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = compiled(*inputs)
    return graph, output


def serve_peer(name: str, batch: int, precision: str, folder: Path) -> None:
    """Writes the model, its inputs and its outputs, then answers as gpu_timer does."""
    zoo = load_zoo()
    import torch

    zoo.MODELS.setdefault(name, zoo.image_model(name))
    model, example = zoo.build(name, batch)
    traced = {key: x[:2] for key, x in example.items()} if model.open_axes() else example
    zoo.export(model, traced, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **{key: x.numpy() for key, x in example.items()})
    inputs = [x.cuda() for x in example.values()]
    with torch.no_grad():
        torch.backends.cudnn.allow_tf32 = False
        model.finish(model.cuda()(*inputs)).cpu().numpy().tofile(folder / "expected")
        graph, output = compile_peer(model, inputs, precision)
    graph.replay()
    model.finish(output).float().cpu().numpy().tofile(folder / "peer")
    print(model.detection_width, flush=True)
    for line in sys.stdin:
        count = int(line.split()[1])
        first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        first.record()
        for _ in range(count):
            graph.replay()
            model.finish(output)
        last.record()
        last.synchronize()
        print(first.elapsed_time(last) / count, flush=True)


class Engine:
    """A process that times its model on request."""

    def __init__(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def answer(self) -> float:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args!r} failed")
        return float(line)

    def ask(self, request: str) -> float:
        with contextlib.suppress(BrokenPipeError):  # No answer will come, which is the error.
            print(request, file=self.process.stdin, flush=True)
        return self.answer()

    def milliseconds(self, mode: str, count: int) -> float:
        return self.ask(f"{mode} {count}")

    def burst(self, mode: str = "resident") -> float:
        return self.milliseconds(mode, int(BURST_MILLISECONDS / self.milliseconds(mode, 3)) + 3)

    def close(self) -> None:
        self.process.communicate()


def start_offramp(timer: Path, precision: str, folder: Path) -> Engine:
    """The cache is the folder's own, so the first start is a cold one."""
    command = [str(timer), str(folder / "model.onnx"), "cuda", precision, str(folder / "offramp")]
    for name, array in np.load(folder / "inputs.npz").items():
        array.tofile(folder / name)
        command += [name, ",".join(map(str, array.shape)), str(folder / name)]
    return Engine(command, {**os.environ, "OFFRAMP_CACHE_DIR": str(folder / "cache")})


def similarity(folder: Path, engine: str, width: int = 0) -> float:
    """The cosine between an engine's output and eager PyTorch's in float32.

    Rounding changes the number and the order of detections, which are rows of `width` numbers. So
    each is compared with the nearest that the engine found.
    """
    found, expected = (
        np.fromfile(folder / name, np.float32).astype(np.float64) for name in (engine, "expected")
    )
    if width:
        rows = found.reshape(-1, width)
        distances = np.linalg.norm(expected.reshape(-1, 1, width) - rows, axis=2)
        found = rows[distances.argmin(1)].ravel()
    return float(found @ expected / (np.linalg.norm(found) * np.linalg.norm(expected)))


def compare(label: str, peer: Engine, timer: Path, precision: str, folder: Path) -> float:
    """Prints one row, and returns how many times as fast Offramp is."""
    width = int(peer.ask("tune"))
    cold = start_offramp(timer, precision, folder)
    cold_seconds = cold.answer()
    cold.close()
    ours = start_offramp(timer, precision, folder)
    try:
        warm_seconds = ours.answer()
        cosines = [similarity(folder, engine, width) for engine in ("offramp", "peer")]
        agreement = f"{cosines[0]:.6f} / {cosines[1]:.6f}"
        # Seeded weights make some networks so sensitive that PyTorch misses the bound as well.
        least = LEAST_SIMILARITY[precision]
        if not cosines[0] >= (least if cosines[1] >= least else 1 - 2 * (1 - cosines[1])):
            raise RuntimeError(f"the output is wrong: cosines {agreement}")
        rounds = [(ours.burst(), peer.burst()) for _ in range(ROUNDS)]
        host = statistics.median(ours.burst("host") for _ in range(3))
    finally:
        ours.close()
    ratios = [theirs / own for own, theirs in rounds]
    own, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(
        f"| {label} | {own:.3f} | {theirs:.3f} | {statistics.median(ratios):.2f} "
        f"({min(ratios):.2f}-{max(ratios):.2f}) | {host:.3f} | {agreement} "
        f"| {cold_seconds:.1f} / {warm_seconds:.1f} |",
        flush=True,
    )
    return statistics.median(ratios)


def start_peer(precision: str, name: str, batch: int, folder: Path, threads: int) -> Engine:
    folder.mkdir()
    command = [sys.executable, __file__, name, "--batch", str(batch), "--precision", precision]
    limits = dict.fromkeys(("OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), str(threads))
    return Engine([*command, "--peer", str(folder)], {**os.environ, **limits})


def batches_of(name: str) -> list[int]:
    is_other = any(name in names.split() for table, names in TABLES.items() if table != "zoo")
    return [BATCHES.get(name, 1)] if is_other else ZOO_BATCHES


def run_all(arguments: argparse.Namespace, work: Path) -> int:
    # As an option of torch.compile it would come too late, when the weights are already inputs.
    os.environ["TORCHINDUCTOR_FREEZING"] = "0" if arguments.unfrozen else "1"
    rows = [
        (precision, name, batch)
        for precision, given in itertools.product(arguments.precision, arguments.names)
        for name in TABLES.get(given, given).split()
        for batch in arguments.batch or batches_of(name)
    ]
    folders = [work / str(number) for number in range(len(rows))]
    threads = max(1, len(os.sched_getaffinity(0)) // len(rows))
    peers = [start_peer(*row, folder, threads) for row, folder in zip(rows, folders, strict=True)]
    for peer in peers:
        with contextlib.suppress(RuntimeError):  # Its row will say so.
            peer.answer()  # Nothing is timed until all have been compiled.

    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"], check=False)
    print("| Model, batch | Offramp ms | PyTorch ms | Times as fast | Host to host ms ", end="")
    print("| Cosine, Offramp / PyTorch | Load s, cold / warm |\n" + "| --- " * 7 + "|", flush=True)
    ratios: dict[str, list[float]] = {precision: [] for precision in arguments.precision}
    for (precision, name, batch), peer, folder in zip(rows, peers, folders, strict=True):
        label = f"{name}, {batch}, {precision}"
        try:
            ratios[precision].append(compare(label, peer, arguments.timer, precision, folder))
        except RuntimeError as error:
            print(f"| {label} | {error} |", flush=True)
        peer.close()
    if sum(map(len, ratios.values())) < len(rows):
        return 1
    for precision, found in ratios.items():
        print(f"Geometric mean at {precision}: {statistics.geometric_mean(found):.2f}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Times Offramp against compiled PyTorch on a GPU.")
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(TABLES))
    parser.add_argument("--batch", type=int, nargs="+", help="in place of each model's own")
    parser.add_argument("--precision", choices=list(LEAST_SIMILARITY), nargs="+", default=["fp16"])
    parser.add_argument("--unfrozen", action="store_true", help="PyTorch does not fold its weights")
    parser.add_argument("--timer", type=Path, default=HERE.parent / "build/release/bin/gpu_timer")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        serve_peer(arguments.names[0], arguments.batch[0], arguments.precision[0], arguments.peer)
        return 0
    if not arguments.timer.exists():
        parser.error(f"{arguments.timer} is missing: build the CMake target gpu_timer")
    with tempfile.TemporaryDirectory() as work:
        return run_all(arguments, Path(work))


if __name__ == "__main__":
    sys.exit(main())
