import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp import _core
from offramp._device_array import DeviceArray, borrow_from_gpu
from offramp._values import DTYPES, dtype_number
from offramp.compat import _errors, _memory
from offramp.compat._environment import OrtMemoryInfo
from offramp.compat._ports import tensor_type


class OrtValue:
    """A tensor on the host or on a GPU, or a sequence or a map that a run gave."""

    def __init__(self, content: Any) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """On the host, it shares the memory of a contiguous array."""
        array = np.require(numpy_obj, requirements=["C", "A"])
        return cls(_memory.moved(array, _memory.location_of(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Reads the array's bits as a type that NumPy lacks, such as bfloat16."""
        dtype = _memory.dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize or _core.bit_width(onnx_element_type) < 8:
            raise _errors.BadBinding(f"an array of {data.dtype} cannot be read as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        if memory_info is not None:
            device_type, device_id = memory_info.name, memory_info.device_id
        zeros = np.zeros(shape, _memory.dtype_of(element_type))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of anything with `__dlpack__`."""
        if not hasattr(data, "__dlpack__"):
            raise _errors.BadType(f"expected an object with __dlpack__, found {data!r}")
        if tensor := borrow_from_gpu(data):
            return cls(DeviceArray(tensor, DTYPES[tensor.dtype()]))
        array = np.from_dlpack(data)
        if not array.flags.c_contiguous:
            raise _errors.BadBinding("expected a contiguous tensor")
        # Some releases of NumPy make it read-only, and a run may have to write to it.
        return cls(_memory.borrow(_memory.HOST, array.dtype, array.shape, array.ctypes.data, array))

    def numpy(self) -> Any:
        """On the host, the same memory. From a GPU, a copy."""
        return _memory.moved(self._tensor(), _memory.HOST)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        if not isinstance(data, np.ndarray | OrtValue):
            raise _errors.BadType(f"expected an array or an OrtValue, found {type(data).__name__}")
        source, target = data._tensor() if isinstance(data, OrtValue) else data, self._tensor()
        if isinstance(source, np.ndarray) and source.size == math.prod(target.shape):
            source = source.reshape(target.shape)
        _memory.copy_into(target, source)

    def data_ptr(self) -> int:
        return _memory.address_of(self._tensor())

    def device_name(self) -> str:
        return _memory.where(self._content).partition(":")[0]

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        return _type_of(self._content)

    def element_type(self) -> int:
        return dtype_number(self._tensor().dtype)

    def tensor_size_in_bytes(self) -> int:
        return _memory.byte_size(self._tensor())

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | DeviceArray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        content = self._content
        return isinstance(content, list) and not any(isinstance(it, dict) for it in content)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor().__dlpack_device__()

    def _tensor(self) -> _memory.Array:
        if not isinstance(self._content, np.ndarray | DeviceArray):
            raise _errors.BadBinding(f"expected a tensor, found {self.data_type() or 'no value'}")
        return self._content


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: Any = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)


def _type_of(content: Any) -> str:
    if isinstance(content, list):
        return f"seq({_type_of(content[0]) if content else ''})"
    if isinstance(content, dict):
        key = "string" if isinstance(next(iter(content), 0), str) else "int64"
        return f"map({key},tensor(float))"
    return "" if content is None else tensor_type(content.dtype)
