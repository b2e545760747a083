import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from offramp._errors import InputError
from offramp.compat import _errors, _memory
from offramp.compat._value import OrtValue

if TYPE_CHECKING:
    from offramp.compat._session import InferenceSession


class IOBinding:
    """Inputs and outputs that stay where they are, on the host or on a GPU.

    An output may share its buffer with an input, as a cache's present does with its past. A cache
    that the model writes in place gets only its new rows. Any other such output is computed
    elsewhere, and copied in once the run has succeeded.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # A buffer to write into, or the location at which to give a new one.
        self._targets: dict[str, OrtValue | str] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        location, dtype = (
            _memory.location_of(device_type, device_id),
            _memory.dtype_of(element_type),
        )
        self.bind_ortvalue_input(name, OrtValue(_memory.borrow(location, dtype, shape, buffer_ptr)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._session._input_names:
            raise _errors.BadBinding(f"the model has no input {name!r}")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        location = _memory.location_of(device_type, device_id)
        if buffer_ptr is None:
            self._targets[name] = location
            self._results[name] = OrtValue(None)
        elif element_type is None or shape is None:
            raise _errors.BadValue(f"output {name!r}: a buffer needs an element_type and a shape")
        else:
            buffer = _memory.borrow(location, _memory.dtype_of(element_type), shape, buffer_ptr)
            self.bind_ortvalue_output(name, OrtValue(buffer))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue if ortvalue.is_tensor() else _memory.HOST
        self._results[name] = ortvalue

    def synchronize_inputs(self) -> None:
        for location in {_memory.where(value._content) for value in self._inputs.values()}:
            _memory.wait_for(location)

    def synchronize_outputs(self) -> None:
        """A run is complete when it returns."""

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        contents = [value._content for value in self._results.values()]
        return [
            it.copy() if isinstance(it, np.ndarray) else _memory.moved(it, _memory.HOST)
            for it in contents
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def _run(self, run_options: Any) -> None:
        if not self._targets:
            raise _errors.BadBinding("no output is bound")
        device = self._session._location
        buffers = {
            name: it._tensor() for name, it in self._targets.items() if not isinstance(it, str)
        }
        inputs = [value._tensor() for value in self._inputs.values() if value.is_tensor()]
        direct = {
            name: buffer
            for name, buffer in buffers.items()
            if _memory.where(buffer) in (_memory.HOST, device) and not buffer.dtype.hasobject
        }
        shared = _memory.overlapping(direct, inputs)
        apart = {name: buffer for name, buffer in direct.items() if name not in shared}
        try:
            if shared and self._session._shares_buffers:
                # Only the model knows which outputs may lie on an input.
                with contextlib.suppress(InputError):
                    return self._run_into(direct, run_options)
            self._run_into(apart, run_options)
        except InputError as error:
            raise _errors.BadBinding(*error.args) from None
        if shared:
            self._session._shares_buffers = False

    def _run_into(self, direct: dict[str, _memory.Array], run_options: Any) -> None:
        """The run itself writes into the `direct` buffers, and the others get copies."""
        device = self._session._location
        places = {
            it if isinstance(it, str) else _memory.where(it._content)
            for name, it in self._targets.items()
            if name not in direct
        }
        on_device = device != _memory.HOST and device in places
        results = self._session._run(
            list(self._targets), self._inputs, run_options, direct, on_device
        )
        for (name, target), result in zip(self._targets.items(), results, strict=True):
            if isinstance(target, str):
                self._results[name] = OrtValue(_memory.moved(result, target))
            elif name not in direct:
                _memory.copy_into(target._tensor(), result)
