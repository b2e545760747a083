"""Calculates how evenly the steps of each model's plan would fill many cores, on a single one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from compare import print_header, print_row
from engines import Job

import offramp

THREADS = (16, 64)
# A step's time in seconds, by its kernel and the nodes that it runs.
Times = dict[tuple[str, str], float]


def step_times(job: Job, counts: list[int], rounds: int) -> list[Times]:
    """The least time of each step, by count of threads. They take turns, as machines drift."""
    options = {"cpu.simulate_threads": True}
    models = [offramp.load(job.path, ["cpu"], threads=it, options=options) for it in counts]
    profiles = [[model.profile(job.inputs, 1).steps for model in models] for _ in range(rounds)]
    results: list[Times] = []
    for runs in zip(*profiles, strict=True):
        results.append(defaultdict(float))
        for repeats in zip(*runs, strict=True):
            step = repeats[0]
            node = step.nodes[0].name if step.nodes else ""
            results[-1][step.kernel, node] += min(it.seconds for it in repeats)
    return results


def by_kernel(times: Times) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for (kernel, _), seconds in times.items():
        totals[kernel] += seconds
    return totals


def print_details(alone: Times, shared: Times, threads: int) -> None:
    """The kernels and the steps that take most of the shared time, with their own speed-ups."""
    total = sum(shared.values())
    steps = [{" of ".join(key): it for key, it in times.items()} for times in (alone, shared)]
    for before, after in ([by_kernel(alone), by_kernel(shared)], steps):
        for name in sorted(after, key=after.__getitem__, reverse=True)[:6]:
            gain = before.get(name, np.nan) / after[name]
            print(f"    {after[name] / total:4.0%} of the time, {gain:4.1f} of {threads}: {name}")
        print()


def print_table(jobs: Mapping[str, Job], rounds: int, shows_details: bool) -> None:
    print("\n## Many cores")
    print_header(["Model", *(f"{count} threads" for count in THREADS)])
    for name, job in jobs.items():
        alone, *shared = step_times(job, [1, *THREADS], rounds)
        gains = [sum(alone.values()) / sum(times.values()) for times in shared]
        print_row([name, *(f"{gain:.1f}" for gain in gains)])
        if shows_details:
            print_details(alone, shared[-1], THREADS[-1])
