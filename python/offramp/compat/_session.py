import inspect
import os
import time
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import offramp
from offramp._device_array import DeviceArray
from offramp._load import ModelSource
from offramp._requests import RequestPool
from offramp.compat import _errors, _loading, _memory, _providers
from offramp.compat._binding import IOBinding
from offramp.compat._options import SessionOptions, snapshot
from offramp.compat._ports import ModelMetadata, NodeArg, describe
from offramp.compat._profiling import Trace
from offramp.compat._providers import Provider
from offramp.compat._value import OrtValue

_LOAD_KEYWORDS = set(inspect.signature(offramp.load).parameters) - {"model"}


class InferenceSession:
    """`providers` may also name Offramp's devices, such as "vulkan"; None means "auto".

    The keywords of `offramp.load` go to it, and `model` is the loaded model. As in ONNX Runtime,
    other keywords are ignored.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(path_or_bytes, bytearray | memoryview):
            path_or_bytes = bytes(path_or_bytes)
        if not isinstance(path_or_bytes, str | os.PathLike | bytes | offramp.Graph):
            raise _errors.BadType(f"expected a path or bytes, found {type(path_or_bytes).__name__}")
        self._source = path_or_bytes
        self._keywords = {key: value for key, value in kwargs.items() if key in _LOAD_KEYWORDS}
        # Well-known packages read these, and `_providers`, `_provider_options` and the `_meta`s.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None  # type: ignore[arg-type]
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = snapshot(sess_options)
        self._requests = RequestPool()

        options, start = self._sess_options, time.perf_counter()
        self._trace = Trace(options.profile_file_prefix) if options.enable_profiling else None
        self._load(providers or options._providers, provider_options)
        if self._trace:
            self._trace.add("session_initialization", start)
            self._save_trace = weakref.finalize(self, self._trace.save)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        return self._run(output_names, input_feed, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], Any],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread; `error` is "" if none."""
        self._require_inputs(input_feed)
        names, feed = list(output_names or ()), dict(input_feed)

        def request(_: Callable[[], bool]) -> None:
            try:
                outputs, failure = self._run(names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            try:
                callback(outputs, user_data, failure)
            except Exception:
                traceback.print_exc()

        self._requests = self._requests.in_this_process()
        future = self._requests.submit(request)
        if future.done() and (error := future.exception()):
            raise error

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        return [OrtValue(it) for it in self._run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if iobinding._session is not self:
            raise _errors.BadValue("the binding belongs to another session")
        iobinding._run(run_options)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def get_inputs(self) -> list[NodeArg]:
        return _copies(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return _copies(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _copies(self._outline.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        self._keywords.pop("devices", None)
        self._load(providers, provider_options)

    def disable_fallback(self) -> None:
        """A device that fails is always an error, and never a retry on the CPU."""

    def enable_fallback(self) -> None:
        """A device that fails is always an error, and never a retry on the CPU."""

    def end_profiling(self) -> str:
        """Writes the trace, and returns its file's name; or "" if profiling is off."""
        trace, self._trace = self._trace, None
        return str(self._save_trace()) if trace else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._trace.start_ns if self._trace else 0

    def _load(
        self,
        providers: Sequence[Provider] | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
    ) -> None:
        choice = _providers.choose(providers or (), provider_options)
        devices = list(choice.settings) or ["cpu"]
        keywords = {"devices": devices if providers else "auto", "precision": choice.precision}
        try:
            model, outline = _loading.load(
                self._source, self._sess_options, keywords | self._keywords
            )
        except offramp.Error as error:
            raise _errors.translated(error) from None
        if "devices" in self._keywords:
            devices = [device.name for device in model.explain().devices]
        elif not providers:
            devices = [_providers.best_device()]
        devices = [*devices, "cpu"]
        self.model = self._model = model
        self._outline = outline
        self._inputs_meta, self._outputs_meta = describe(model, outline)
        self._model_meta = ModelMetadata(model.metadata, **outline.about)
        self._required = {info.name for info in model.inputs if not info.optional}
        self._input_names = {it.name for it in (*self._inputs_meta, *outline.inputs.values())}
        self._output_names = [info.name for info in model.outputs]

        self._provider_options: dict[str, dict[str, str]] = {}
        for device in devices:
            backend, _, unit = device.partition(":")
            defaults = {"device_id": unit or "0"} if backend == "cuda" else {}
            settings = choice.settings.get(device, {}) if backend != "cpu" else {}
            self._provider_options.setdefault(_providers.provider_of(device), settings | defaults)
        self._providers = list(self._provider_options)
        backend, _, unit = devices[0].partition(":")
        has_memory = backend in _memory.DEVICES
        self._location = (
            _memory.location_of(backend, int(unit or 0)) if has_memory else _memory.HOST
        )
        # Cleared once the model has refused an output that lies on an input.
        self._shares_buffers = True
        self._has_own_stream = "user_compute_stream" in choice.settings.get(devices[0], {})

    def _require_inputs(self, feed: Mapping[str, Any]) -> None:
        if not hasattr(feed, "keys"):
            raise _errors.BadType(f"expected a dict of inputs, found {type(feed).__name__}")
        if missing := self._required.difference(feed.keys()):
            raise _errors.BadValue(f"the inputs {sorted(missing)} are missing from {list(feed)}")

    def _run(
        self,
        output_names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: Any,
        out: Mapping[str, Any] | None = None,
        on_device: bool = False,
    ) -> list[Any]:
        self._require_inputs(feed)
        names = output_names or self._output_names
        if output_names and (unknown := set(names).difference(self._output_names)):
            raise _errors.InvalidArgument(
                f"unknown output {unknown.pop()!r}: expected one of {self._output_names}"
            )
        if run_options is not None and run_options.terminate:
            raise _errors.Terminated("the run's options say to terminate")
        inputs = {
            name: self._reachable(value) if isinstance(value, OrtValue) else value
            for name, value in feed.items()
        }
        for name, sizes in self._outline.overrides.items():
            _check_overrides(name, inputs.get(name), sizes)
        if self._has_own_stream:
            _memory.wait_for(self._location)
        should_stop = None if run_options is None else lambda: bool(run_options.terminate)
        try:
            # Timing the steps takes runs of its own.
            trace = self._trace
            steps = self._model.profile(inputs, 1) if trace else None
            start = time.perf_counter()
            outputs = self._model.run(inputs, out=out, on_device=on_device, should_stop=should_stop)
        except offramp.Error as error:
            raise _errors.translated(error) from None
        if trace and steps:
            trace.add("model_run", start)
            trace.add_steps(steps, start)
        return [outputs[name] for name in names]

    def _reachable(self, value: OrtValue) -> Any:
        content = value._content
        is_elsewhere = isinstance(content, DeviceArray) and content.device != self._location
        return value.numpy() if is_elsewhere else content


def _copies(ports: list[NodeArg]) -> list[NodeArg]:
    """Callers write to the shapes that they are given."""
    return [NodeArg(port.name, port.type, list(port.shape)) for port in ports]


def _check_overrides(name: str, value: Any, sizes: dict[int, int]) -> None:
    shape = value.shape if hasattr(value, "shape") else np.shape(value)
    for axis, size in sizes.items():
        if axis < len(shape) and shape[axis] != size:
            raise _errors.InvalidArgument(
                f"input {name!r}: axis {axis} is overridden as {size}, but has size {shape[axis]}"
            )
