"""Runs a script or a module with Offramp in ONNX Runtime's place."""

import runpy
import sys
from pathlib import Path

from offramp.compat import install

_USAGE = "usage: python -m offramp.compat (SCRIPT | -m MODULE) [ARGUMENT ...]"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"{_USAGE}\n\n{__doc__}")
    elif arguments[:1] == ["-m"] and len(arguments) > 1:
        sys.argv = arguments[1:]
        install()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif arguments and Path(arguments[0]).exists():
        sys.argv = arguments
        # Python put the current folder first, where a script expects its own.
        has_current_folder = sys.path[0] == str(Path.cwd())
        sys.path[: int(has_current_folder)] = [str(Path(arguments[0]).resolve().parent)]
        install()
        runpy.run_path(arguments[0], run_name="__main__")
    else:
        cause = f"\nthere is no script {arguments[0]!r}" if arguments else ""
        print(_USAGE + cause, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
