"""Execution providers, and the devices that stand for them."""

import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import offramp
from offramp.compat import _errors
from offramp.compat._memory import identity_model

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# The first name of a back end is the one that sessions report. ONNX Runtime lacks the last four
# before the CPU's.
_BACKENDS = {
    CUDA: "cuda",
    "TensorrtExecutionProvider": "cuda",
    "CANNExecutionProvider": "cann",
    "VSINPUExecutionProvider": "timvx",
    "OpenVINOExecutionProvider": "openvino",
    "HiAIExecutionProvider": "hiai",
    "VulkanExecutionProvider": "vulkan",
    "OpenCLExecutionProvider": "opencl",
    "HalideExecutionProvider": "halide",
    CPU: "cpu",
}
# From the highest precision to the lowest.
_PRECISION_FLAGS = {"use_tf32": "tf32", "trt_bf16_enable": "bf16", "trt_fp16_enable": "fp16"}
_REFUSED_FLAGS = {
    "trt_int8_enable": "write an int8 model with offramp.quantize instead",
    "trt_dump_ep_context_model": "Offramp cannot write that file",
    "trt_dump_subgraphs": "the environment variable OFFRAMP_DUMP saves Offramp's partitions",
}

Provider = str | tuple[str, Mapping[str, Any]]


@dataclass
class Choice:
    """What a list of providers comes to. `settings` has each device's provider options, as text."""

    settings: dict[str, dict[str, str]] = field(default_factory=dict)
    precision: str = "fp32"


def get_all_providers() -> list[str]:
    return list(_BACKENDS)


def get_available_providers() -> list[str]:
    """The device that "auto" picks, and the CPU. A session may name other providers too."""
    return list(dict.fromkeys([provider_of(best_device()), CPU]))


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def best_device() -> str:
    # In the child of a fork, "auto" may have to pick another.
    return _best_device_in(os.getpid())


@functools.cache
def _best_device_in(process: int) -> str:
    return identity_model("auto", "float32", 1).explain().devices[0].name


def provider_of(device: str) -> str:
    backend = device.partition(":")[0]
    return next((name for name, known in _BACKENDS.items() if known == backend), device)


def choose(
    providers: Sequence[Provider], provider_options: Sequence[Mapping[str, Any]] | None
) -> Choice:
    """As in ONNX Runtime, a provider that is not available gives a warning and is passed over."""
    choice = Choice()
    for name, settings in _pairs(providers, provider_options):
        device = _BACKENDS.get(name, name)
        if reason := _why_unavailable(device.partition(":")[0]):
            warnings.warn(f"{name} is passed over: {reason}", stacklevel=4)
            continue
        choice.settings.setdefault(_with_unit(device, settings), settings)
        for flag, advice in _REFUSED_FLAGS.items():
            if _is_set(settings, flag):
                raise _errors.NotImplemented(f"{name}: {flag} is not supported; {advice}")
        for flag, precision in _PRECISION_FLAGS.items():
            if _is_set(settings, flag):
                choice.precision = precision
        if settings.get("precision") == "FP16":
            choice.precision = "fp16"
    return choice


def _pairs(
    providers: Sequence[Provider], provider_options: Sequence[Mapping[str, Any]] | None
) -> list[tuple[str, dict[str, str]]]:
    listed = [providers] if isinstance(providers, str) else list(providers)
    beside = list(provider_options or ())
    pairs = []
    for position, entry in enumerate(listed):
        match entry:
            case str(name):
                settings = beside[position] if position < len(beside) else {}
            case (str(name), Mapping() as settings):
                pass
            case _:
                raise _errors.BadValue(
                    f"providers: expected a name or a (name, dict) pair, found {entry!r}"
                )
        pairs.append((name, {str(key): str(value) for key, value in (settings or {}).items()}))
    return pairs


def _is_set(settings: dict[str, str], flag: str) -> bool:
    return settings.get(flag, "").lower() in ("1", "true")


def _with_unit(device: str, settings: dict[str, str]) -> str:
    if device == "cpu" or ":" in device:
        return device
    unit = settings.get("device_type" if device == "openvino" else "device_id", "None")
    if unit != "None":
        return f"{device}:{unit}"
    return best_device() if best_device().partition(":")[0] == device else device


def _why_unavailable(backend: str) -> str:
    # Asking about a back end starts its driver, so the CPU and the best device are not asked about.
    if backend == "cpu" or backend == best_device().partition(":")[0]:
        return ""
    reasons = {device.name: device.reason for device in offramp.devices()}
    return reasons.get(backend, "Offramp has no such back end")
