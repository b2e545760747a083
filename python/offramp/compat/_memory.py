"""Arrays by their addresses, and copies between the host and a device."""

import ctypes
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import offramp
from offramp import _core
from offramp._device_array import DeviceArray
from offramp._values import DTYPES, dtype_number
from offramp.compat import _errors

HOST = "cpu"
# The devices in whose memory a caller may keep values, with the location of each unit.
DEVICES = {"cuda": "cuda:{}", "gpu": "cuda:{}"}

Array = NDArray[Any] | DeviceArray


def location_of(device_type: str, device_id: int | None) -> str:
    if device_type.lower() == HOST:
        return HOST
    if device_type.lower() not in DEVICES:
        raise _errors.NoDevice(f"values can lie on 'cpu' or 'cuda', not on {device_type!r}")
    return DEVICES[device_type.lower()].format(device_id or 0)


def where(value: Any) -> str:
    return value.device if isinstance(value, DeviceArray) else HOST


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type, or from ONNX's number for one."""
    number = element_type if isinstance(element_type, int) else dtype_number(element_type)
    if number not in DTYPES:
        raise _errors.BadBinding(f"ONNX has no element type {number}")
    return DTYPES[number]


def address_of(array: Array) -> int:
    return _core.address_of(array._core) if isinstance(array, DeviceArray) else array.ctypes.data


def byte_size(array: Array) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def overlapping(arrays: Mapping[str, Array], others: Sequence[Array]) -> list[str]:
    """The names of those that share memory with any of the others. All are contiguous.

    CUDA gives the host and all GPUs one space of addresses.
    """
    if not arrays or not others:
        return []
    starts, ends = np.array([_extent(it) for it in others], np.uint64).T
    own = np.array([_extent(it) for it in arrays.values()], np.uint64)
    shared = ((own[:, :1] < ends) & (starts < own[:, 1:])).any(axis=1)
    return list(itertools.compress(arrays, shared))


def _extent(array: Array) -> tuple[int, int]:
    start = address_of(array)
    return start, start + byte_size(array)


def borrow(
    location: str, dtype: np.dtype[Any], shape: Sequence[int], address: int, owner: Any = None
) -> Array:
    """The caller's memory as an array. One on the host keeps `owner` alive."""
    sizes = [int(size) for size in shape]
    count = math.prod(sizes)
    if dtype.hasobject or _core.bit_width(dtype_number(dtype)) < 8:
        raise _errors.BadBinding(f"elements of type {dtype} cannot be bound by their address")
    if min(sizes, default=0) < 0 or (count and not address):
        raise _errors.BadBinding(f"there is no array of shape {sizes} at address {address}")
    if location != HOST:
        return DeviceArray(_core.borrow_on(location, dtype_number(dtype), sizes, address), dtype)
    if not count:
        return np.empty(sizes, dtype)
    memory: Any = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype).reshape(sizes)


def moved(value: Any, location: str) -> Any:
    """The value itself if it lies there, and otherwise a copy."""
    if where(value) == location:
        return value
    if where(value) != HOST:
        value = _copier(where(value), value).run({"x": value})["y"]
    if location == HOST:
        return value
    return _copier(location, value).run({"x": value}, on_device=True)["y"]


def copy_into(target: Array, source: Array) -> None:
    if source.dtype != target.dtype or source.shape != target.shape:
        raise _errors.BadBinding(
            f"expected {target.dtype}{list(target.shape)}, found {source.dtype}{list(source.shape)}"
        )
    if isinstance(target, np.ndarray):
        np.copyto(target, moved(source, HOST))
    else:
        source = source if where(source) == target.device else moved(source, HOST)
        _copier(target.device, target).run({"x": source}, out={"y": target})


def wait_for(location: str) -> None:
    """Waits for all that the process has queued on a GPU, on whatever stream."""
    if not location.startswith("cuda:"):
        return
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: Any) -> None:
        if status := getattr(driver, name)(*arguments):
            raise _errors.NoDevice(f"{location}: {name} failed with error {status}")

    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), int(location.partition(":")[2]))
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxPushCurrent_v2", context)
    try:
        call("cuCtxSynchronize")
    finally:
        call("cuCtxPopCurrent_v2", ctypes.byref(context))
        call("cuDevicePrimaryCtxRelease_v2", device)


def identity_model(device: str, dtype: Any, rank: int) -> offramp.Model:
    graph = offramp.Graph()
    graph.add_input("x", dtype, [f"axis{axis}" for axis in range(rank)])
    graph.add_node("Identity", ["x"], ["y"])
    graph.add_output("y")
    return offramp.load(graph, device, fallback="allow", threads=1)


_identity_models = functools.cache(identity_model)


def _copier(location: str, array: Array) -> offramp.Model:
    """A run puts its outputs wherever it is asked to, so a model that does nothing copies."""
    try:
        return _identity_models(location, array.dtype, len(array.shape))
    except offramp.DeviceError as error:
        raise _errors.NoDevice(*error.args) from None
