"""What a concept's examples teach: ridge regression, and how it does on patients left out."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.linalg import solve

from engine.arrays import Array
from engine.concepts.features import Features, Samples
from engine.records.concepts import EVEN_ODDS, Example

LOWEST_THRESHOLD, HIGHEST_THRESHOLD = 0.05, 0.95

_RIDGE, _KERNEL_RIDGE = 0.05, 0.002
_LEAST_PART = 0.25
"""The least weight that either side has, however rare it is among the examples."""
_DRAWN_AS_CROSSES = 4
_MOST_ROWS, _FOLDS = 24_000, 10
_CENTRES, _SHARPNESS = 256, 2.0
_MOST_LIFT, _LIFT_A_PATIENT = 0.15, 0.05
_AMPLE_AREA, _CHOOSING = 5e6, 3
"""With fewer pixels of examples the ridge is firmer. With far fewer, there is no choosing one."""


@dataclass(frozen=True)
class Model:
    """Gives two scores, each about 1 for yes and 0 for no: the concept, and not being tissue.

    `blank_shades` is how likely a pixel of each shade is not to be tissue. `held_out` is, for each
    example, the share of it that was taken for the concept when its patient was left out.
    """

    centres: Array
    weights: Array
    blank_shades: Array
    held_out: Array
    areas: Array

    def __call__(self, rows: Array) -> Array:
        return np.asarray(_kernel(rows, self.centres) @ self.weights[:-1] + self.weights[-1])

    def packed(self) -> bytes:
        """As a file."""
        np.savez(file := io.BytesIO(), **vars(self))
        return file.getvalue()

    @classmethod
    def unpacked(cls, content: bytes) -> "Model":
        """Read what `packed` wrote."""
        with np.load(io.BytesIO(content)) as arrays:
            return cls(*(arrays[field.name] for field in fields(cls)))


def learn(
    features: Features,
    examples: Sequence[Example],
    samples: Sequence[Samples],
    patients: Sequence[str],
    threshold: float,
) -> Model:
    """Fit a model, and once more without each patient, or each tenth of them."""
    step = sum(len(one.rows) for one in samples) // _MOST_ROWS + 1
    owner = np.concatenate([np.full(len(one.rows[::step]), at) for at, one in enumerate(samples)])
    raw = np.concatenate([one.rows[::step] for one in samples]).astype(np.float32)
    areas = np.array([one.weights.sum() for one in samples])
    weights = np.concatenate([one.weights[::step] for one in samples])
    weights = weights * _tempered(areas, examples)[owner] / np.bincount(owner, weights)[owner]
    verdicts = np.array([one.verdict for one in examples])
    liked, blank = (verdicts == "like")[owner], (verdicts == "ignore")[owner]

    if features.needs_kernel:
        centres = _centres(raw, liked)
        rows, mean, ridges = _kernel_rows(raw, centres)
    else:
        centres = raw[:0]
        rows, mean, ridges = _linear_rows(raw, features)
    given = areas[[one.source != "archive" and one.verdict != "ignore" for one in examples]].sum()
    caution = max(1.0, (_AMPLE_AREA / given) ** 0.5)
    ridges = [caution * ridge for ridge in ridges[: 1 if caution > _CHOOSING else None]]
    counted = _balanced(weights * ~blank, liked)
    folds = _folds(patients, verdicts == "like")[owner]
    parts = {
        fold: _sums(rows[folds == fold], counted[folds == fold], liked[folds == fold])
        for fold in np.unique(folds)
    }
    whole = np.sum(list(parts.values()), axis=0)

    def left_out(ridge: Array) -> Array:
        scores = np.zeros(len(rows))
        for fold, part in parts.items():
            scores[folds == fold] = rows[folds == fold] @ _solved(whole - part, ridge)
        return scores

    tried = [(left_out(ridge), ridge) for ridge in ridges]
    unseen, ridge = min(tried, key=lambda one: counted @ (one[0].clip(0, 1) - liked) ** 2)
    # With one patient's examples, nothing shows what another's would lose.
    lift = min(
        _lift(unseen, counted, liked), _MOST_LIFT, _LIFT_A_PATIENT * (len(set(folds[liked])) - 1)
    )
    taken = unseen + lift > threshold
    fitted = np.zeros((len(ridge), 2))
    fitted[:, 0] = _solved(whole, ridge)
    held_out = np.divide(
        *(np.bincount(owner, weights * part, len(areas)) + 1e-9 for part in (taken, 1))
    )

    blank_shades = np.empty(0)
    if blank.any() and not features.needs_kernel:
        fitted[:, 1] = _solved(_sums(rows, weights / weights.sum(), blank), ridge)
        shades = np.array([one.shades for one in samples]) + 1e-3
        blank_shades = shades[verdicts == "ignore"].sum(axis=0) / shades.sum(axis=0)
    fitted[-1] += (lift, 0) - mean @ fitted[:-1]
    return Model(centres, fitted.astype(np.float32), blank_shades, held_out, areas)


def _lift(unseen: Array, weights: Array, liked: Array) -> float:
    """A concept scores lower in new patients. This much more finds as much of it as there is."""
    rest = weights[~liked].sum() / weights.sum()
    even = np.quantile(unseen, rest, weights=weights, method="inverted_cdf")
    return max(0.0, EVEN_ODDS - float(even))


def _tempered(areas: Array, examples: Sequence[Example]) -> Array:
    """What is drawn from the archive may hold the concept, so gives way to the user's crosses."""
    drawn = np.array([one.source == "archive" for one in examples])
    crossed = np.array([one.verdict == "unlike" for one in examples]) & ~drawn
    if not (drawn.any() and crossed.any()):
        return areas
    wanted = areas[crossed].sum() * _DRAWN_AS_CROSSES / crossed.sum()
    return np.asarray(np.where(drawn, areas * wanted / areas[drawn].sum(), areas))


