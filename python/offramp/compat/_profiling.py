"""`SessionOptions.enable_profiling`: a trace with the events that ONNX Runtime's has."""

import datetime
import json
import os
import threading
import time
from pathlib import Path
from typing import Any

import offramp
from offramp.compat._providers import provider_of


class Trace:
    def __init__(self, prefix: str) -> None:
        stamp = datetime.datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
        self._name = f"{prefix}_{stamp}.json"
        self._path = Path(self._name).absolute()
        self._events: list[dict[str, Any]] = []
        self._clock_start = time.perf_counter()
        self.start_ns = time.time_ns()

    def add(self, name: str, start: float) -> None:
        """An event of the session that began at `start`, by `time.perf_counter`, and ends now."""
        self._add("Session", name, start, time.perf_counter() - start, {})

    def add_steps(self, profile: offramp.Profile, start: float) -> None:
        """A step is called after the first of the nodes that it runs."""
        for step in profile.steps:
            first = step.nodes[0] if step.nodes else offramp.NodeName(step.kernel, step.kernel)
            details = {
                "op_name": first.op,
                "provider": provider_of(step.device),
                "kernel": step.kernel,
                "nodes": [node.name for node in step.nodes],
            }
            self._add("Node", f"{first.name}_kernel_time", start, step.seconds, details)
            start += step.seconds

    def save(self) -> str:
        self._path.write_text(json.dumps(self._events))
        return self._name

    def _add(self, kind: str, name: str, start: float, seconds: float, details: Any) -> None:
        self._events.append(
            {
                "cat": kind,
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "dur": round(seconds * 1e6),
                "ts": round((start - self._clock_start) * 1e6),
                "ph": "X",
                "name": name,
                "args": details,
            }
        )
