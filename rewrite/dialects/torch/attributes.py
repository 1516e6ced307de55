"""Arguments that are no tensors, as rules see them: dtypes by our names, and enums as text."""

from __future__ import annotations

from typing import Any

import torch

from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES

#: For an argument that is None though its default is not. An absent attribute means the default.
NONE = "None"
_DTYPES = [each for each in vars(torch).values() if isinstance(each, torch.dtype)]
DTYPE_NAMES = {
    each: DTYPE_OF_NUMPY.get(name := str(each).removeprefix("torch."), name) for each in _DTYPES
}
TORCH_DTYPES = {name: each for each, name in DTYPE_NAMES.items()}
_ENUMS = {"Layout": torch.layout, "MemoryFormat": torch.memory_format}


def spelled(data: Any) -> Any:
    kind = type(data)
    if kind in (int, float, bool, str):
        return data
    if isinstance(data, list | tuple):
        return tuple(map(spelled, data))
    if kind is torch.dtype:
        return DTYPE_NAMES[data]
    if kind in (torch.device, *_ENUMS.values()):
        return str(data).removeprefix("torch.")
    return data


def unspelled(data: Any, kind: str) -> Any:
    """Raises ValueError for text that names nothing of this kind."""
    if not isinstance(data, str):
        return list(data) if type(data) is tuple else data
    if data == NONE:
        return None
    if kind == "ScalarType":
        if data not in TORCH_DTYPES:
            raise ValueError(f"`{data}` is no dtype; they are {', '.join(list(DTYPES)[:14])}")
        return TORCH_DTYPES[data]
    if kind in _ENUMS:
        if not isinstance(found := vars(torch).get(data), _ENUMS[kind]):
            raise ValueError(f"`{data}` is no {kind}")
        return found
    return torch.device(data) if kind == "Device" else data


def tensor_of(array: Any) -> torch.Tensor:
    """A copy. PyTorch takes no numpy array of bfloat16, so that goes by way of float32."""
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype("float32"), dtype=torch.bfloat16)
    return torch.tensor(array.copy())
