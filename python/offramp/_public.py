"""The names that `offramp` offers."""

from offramp._core import version as __version__
from offramp._custom import CustomOp, TensorType, load_ops
from offramp._device_array import DeviceArray
from offramp._devices import DeviceInfo, devices
from offramp._errors import (
    CancelledError,
    DeviceError,
    Error,
    InputError,
    ModelError,
    UnsupportedError,
)
from offramp._graph import Graph
from offramp._load import load
from offramp._model import Model
from offramp._options import Limits, Preprocessing
from offramp._quantize import QuantizeReport, quantize
from offramp._reports import Explanation, Inspection, NodeName, Profile, StepTime, Verification
from offramp._session import Session
from offramp._tools import inspect, optimize, verify
from offramp._values import Quantization, ValueInfo

__all__ = [
    "CancelledError",
    "CustomOp",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Explanation",
    "Graph",
    "InputError",
    "Inspection",
    "Limits",
    "Model",
    "ModelError",
    "NodeName",
    "Preprocessing",
    "Profile",
    "Quantization",
    "QuantizeReport",
    "Session",
    "StepTime",
    "TensorType",
    "UnsupportedError",
    "ValueInfo",
    "Verification",
    "__version__",
    "devices",
    "inspect",
    "load",
    "load_ops",
    "optimize",
    "quantize",
    "verify",
]
