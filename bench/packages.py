"""Times the programs of tests/packages on ONNX Runtime and on offramp.compat, in turns.

Run `./dev test packages` first, and then: python bench/packages.py build/packages [PROGRAM...]
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "tests/packages/programs.py"
ROUNDS, RUNS = 2, 5


def seconds(folder: Path, name: str, on_offramp: bool) -> float:
    """The median of some runs after a first one."""
    start = ["-m", "offramp.compat"] if on_offramp else []
    environment = os.environ | ({} if on_offramp else {"PYTHONPATH": str(folder / "oracle")})
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [PROGRAMS, name, folder / "files", Path(scratch, "result.npz"), RUNS]
        command = [str(it) for it in (folder / "bin/python", *start, *arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return float(json.loads(done.stdout.splitlines()[-1])["seconds"])


def main() -> None:
    folder, programs = Path(sys.argv[1]).absolute(), runpy.run_path(str(PROGRAMS))
    print("| Program | ONNX Runtime, ms | Offramp, ms | Times as fast |\n| --- | --- | --- | --- |")
    for name in sys.argv[2:] or [it.__name__ for it in programs["LIGHT"] + programs["HEAVY"]]:
        rounds = [[seconds(folder, name, side) for side in (False, True)] for _ in range(ROUNDS)]
        theirs, ours = map(min, zip(*rounds, strict=True))
        print(
            f"| {name} | {1e3 * theirs:.1f} | {1e3 * ours:.1f} | {theirs / ours:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
