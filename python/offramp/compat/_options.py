"""The options of sessions and runs.

What changes results or writes a file is honoured, or is an error. The rest tunes ONNX Runtime's own
machinery: it can be set and read back, and has no effect.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from offramp.compat import _environment, _errors
from offramp.compat._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from offramp.compat._providers import CPU, Provider

# Entries that ask for files of ONNX Runtime's own, with the values that do not.
_FILE_ENTRIES = {
    "ep.context_enable": ("0",),
    "session.collect_node_memory_stats_to_file": (),
    "session.debug_layout_transformation": ("0",),
    "session.optimized_model_external_initializers_file_name": (),
    "session.save_model_format": ("ONNX",),
}


@dataclass(eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    use_per_session_threads: bool = True
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _weights: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _providers: list[Provider] = field(default_factory=list, init=False, repr=False)
    _is_load_cancelled: bool = field(default_factory=bool, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in _FILE_ENTRIES and value not in ("", *_FILE_ENTRIES[key]):
            raise _errors.NotImplemented(f"{key}: Offramp cannot write the file that this asks for")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: Any) -> None:
        self._weights[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        self._providers = [CPU] if policy == OrtExecutionProviderDevicePolicy.PREFER_CPU else []

    def set_load_cancellation_flag(self, value: bool) -> None:
        """It is read when a load starts."""
        self._is_load_cancelled = value

    def register_custom_ops_library(self, path: str) -> None:
        raise _errors.NotImplemented(
            f"{path} is written for ONNX Runtime's C API, which Offramp does not have; "
            "give the ops as InferenceSession(..., custom_ops=[offramp.CustomOp(...)])"
        )


@dataclass(eq=False)
class RunOptions:
    """Setting `terminate` stops the runs that were given these options."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def snapshot(given: Any) -> SessionOptions:
    """A copy that later changes do not reach. ONNX Runtime's own options show their attributes."""
    options = SessionOptions()
    for name in (it.name for it in fields(options)):
        if hasattr(given, name):
            setattr(options, name, copy.copy(getattr(given, name)))
    return options


def load_keywords(options: SessionOptions) -> dict[str, Any]:
    """What the options mean for `offramp.load`."""
    own = options.use_per_session_threads
    threads = options.intra_op_num_threads if own else _environment.global_threads
    forbids = options._entries.get("session.disable_cpu_ep_fallback") == "1"
    # A tuner that times its candidates may choose others in the next process.
    untuned = {f"{backend}.tuned_shapes": 0 for backend in ("cuda", "vulkan", "opencl")}
    return {
        "options": untuned if options.use_deterministic_compute else None,
        "threads": threads if threads > 0 else None,
        "optimize": int(options.graph_optimization_level) != 0,
        "fallback": "forbid" if forbids else "warn",
    }


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"no entry {key!r} has been added")
    return entries[key]
