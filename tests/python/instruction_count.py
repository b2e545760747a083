"""Counts the instructions that the program runs, which a busy machine does not change."""

import re
import subprocess
from pathlib import Path

import offramp

PROGRAM = Path(offramp.__file__).parent / "bin" / "offramp"


def count_instructions(arguments, folder):
    counts = folder / "counts"
    # It checks the host's caches even when it does not simulate them, and refuses some.
    caches = [f"--{name}=32768,8,64" for name in ("I1", "D1", "LL")]
    counter = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", *caches]
    counter.append(f"--cachegrind-out-file={counts}")
    subprocess.run([*counter, PROGRAM, *arguments], stdout=subprocess.DEVNULL, check=True)
    return int(re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[1])
