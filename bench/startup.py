"""The time from file to first result, and the memory that it takes, in fresh processes."""

from __future__ import annotations

import multiprocessing
import time
from dataclasses import dataclass
from pathlib import Path

from engines import Job, onnxruntime_runner

import offramp


@dataclass(frozen=True)
class Start:
    seconds: float
    # In bytes: the most that was resident, beyond what was before the model was opened.
    growth: int
    # In bytes: what Offramp's `release_memory` gave back. The planned arena is no smaller.
    arena: int


def resident(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def start_here(job: Job) -> Start:
    baseline = resident("VmRSS")
    start = time.perf_counter()
    model = (
        offramp.load(job.path, ["cpu"], threads=job.threads) if job.engine == "offramp" else None
    )
    run = model.run if model else onnxruntime_runner(job, fix_shapes=False)
    run(job.inputs)
    seconds = time.perf_counter() - start
    run(job.inputs)
    growth, held = resident("VmHWM") - baseline, resident("VmRSS")
    if model:
        model.release_memory()
    return Start(seconds, growth, held - resident("VmRSS"))


def start_afresh(job: Job) -> Start:
    """In a process that has imported both engines and used neither."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["numpy", "offramp._public", "onnxruntime"])
    with context.Pool(1) as pool:
        return pool.apply(start_here, (job,))
