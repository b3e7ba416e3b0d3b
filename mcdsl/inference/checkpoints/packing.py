"""Plain Python values and NumPy arrays as JSON and bytes, from which they come back exactly. Nothing is executed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mcdsl.inference.checkpoints.records import Record

_NUMERIC = "biufc"
_SMALL_PIECE = 1 << 13


class NotPlain(TypeError):
    """Its argument is the type that cannot be saved."""


def pack(key: str, value: object) -> Record:
    """A copy, which later changes to `value` do not reach."""
    payload: list[memoryview] = []
    size = 0

    def tree(part: Any) -> Any:
        nonlocal size
        if isinstance(part, np.ndarray | np.generic) and part.dtype.kind in _NUMERIC:
            start, order = size, "F" if np.isfortran(np.asarray(part)) else "C"  # sums depend on the order
            payload.append(memoryview(part.tobytes(order)))  # type: ignore[arg-type]
            size += part.nbytes
            return {"array" if isinstance(part, np.ndarray) else "scalar": [part.dtype.str, part.shape, order, start]}
        if type(part) is float and not math.isfinite(part):
            return {"float": str(part)}
        if part is None or type(part) in (bool, int, float, str):
            return part
        if type(part) is list:
            return list(map(tree, part))
        if type(part) is tuple:
            return {"tuple": list(map(tree, part))}
        if type(part) is dict:
            return {"dict": [[tree(name), tree(entry)] for name, entry in part.items()]}
        raise NotPlain(type(part).__name__)

    fields = {"value": tree(value)}
    is_fragmented = size < _SMALL_PIECE * len(payload)  # each piece takes a system call
    return Record(key, fields, [memoryview(b"".join(payload))] if is_fragmented else payload, size)


def unpack(tree: Any, payload: bytes) -> Any:
    match tree:
        case list():
            return [unpack(part, payload) for part in tree]
        case {"tuple": parts}:
            return tuple(unpack(parts, payload))
        case {"dict": pairs}:
            return dict(unpack(pairs, payload))
        case {"float": text}:
            return float(text)
        case {"scalar": layout}:
            return unpack({"array": layout}, payload)[()]
        case {"array": [dtype, shape, order, start]}:
            return np.frombuffer(payload, dtype, math.prod(shape), start).reshape(shape, order=order).copy(order)
    return tree
