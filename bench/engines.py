"""Each engine with its best settings for one request at a time, in a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import decode_engines
import numpy as np

Arrays = dict[str, Any]
Runner = Callable[[Arrays], Arrays]
DECODED_TOKENS = 12


@dataclass(frozen=True)
class Job:
    engine: str
    path: Path
    inputs: Arrays
    threads: int
    # Whether a run is greedy decoding from the inputs on, with shapes that keep changing.
    decodes: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    # If there are any, a run takes the tokens at each of these lengths in turn.
    lengths: tuple[int, ...] = ()


def offramp_runner(job: Job) -> Runner:
    import offramp

    return offramp.load(job.path, ["cpu"], threads=job.threads, options=job.options).run


def onnxruntime_runner(job: Job, fix_shapes: bool = True) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 3
    # Fixed sizes let it fold shape arithmetic and plan its memory.
    is_fixed = fix_shapes and not job.decodes and not job.lengths
    for name, size in open_sizes(job).items() if is_fixed else ():
        options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(job.path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def open_sizes(job: Job) -> dict[str, int]:
    import onnx

    return {
        size.dim_param: job.inputs[declared.name].shape[axis]
        for declared in onnx.load(job.path).graph.input
        for axis, size in enumerate(declared.type.tensor_type.shape.dim)
        if size.dim_param and declared.name in job.inputs
    }


def openvino_runner(job: Job) -> Runner:
    # Importing its converter would start its telemetry.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    model = core.read_model(job.path)
    model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run(inputs: Arrays) -> Arrays:
        results = request.infer(inputs, share_inputs=True, share_outputs=True)
        return {name: array for port, array in results.items() for name in port.names}

    return run


def opencv_runner(job: Job) -> Runner:
    import cv2

    cv2.setNumThreads(job.threads)
    net = cv2.dnn.readNetFromONNX(str(job.path))
    names = net.getUnconnectedOutLayersNames()

    def run(inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            net.setInput(array, name)
        return dict(zip(names, net.forward(names), strict=True))

    return run


def litert_runner(job: Job) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    # XNNPACK is its default.
    interpreter = Interpreter(str(job.path), num_threads=job.threads)
    interpreter.allocate_tensors()
    indices = {port["name"]: port["index"] for port in interpreter.get_input_details()}
    outputs = {port["name"]: port["index"] for port in interpreter.get_output_details()}

    def run(inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            interpreter.set_tensor(indices[name], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in outputs.items()}

    return run


ENGINES: dict[str, Callable[[Job], Runner]] = {
    "offramp": offramp_runner,
    "onnxruntime": onnxruntime_runner,
    "openvino": openvino_runner,
    "opencv": opencv_runner,
}
DECODERS: dict[str, Callable[[Job], Runner]] = {
    "offramp decoder": decode_engines.offramp_decoder,
    "genai": decode_engines.genai_decoder,
    "llama.cpp": decode_engines.llama_cpp_decoder,
}


def decode(run: Runner, start: Arrays) -> Arrays:
    """A token at a time after the past that `start` holds. The ports are as zoo.py names them."""
    past = {name: array for name, array in start.items() if name.startswith("past_")}
    token = start["tokens"][:, :1]
    for _ in range(DECODED_TOKENS):
        length = past["past_0"].shape[2]
        mask = np.ones((1, length + 1), np.int64)
        step = run({"tokens": token, "mask": mask, "positions": np.array([[length]]), **past})
        token = step["logits"].argmax(-1)
        past = {name: step[name.replace("past", "present")] for name in past}
    return {"logits": step["logits"]}


def at_length(inputs: Arrays, length: int) -> Arrays:
    return {name: np.resize(array, (1, length)) for name, array in inputs.items()}


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_burst(work: Callable[[], object], seconds: float) -> float:
    """The median time of a run. The first refills the caches, and counts only if it is the last."""
    first = timed(work)
    times: list[float] = []
    while first + sum(times) < seconds:
        times.append(timed(work))
    return statistics.median(times or [first])


def serve(pipe: Connection, job: Job) -> None:
    def work() -> Arrays:
        if job.lengths:
            return [run(at_length(job.inputs, length)) for length in job.lengths][-1]
        return decode(run, job.inputs) if job.decodes else run(job.inputs)

    try:
        run = (ENGINES | DECODERS | {"litert": litert_runner})[job.engine](job)
        work()
        pipe.send(work())
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {str(error).strip().splitlines()[0]}")
        return
    while True:
        pipe.send(time_burst(work, pipe.recv()))


class Worker:
    """An engine with a loaded model. It is frozen between bursts, so its threads cannot spin."""

    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=serve, args=(far_end, job))
        self._process.start()
        far_end.close()

    def first_result(self) -> Arrays | str:
        """The outputs of a run, or why there are none. Ask once, before any burst."""
        try:
            result: Arrays | str = self._pipe.recv()
        except EOFError:
            return "its process died"
        self._signal(signal.SIGSTOP)
        return result

    def burst(self, seconds: float) -> float:
        self._signal(signal.SIGCONT)
        self._pipe.send(seconds)
        median: float = self._pipe.recv()
        self._signal(signal.SIGSTOP)
        return median

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _signal(self, number: signal.Signals) -> None:
        if self._process.pid is not None and self._process.is_alive():
            os.kill(self._process.pid, number)
