"""JSON that also holds arrays and bytes, exactly."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from typing import Any

import numpy as np


def dumps(data: Any) -> str:
    return json.dumps(data, default=_encoded)


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_decoded)


def _encoded(data: Any) -> Any:
    if isinstance(data, bytes):
        return {"%bytes": b64encode(data).decode()}
    array = np.asarray(data)
    if array.dtype.kind in "OSU":
        return {"%array": ["object", array.shape, [str(item) for item in array.flat]]}
    return {"%array": [array.dtype.name, array.shape, array.tobytes()]}


def _decoded(found: dict[str, Any]) -> Any:
    if "%bytes" in found:
        return b64decode(found["%bytes"])
    if "%array" not in found:
        return found
    dtype, shape, held = found["%array"]
    flat = np.array(held, object) if dtype == "object" else np.frombuffer(held, dtype).copy()
    return flat.reshape(shape)
