"""Times jobs against each other, and sets the results out as Markdown."""

from __future__ import annotations

import contextlib
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from engines import Arrays, Job, Worker

OURS = "offramp"
ORACLE = "onnxruntime"
TOLERANCE = 1e-4
# A peer that is this much slower than another in each of the first rounds cannot be the fastest.
TRIAL_ROUNDS = 3
HOPELESS = 1.1

# Why each job's result earns no time, given the results of all.
Judge = Callable[[Mapping[str, Arrays]], dict[str, str | None]]


@dataclass(frozen=True)
class Method:
    rounds: int
    # Seconds for each job in each round.
    burst: float
    drops_hopeless_peers: bool = False


@dataclass
class Result:
    model: str
    # Per job: the median of each round, in seconds.
    times: dict[str, list[float]]
    # Per job: why it has no time.
    excluded: dict[str, str]

    def time(self, job: str) -> float:
        return statistics.median(self.times[job])

    def speedups(self, peer: str) -> list[float]:
        pairs = zip(self.times[peer], self.times[OURS], strict=False)
        return [theirs / ours for theirs, ours in pairs]

    def fastest_peer(self) -> str:
        """The one that Offramp leads by least."""
        peers = [job for job in self.times if job != OURS]
        return min(peers, key=lambda peer: statistics.median(self.speedups(peer)))

    def lead(self) -> float:
        return statistics.median(self.speedups(self.fastest_peer()))


def difference(found: Arrays, expected: Arrays) -> str | None:
    for name, wanted in expected.items():
        if name not in found or found[name].size != wanted.size:
            return f"output '{name}' is missing or has the wrong size"
        error = np.abs(found[name].reshape(wanted.shape) - wanted).max() / np.abs(wanted).max()
        if not error <= TOLERANCE:
            return f"output '{name}' is off by {error:.1e} of its largest value"
    return None


def judge_by_oracle(results: Mapping[str, Arrays]) -> dict[str, str | None]:
    return {job: difference(found, results[ORACLE]) for job, found in results.items()}


def contenders(times: Mapping[str, list[float]]) -> list[str]:
    def beats(winner: str, loser: str) -> bool:
        pairs = zip(times[winner], times[loser], strict=True)
        return winner != OURS and all(fast * HOPELESS < slow for fast, slow in pairs)

    return [job for job in times if job == OURS or not any(beats(peer, job) for peer in times)]


def measure(
    model: str,
    jobs: Mapping[str, Job],
    method: Method,
    judge: Judge = judge_by_oracle,
    oracle: str = ORACLE,
) -> Result:
    """`jobs` has OURS and the oracle. Exits if either fails."""
    with contextlib.ExitStack() as stack:
        workers = {name: Worker(job) for name, job in jobs.items()}
        for worker in workers.values():
            stack.callback(worker.close)
        answers = {name: worker.first_result() for name, worker in workers.items()}
        excluded = {name: why for name, why in answers.items() if isinstance(why, str)}
        if OURS not in excluded and oracle not in excluded:
            faults = judge({name: it for name, it in answers.items() if not isinstance(it, str)})
            excluded |= {name: why for name, why in faults.items() if why}
        for name in {OURS, oracle} & set(excluded):
            sys.exit(f"{model}: {name} has no time: {excluded[name]}")

        times: dict[str, list[float]] = {name: [] for name in jobs if name not in excluded}
        running = list(times)
        for number in range(method.rounds):
            if number == TRIAL_ROUNDS and method.drops_hopeless_peers:
                running = contenders(times)
            for name in running if number % 2 else reversed(running):
                times[name].append(workers[name].burst(method.burst))
    return Result(model, times, excluded)


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def milliseconds(seconds: float) -> str:
    amount = 1e3 * seconds
    return f"{amount:.{2 if amount < 10 else 1 if amount < 100 else 0}f}"


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(cells: list[str]) -> None:
    print()
    print_row(cells)
    print_row(["---"] * len(cells))
