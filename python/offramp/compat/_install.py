"""Makes `import onnxruntime` give the stand-in."""

import importlib
import importlib.metadata
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from offramp.compat._environment import version
from offramp.compat._providers import get_device

_NAME = "onnxruntime"
_HERE = Path(__file__).parent
# A folder on `sys.path` rather than an import hook, because `multiprocessing` hands the path on to
# the processes that it starts.
_SITE = str(_HERE / "_site")


def install() -> None:
    """From here on, `import onnxruntime` in any package gives Offramp.

    That holds in the workers of `multiprocessing` too. No file is changed.
    """
    imported = sys.modules.get(_NAME)
    if getattr(imported, "install", None) is install:
        return
    if imported is not None:
        warnings.warn(
            "onnxruntime was imported before offramp.compat.install(); "
            "the modules that imported it go on using it",
            stacklevel=2,
        )
    for name in [it for it in sys.modules if it.partition(".")[0] == _NAME]:
        del sys.modules[name]
    # Programs take the first entry for their own folder, so it stays first where it can.
    sys.path.insert(0 if PathFinder.find_spec(_NAME, sys.path[:1]) else 1, _SITE)
    importlib.import_module(_NAME)


def search_path() -> list[str]:
    """Where the submodules of `onnxruntime` are looked for.

    Those that are tools, such as `quantization`, come from the real package if it is installed.
    """
    real = PathFinder.find_spec(_NAME, [entry for entry in sys.path if entry != _SITE])
    tools = list(real.submodule_search_locations or ()) if real else []
    return [str(_HERE), *tools, str(Path(_SITE, _NAME))]


class _Distribution(importlib.metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(_SITE, path)


class DistributionFinder(importlib.metadata.DistributionFinder):
    """Tells packages that ask that ONNX Runtime is installed. Some would otherwise run pip."""

    def find_spec(self, *arguments: Any, **keywords: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        name = re.sub(r"[-_.]+", "-", getattr(context, "name", None) or "").lower()
        if name == _NAME or (name == f"{_NAME}-gpu" and get_device() == "GPU"):
            yield _Distribution(name)
