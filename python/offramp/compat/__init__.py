"""A stand-in for ONNX Runtime's inference API.

In your own code, `import offramp.compat as onnxruntime`. For other people's packages, call
`offramp.compat.install()` first, or start with `python -m offramp.compat script.py`.
"""

from offramp.compat import capi
from offramp.compat._binding import IOBinding
from offramp.compat._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtExecutionProviderDevicePolicy,
    OrtMemType,
)
from offramp.compat._environment import (
    OrtArenaCfg,
    OrtMemoryInfo,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    cuda_version,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    package_name,
    preload_dlls,
    print_debug_info,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    version,
)
from offramp.compat._install import install
from offramp.compat._options import RunOptions, SessionOptions
from offramp.compat._ports import ModelMetadata, NodeArg
from offramp.compat._providers import get_all_providers, get_available_providers, get_device
from offramp.compat._session import InferenceSession
from offramp.compat._value import OrtValue, copy_tensors

__version__ = version

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtExecutionProviderDevicePolicy",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "capi",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "cuda_version",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "install",
    "package_name",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "version",
]
