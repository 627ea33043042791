"""NumPy array types for annotations, and float32 as people write it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def short_singles(singles: NDArray[np.float32]) -> Floats:
    """Each float32 as the shortest decimal that names it: 0.23, not 0.23000000417232513."""
    return np.array(list(map(float, map(str, singles.flat)))).reshape(singles.shape)


def along_last_axis(parts: Sequence[Floats]) -> Floats:
    """As np.stack gives them, but each part stays in one piece, which is several times quicker for many."""
    return np.moveaxis(np.stack(parts), 0, -1)
