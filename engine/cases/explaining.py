"""Why two slides match: their closest patches."""

import numpy as np

from engine.arrays import Array, unit_rows

_MOST_COMPARED = 1024


def matching_patches(
    bags: tuple[Array, Array], attention: tuple[Array, Array], count: int
) -> list[tuple[int, int, float]]:
    """The most alike pairs among two bags' well-attended patches: both positions and the cosine.

    No patch is in two pairs.
    """
    first, second = (_well_attended(weights, count) for weights in attention)
    cosines = unit_rows(bags[0][first]) @ unit_rows(bags[1][second]).T
    pairs = []
    for _ in range(min(count, *cosines.shape)):
        row, column = np.unravel_index(cosines.argmax(), cosines.shape)
        pairs.append((int(first[row]), int(second[column]), min(1.0, float(cosines[row, column]))))
        cosines[row], cosines[:, column] = -np.inf, -np.inf
    return pairs


def _well_attended(attention: Array, fewest: int) -> Array:
    """The more attended half. Equal attention, as without a model, keeps patches from all over."""
    floor = np.sort(attention)[-min(len(attention), max(fewest, len(attention) // 2))]
    kept = np.flatnonzero(attention >= floor)
    return kept[:: 1 + (len(kept) - 1) // _MOST_COMPARED]
