"""How the elements of users' arrays are named, in results and in messages."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Labels = tuple[tuple[str, ...] | None, ...]  # for each axis; None stands for 1..n
Names = str | Sequence[str]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def element_names(name: str, shape: tuple[int, ...], cells: NDArray[np.intp], labels: Labels) -> list[str]:
    """Names such as `theta`, `P[1,2]` and `a[Aitkin]` for flat C-order positions in an array."""
    if not shape or not len(cells):
        return [name] * len(cells)
    subscripts = [
        [str(i + 1) if axis_labels is None else axis_labels[i] for i in positions.tolist()]
        for positions, axis_labels in zip(np.unravel_index(cells, shape), labels, strict=True)
    ]
    return [f"{name}[{','.join(subscript)}]" for subscript in zip(*subscripts, strict=True)]
