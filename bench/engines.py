"""Each engine with its best settings for one request at a time in fp32, in a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Arrays = dict[str, Any]
Runner = Callable[[], Arrays]


def offramp_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    import offramp

    model = offramp.load(path, devices=["cpu"], threads=threads)
    return lambda: model.run(inputs)


def onnxruntime_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    import onnxruntime

    import onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Fixed sizes let it fold shape arithmetic and plan its memory.
    for declared in onnx.load(path).graph.input:
        for axis, size in enumerate(declared.type.tensor_type.shape.dim):
            if size.dim_param and declared.name in inputs:
                given = inputs[declared.name].shape[axis]
                options.add_free_dimension_override_by_name(size.dim_param, given)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(None, inputs), strict=True))


def openvino_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run() -> Arrays:
        results = request.infer(inputs, share_inputs=True, share_outputs=True)
        return {name: array for port, array in results.items() for name in port.names}

    return run


def opencv_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    import cv2

    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromONNX(str(path))
    names = net.getUnconnectedOutLayersNames()

    def run() -> Arrays:
        for name, array in inputs.items():
            net.setInput(array, name)
        return dict(zip(names, net.forward(names), strict=True))

    return run


ENGINES: dict[str, Callable[[Path, Arrays, int], Runner]] = {
    "offramp": offramp_runner,
    "onnxruntime": onnxruntime_runner,
    "openvino": openvino_runner,
    "opencv": opencv_runner,
}


def time_burst(run: Runner, seconds: float) -> float:
    """The median time of a run. The first is left out: it refills the caches."""
    run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve(pipe: Connection, engine: str, path: Path, inputs: Arrays, threads: int) -> None:
    try:
        run = ENGINES[engine](path, inputs, threads)
        pipe.send(run())
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {str(error).strip().splitlines()[0]}")
        return
    while True:
        pipe.send(time_burst(run, pipe.recv()))


class Worker:
    """An engine with a loaded model. It is frozen between bursts, so its threads cannot spin."""

    def __init__(self, engine: str, path: Path, inputs: Arrays, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=serve, args=(far_end, engine, path, inputs, threads))
        self._process.start()
        far_end.close()
        # The outputs of a first run, or why there are none.
        self.result: Arrays | str
        try:
            self.result = self._pipe.recv()
        except EOFError:
            self.result = "its process died"
        self._signal(signal.SIGSTOP)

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
