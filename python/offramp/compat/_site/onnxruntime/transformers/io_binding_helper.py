"""The names of types, as Optimum asks for them."""

import importlib
from typing import Any

from offramp._values import DTYPES
from offramp.compat._ports import tensor_type

_NUMBERS = {tensor_type(dtype): number for number, dtype in DTYPES.items()}


class TypeHelper:
    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in _NUMBERS:
            raise ValueError(f"expected a type such as 'tensor(float)', found {ort_type!r}")
        return _NUMBERS[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return DTYPES[TypeHelper.ort_type_to_onnx_type(ort_type)].type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        dtype = DTYPES[TypeHelper.ort_type_to_onnx_type(ort_type)]
        return getattr(importlib.import_module("torch"), dtype.name)
