"""Times the first run at shapes never seen before, beside later runs at the same shapes.

    python bench/new_shapes.py [--bert FILE] [--recogniser FILE] [--devices cuda vulkan]

The files are BERT-base from bench/zoo.py, and the recogniser of PP-OCR. Runs go from host to host.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import offramp

FIRST_SHAPES = 3
NEW_SHAPES = 200
REPEATS = 5


def tokens(length: int) -> dict[str, Any]:
    ones = np.ones((1, length), np.int64)
    return {"input_ids": ones * 2000, "attention_mask": ones}


def line_of_text(width: int) -> dict[str, Any]:
    return {"x": np.random.default_rng(0).uniform(-1, 1, (1, 3, 48, width)).astype(np.float32)}


def measure(model: offramp.Model, make: Callable[[int], dict[str, Any]], sizes: range) -> str:
    def milliseconds(inputs: dict[str, Any]) -> float:
        start = time.perf_counter()
        model.run(inputs)
        return 1000 * (time.perf_counter() - start)

    new, seen = [], []
    for size in np.random.default_rng(0).permutation(sizes)[: FIRST_SHAPES + NEW_SHAPES]:
        inputs = make(size)
        new.append(milliseconds(inputs))
        seen.append(statistics.median(milliseconds(inputs) for _ in range(REPEATS)))
    new, seen = new[FIRST_SHAPES:], seen[FIRST_SHAPES:]
    return f"{statistics.median(seen):.2f} | {statistics.median(new):.2f} | {max(new):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bert", type=Path)
    parser.add_argument("--recogniser", type=Path)
    parser.add_argument("--devices", nargs="+", default=["cuda", "vulkan"])
    parser.add_argument("--precision", default="fp16")
    arguments = parser.parse_args()
    kinds = [
        ("BERT-base, 8 to 512 tokens", arguments.bert, tokens, range(8, 513)),
        ("PP-OCR, 48 to 1,280 wide", arguments.recogniser, line_of_text, range(48, 1281)),
    ]
    print("| Model | Device | Seen, ms | New, median | New, worst |\n" + "| --- " * 5 + "|")
    for label, path, make, sizes in kinds:
        for device in arguments.devices if path else []:
            model = offramp.load(
                path, devices=[device], precision=arguments.precision, fallback="forbid"
            )
            print(f"| {label} | {device} | {measure(model, make, sizes)} |", flush=True)


if __name__ == "__main__":
    main()
