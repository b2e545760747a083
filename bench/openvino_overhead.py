"""What it costs to reach OpenVINO through Offramp, against calling OpenVINO's Python package."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

import numpy as np
from engines import Job, openvino_runner, time_burst

import offramp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", type=Path, help="an ONNX file, with its inputs in an .npz beside it"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--burst", type=float, default=0.5, help="seconds for each side of a round")
    arguments = parser.parse_args()

    inputs = dict(np.load(arguments.model.with_suffix(".npz")))
    model = offramp.load(
        arguments.model, devices=["openvino"], fallback="forbid", threads=arguments.threads
    )
    direct = openvino_runner(Job("openvino", arguments.model, inputs, arguments.threads))
    runners = {
        "through Offramp": lambda: model.run(inputs),
        "direct": lambda: direct(inputs),
    }
    for name, expected in direct(inputs).items():
        found = model.run(inputs)[name]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())

    times: dict[str, list[float]] = {name: [] for name in runners}
    for number in range(arguments.rounds):
        for name in runners if number % 2 else reversed(runners):
            times[name].append(time_burst(runners[name], arguments.burst))
    for name, seconds in times.items():
        print(f"{name}: {1e3 * statistics.median(seconds):.2f} ms")
    ratios = [theirs / ours for ours, theirs in zip(*times.values(), strict=True)]
    print(f"times as fast: {statistics.median(ratios):.3f} ({min(ratios):.3f}-{max(ratios):.3f})")


if __name__ == "__main__":
    main()
