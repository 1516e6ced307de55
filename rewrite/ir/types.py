"""Element types and shapes."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any, TypeAlias

from attrs import frozen

#: The dtypes that rules can spell, with numpy's name for each and its size in bytes.
#: A dialect may use further names; rules see those as strings.
DTYPES: dict[str, tuple[str, int]] = {
    "bool": ("bool", 1),
    "i8": ("int8", 1),
    "i16": ("int16", 2),
    "i32": ("int32", 4),
    "i64": ("int64", 8),
    "u8": ("uint8", 1),
    "u16": ("uint16", 2),
    "u32": ("uint32", 4),
    "u64": ("uint64", 8),
    "f16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "f32": ("float32", 4),
    "f64": ("float64", 8),
    "c64": ("complex64", 8),
    "c128": ("complex128", 16),
    "string": ("object", 0),
    "token": ("void", 0),  # Holds no data: a handle, or a mere signal.
}
DTYPE_OF_NUMPY = {numpy_name: name for name, (numpy_name, _) in DTYPES.items()}


@lru_cache(maxsize=256)  # numpy is slow to spell a name.
def dtype_name(dtype: Any) -> str:
    """Our name for a numpy dtype, or else numpy's."""
    name: str = dtype.name
    return DTYPE_OF_NUMPY.get(name, name)


@frozen
class Symbol:
    """A dim of unknown size that is known to equal every other dim with this name."""

    name: object

    def __str__(self) -> str:
        return self.name if isinstance(self.name, str) else "_"


Dim: TypeAlias = int | Symbol | None


@frozen(cache_hash=True)
class TensorType:
    dtype: str | None = None
    shape: tuple[Dim, ...] | None = None

    def __str__(self) -> str:
        dims = ["..."] if self.shape is None else ["_" if d is None else str(d) for d in self.shape]
        return f"{self.dtype or '_'}[{', '.join(dims)}]"


UNKNOWN_TYPE = TensorType()


def shortest_f32(number: float) -> float:
    """The short decimal that a 32-bit float stands for: 1e-05, not 9.999999747378752e-06."""
    try:
        bits = struct.pack("f", number)
        for digits in (6, 7, 8, 9):
            short = float(f"{number:.{digits}g}")
            if struct.pack("f", short) == bits:
                return short
    except OverflowError:
        pass
    return number
