"""Names for the arrays that cross layers, and the one operation they all share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[Any]
"""An sRGB image as uint8, shaped (height, width, 3)."""


def unit_rows(vectors: Array) -> Array:
    """Scale the last axis to length one, as float32, so that a dot product is a cosine."""
    vectors = np.asarray(vectors, dtype=np.float32)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12))
