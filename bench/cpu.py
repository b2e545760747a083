"""Times Offramp's CPU back end beside its peers. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import json
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from engines import ENGINES, Arrays, Worker

import offramp

ORACLE = "onnxruntime"
TOLERANCE = 1e-4
LEAST_ROUNDS = 9


@dataclass
class Result:
    model: str
    # Per engine: the median of each round, in seconds.
    times: dict[str, list[float]]
    # Per engine: why it has no time.
    excluded: dict[str, str]

    def speedups(self, peer: str) -> list[float]:
        pairs = zip(self.times[peer], self.times["offramp"], strict=True)
        return [theirs / ours for theirs, ours in pairs]

    def fastest_peer(self) -> str:
        peers = [engine for engine in self.times if engine != "offramp"]
        return min(peers, key=lambda peer: statistics.median(self.times[peer]))


def fault(found: Arrays | str, expected: Arrays) -> str | None:
    """Why a result earns no time, if it does not."""
    if isinstance(found, str):
        return found
    for name, wanted in expected.items():
        if name not in found or found[name].size != wanted.size:
            return f"output '{name}' is missing or has the wrong size"
        error = np.abs(found[name].reshape(wanted.shape) - wanted).max() / np.abs(wanted).max()
        if not error <= TOLERANCE:
            return f"output '{name}' is off by {error:.1e} of its largest value"
    return None


def measure(name: str, path: Path, inputs: Arrays, arguments: argparse.Namespace) -> Result:
    with contextlib.ExitStack() as stack:
        workers = {
            engine: stack.enter_context(
                contextlib.closing(Worker(engine, path, inputs, arguments.threads))
            )
            for engine in dict.fromkeys(["offramp", ORACLE, *arguments.peers])
        }
        expected = workers[ORACLE].result
        if isinstance(expected, str):
            sys.exit(f"{name}: ONNX Runtime gives no answer to check against: {expected}")
        faults = {engine: fault(worker.result, expected) for engine, worker in workers.items()}
        if faults["offramp"]:
            sys.exit(f"{name}: Offramp's result is wrong: {faults['offramp']}")

        times: dict[str, list[float]] = {engine: [] for engine in workers if not faults[engine]}
        for number in range(arguments.rounds):
            for engine in times if number % 2 else reversed(times):
                times[engine].append(workers[engine].burst(arguments.burst))
    return Result(name, times, {engine: why for engine, why in faults.items() if why})


def find_models(arguments: argparse.Namespace) -> dict[str, tuple[Path, Arrays]]:
    models = {
        path.stem: (path, dict(np.load(path.with_suffix(".npz"))))
        for path in sorted(arguments.folder.glob("*.onnx"))
    }
    if arguments.yunet:
        image = np.random.default_rng(0).uniform(0, 255, (1, 3, 640, 640)).astype(np.float32)
        models["yunet"] = (arguments.yunet, {"input": image})
    if unknown := set(arguments.models) - set(models):
        sys.exit(f"unknown models {sorted(unknown)}: expected some of {list(models)}")
    return {name: models[name] for name in arguments.models or models}


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def table_row(result: Result, engines: list[str]) -> str:
    times = [
        f"{1e3 * statistics.median(result.times[engine]):.2f}" if engine in result.times else "-"
        for engine in engines
    ]
    ratios = [spread(result.speedups(peer)) for peer in (ORACLE, result.fastest_peer())]
    return "| " + " | ".join([result.model, *times, *ratios]) + " |"


def parse_arguments() -> argparse.Namespace:
    peers = [engine for engine in ENGINES if engine != "offramp"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.onnx and its input, NAME.npz")
    parser.add_argument("models", nargs="*", metavar="NAME", help="default: all in the folder")
    parser.add_argument("--yunet", type=Path, help="YuNet's file, to time it too at 640x640")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=LEAST_ROUNDS)
    parser.add_argument("--burst", type=float, default=0.3, help="seconds per engine and round")
    parser.add_argument("--json", type=Path, help="saves the time of every round")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds < LEAST_ROUNDS:
        parser.error(f"fewer than {LEAST_ROUNDS} rounds say little on a shared machine")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    engines = list(dict.fromkeys(["offramp", ORACLE, *arguments.peers]))
    packages = [engine.replace("opencv", "opencv-python-headless") for engine in engines]
    print(", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages))
    print(
        f"{offramp.devices()[0].units[0].description}; fp32, {arguments.threads} threads, "
        f"batch {arguments.batch}. Times in ms; speed-ups as median (least-most) of the rounds.\n"
    )
    print("| " + " | ".join(["model", *engines, f"over {ORACLE}", "over the fastest peer"]) + " |")
    print("|" + " --- |" * (len(engines) + 3))

    results = []
    for name, (path, inputs) in find_models(arguments).items():
        batched = {key: np.repeat(array, arguments.batch, axis=0) for key, array in inputs.items()}
        results.append(measure(name, path, batched, arguments))
        print(table_row(results[-1], engines), flush=True)

    best = [statistics.median(result.speedups(result.fastest_peer())) for result in results]
    print(f"\nGeometric mean over the fastest peer: {statistics.geometric_mean(best):.2f}")
    for result in results:
        for engine, why in result.excluded.items():
            print(f"{engine} has no time for {result.model}: {why}")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=2))


if __name__ == "__main__":
    main()
