"""Runs ONNX and TFLite models, giving each part to the best device for it.

>>> model = offramp.load("model.onnx", devices=["cuda"])
>>> outputs = model.run({"x": array})
>>> print(model.explain())
"""

import importlib
from typing import TYPE_CHECKING, Any

# Names are imported at their first use, so that the `offramp` command starts without NumPy.
if TYPE_CHECKING:
    from offramp._public import *  # noqa: F403
    from offramp._public import __version__ as __version__


def __getattr__(name: str) -> Any:
    # Most of these need packages that nothing else here does.
    if name in ("backend", "compat", "ray", "serve", "text"):
        return importlib.import_module(f"offramp.{name}")
    # `from offramp import _core` asks here before it looks for a module.
    if not name.startswith("_") or name in ("__all__", "__version__"):
        public = importlib.import_module("offramp._public")
        globals().update({it: getattr(public, it) for it in [*public.__all__, "__all__"]})
    if name not in globals():
        raise AttributeError(f"module 'offramp' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
