"""The calls that concern the whole process."""

from dataclasses import dataclass
from typing import Any

import offramp
from offramp.compat._enums import OrtAllocatorType, OrtMemType

# The release of ONNX Runtime whose API this follows. Packages compare it with the least they need.
version = "1.32.0"
package_name = "onnxruntime"
cuda_version = ""

# For sessions that set `use_per_session_threads` to False.
global_threads = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """Offramp plans its own memory, so these settings have no effect."""

    def __init__(self, *settings: Any) -> None:
        self.settings = settings


def get_version_string() -> str:
    return version


def get_build_info() -> str:
    return f"Offramp {offramp.__version__}, in place of ONNX Runtime {version}"


def print_debug_info() -> None:
    print(get_build_info())
    for device in offramp.devices():
        print(f"{device.name}: {device.reason or 'available'}")


def has_collective_ops() -> bool:
    return False


def set_global_thread_pool_sizes(intra_op_num_threads: int, inter_op_num_threads: int) -> None:
    global global_threads
    global_threads = intra_op_num_threads


def create_and_register_allocator(*settings: Any) -> None:
    """Offramp plans its own memory."""


def create_and_register_allocator_v2(*settings: Any) -> None:
    """Offramp plans its own memory."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Offramp finds NVIDIA's libraries itself, those of pip's packages too."""


def disable_telemetry_events() -> None:
    """Offramp has none."""


def enable_telemetry_events() -> None:
    """Offramp has none."""


def set_default_logger_severity(severity: int) -> None:
    """Offramp's log follows the environment variable OFFRAMP_LOG instead."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Offramp's log follows the environment variable OFFRAMP_LOG instead."""
