import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import numpy as np

from offramp import _core

# DLPack's numbers.
_CUDA = 2
_CUDA_MANAGED = 13
_LEGACY_DEFAULT_STREAM = 1
# The first that can mark a tensor as read-only.
_VERSION = (1, 0)


class DeviceArray:
    """An output that stayed on a GPU.

    `torch.from_dlpack` and `cupy.from_dlpack` take it without copying, and so does a later run.
    """

    __module__ = "offramp"

    def __init__(self, core: _core.DeviceTensor, dtype: np.dtype[Any]) -> None:
        self._core = core
        self.dtype = dtype
        self.shape = tuple(core.shape())
        self.device = core.location()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, int(self.device.partition(":")[2])

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A run is complete when it returns, so no stream has anything to wait for."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray can only be shared where it lies")
        return self._core.to_dlpack()

    def __repr__(self) -> str:
        return f"<offramp.DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"


def _current_gpu(value: Any, ordinal: int) -> AbstractContextManager[Any]:
    """PyTorch and CuPy order their streams only on the current GPU, and PyTorch refuses another."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return cast("AbstractContextManager[Any]", torch.cuda.device(ordinal))
    device = getattr(value, "device", None)
    return device if isinstance(device, AbstractContextManager) else nullcontext()


def borrow_from_gpu(value: Any, to_write: bool = False) -> _core.DeviceTensor | None:
    """None unless the value lies on a CUDA device.

    Its owner makes the default stream wait for the value, and a run waits for that stream.
    """
    if isinstance(value, DeviceArray):
        return value._core
    kind, ordinal = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (0, 0)
    if kind not in (_CUDA, _CUDA_MANAGED):
        return None
    with _current_gpu(value, ordinal):
        try:
            capsule = value.__dlpack__(stream=_LEGACY_DEFAULT_STREAM, max_version=_VERSION)
        except TypeError:  # The standard's way to tell a producer from before versions.
            capsule = value.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)
    return _core.from_dlpack(capsule, to_write)
