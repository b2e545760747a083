"""Puts the `offramp` program, which the package carries, on the PATH."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "offramp"
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["offramp", *sys.argv[1:]])


if __name__ == "__main__":
    main()
