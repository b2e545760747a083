"""Runs ONNX models, giving each part to the best device for it.

>>> model = offramp.load("model.onnx", devices=["cuda"])
>>> outputs = model.run({"x": array})
>>> print(model.explain())
"""

import importlib
from types import ModuleType

from offramp._core import version as __version__
from offramp._devices import DeviceInfo, devices
from offramp._errors import (
    CancelledError,
    DeviceError,
    Error,
    InputError,
    ModelError,
    UnsupportedError,
)
from offramp._load import Limits, load
from offramp._model import Model
from offramp._reports import Explanation, NodeName, StepTime
from offramp._values import ValueInfo

__all__ = [
    "CancelledError",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Explanation",
    "InputError",
    "Limits",
    "Model",
    "ModelError",
    "NodeName",
    "StepTime",
    "UnsupportedError",
    "ValueInfo",
    "__version__",
    "devices",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    # offramp.backend needs the onnx package, which nothing else here does.
    if name == "backend":
        return importlib.import_module("offramp.backend")
    raise AttributeError(f"module 'offramp' has no attribute {name!r}")
