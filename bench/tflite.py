"""The table of TFLite models: Offramp beside LiteRT with XNNPACK, on one thread and on two."""

from __future__ import annotations

import importlib.metadata
import statistics
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from compare import OURS, Method, measure, milliseconds, print_header, print_row, spread
from engines import Arrays, Job

import offramp

PEER = "litert"
THREADS = (1, 2)
TOLERANCE = 1e-3
# A rounding that differs in one layer changes others in the next, so that the errors of a deep
# integer model add up. This bounds their norm, as a share of that of the centred output.
INTEGER_TOLERANCE = 0.15


def seeded_inputs(path: Path) -> Arrays:
    random = np.random.default_rng(0)
    inputs = {}
    for port in offramp.inspect(path).inputs:
        shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
        values = random.random(shape)
        inputs[port.name] = (values if port.dtype == np.float32 else 255 * values - 128).astype(
            port.dtype
        )
    return inputs


def judge_by_litert(results: Mapping[str, Arrays]) -> dict[str, str | None]:
    for name, wanted in results[PEER].items():
        error = results[OURS][name].astype(np.float64) - wanted
        if wanted.dtype.kind == "f":
            agrees = np.abs(error).max() <= TOLERANCE * np.abs(wanted).max()
        else:
            agrees = np.linalg.norm(error) <= INTEGER_TOLERANCE * np.linalg.norm(
                wanted - wanted.mean()
            )
        if not agrees:
            return {OURS: f"output '{name}' differs from LiteRT's"}
    return {}


def print_table(paths: list[Path], method: Method) -> None:
    print(f"\n## TFLite\n\nLiteRT {importlib.metadata.version('ai-edge-litert')}.")
    columns = ["Offramp, {}", "LiteRT, {}", "Times as fast"]
    print_header(["Model", *(it.format(n) for n in ("one thread", "two") for it in columns)])
    leads: dict[int, list[float]] = {threads: [] for threads in THREADS}
    for path in paths:
        cells = [path.stem]
        for threads in THREADS:
            jobs = {it: Job(it, path, seeded_inputs(path), threads) for it in (OURS, PEER)}
            result = measure(path.stem, jobs, method, judge_by_litert, oracle=PEER)
            cells += [
                *(milliseconds(result.time(it)) for it in jobs),
                spread(result.speedups(PEER)),
            ]
            leads[threads].append(result.lead())
        print_row(cells)
    for threads, ratios in leads.items():
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"\nWith threads={threads}, the geometric mean is {mean:.2f}", end=" ")
            print(f"and the least {min(ratios):.2f}.")