def _balanced(weights: Array, liked: Array) -> Array:
    part = np.clip(weights[liked].sum() / weights.sum(), _LEAST_PART, 1 - _LEAST_PART)
    totals = np.maximum([weights[liked].sum(), weights[~liked].sum()], 1e-9)
    return np.asarray(weights * np.where(liked, part / totals[0], (1 - part) / totals[1]))


def _folds(patients: Sequence[str], liked: Array) -> Array:
    """Patients who have the concept are dealt first, so that each fold gets some."""
    order = dict.fromkeys([*sorted(np.array(patients)[liked]), *sorted(patients)])
    turns = {patient: turn % _FOLDS for turn, patient in enumerate(order)}
    return np.array([turns[patient] for patient in patients])


def _sums(rows: Array, weights: Array, wanted: Array) -> Array:
    """The normal equations, with their right side as a last column."""
    scaled = rows * np.sqrt(weights, dtype=np.float32)[:, None]
    return np.column_stack([scaled.T @ scaled, (weights * wanted).astype(np.float32) @ rows])


def _solved(sums: Array, ridge: Array) -> Array:
    return np.asarray(solve(sums[:, :-1] + ridge, sums[:, -1], assume_a="pos"))


def _linear_rows(raw: Array, features: Features) -> tuple[Array, Array, list[Array]]:
    """Rows less their mean and with a constant, that mean, and the ridges to choose from."""
    mean, spread = raw.mean(axis=0), raw.std(axis=0)
    spread = spread + 0.1 * spread.mean() + 1e-3
    rows = np.column_stack([raw - mean, np.ones(len(raw), np.float32)])
    ridges = [[*(_RIDGE * (spread / one) ** 2), 1e-4] for one in features.emphases(len(spread))]
    return rows, mean, list(map(np.diag, ridges))


def _kernel_rows(raw: Array, centres: Array) -> tuple[Array, Array, list[Array]]:
    """The same of likeness to the centres. With no constant, what is far from all scores 0."""
    rows = np.column_stack([_kernel(raw, centres), np.zeros(len(raw))])
    ridge = np.pad(_kernel(centres, centres), (0, 1)) + 0.01 * np.eye(len(centres) + 1)
    return rows, np.zeros(len(centres)), [_KERNEL_RIDGE * ridge]


def _centres(raw: Array, liked: Array) -> Array:
    chance = np.random.default_rng(0)
    sides = (chance.permutation(np.flatnonzero(side))[: _CENTRES // 2] for side in (liked, ~liked))
    return np.asarray(raw[np.concatenate(list(sides))])


def _kernel(rows: Array, centres: Array) -> Array:
    return np.exp(_SHARPNESS * (rows @ centres.T - 1)) if len(centres) else rows
