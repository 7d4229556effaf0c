"""How closely two runtimes agree on the same pictures."""

import numpy as np

from engine.arrays import Array, unit_rows


def agreement_of(found: Array, wanted: Array) -> float:
    """Measure the mean cosine of their vectors, which come as (pictures, ..., width).

    Search works on how pictures differ, which is a small part of each vector. So their mean
    vectors are also compared with the common part removed, and the worse figure counts.
    """
    found_means, wanted_means = (
        vectors.reshape(len(vectors), -1, vectors.shape[-1]).mean(1) for vectors in (found, wanted)
    )
    common = wanted_means.mean(0)
    return min(_cosine(found, wanted), _cosine(found_means - common, wanted_means - common))


def _cosine(first: Array, second: Array) -> float:
    return float(np.mean(np.sum(unit_rows(first) * unit_rows(second), axis=-1)))
