"""Puts the `offramp` program, which the package carries, on the PATH."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        try:
            from offramp.serve._command import serve
        except ModuleNotFoundError as error:
            sys.exit(f"offramp: error: serve needs {error.name}: pip install 'offramp[serve]'")
        sys.exit(serve(sys.argv[2:]))
    if sys.argv[1:2] == ["chat"]:
        try:
            from offramp.text._command import chat
        except ModuleNotFoundError as error:
            sys.exit(f"offramp: error: chat needs {error.name}: pip install 'offramp[text]'")
        sys.exit(chat(sys.argv[2:]))
    program = Path(__file__).parent / "bin" / "offramp"
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["offramp", *sys.argv[1:]])


if __name__ == "__main__":
    main()
