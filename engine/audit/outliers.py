"""Slides that are unlike the rest of their label, judged by other patients alone.

The serving model is not asked, since it may have learnt the wrong label. A slide is reported if a
linear discriminant and its nearest patients both speak against its label.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from engine.arrays import Array, unit_rows
from engine.learning.labels import label_key, stated
from engine.progress import OnProgress, Progress
from engine.records.audits import Outlier
from engine.records.slides import SlideRecord, spellings

_FEWEST_PATIENTS = 5
_FOLDS = 5
_DIRECTIONS = 128
_SLIDES_A_DIRECTION = 2
_NEIGHBOURS = 10
_MOST_VOUCHING = 4096
"""So that a slide costs no more as the archive grows."""
_DEVIATIONS = 3.0
"""Against the label's own spread, so that labels which look alike do not fill the list."""
_QUERIES_AT_ONCE = 256


def find_outliers(
    slides: Sequence[SlideRecord], vectors: Array, column: str, on_progress: OnProgress
) -> tuple[list[Outlier], list[str]]:
    """The outliers of a label column, and notes on the labels that could not be judged."""
    names = spellings(stated(slide, column) for slide in slides)
    keys = [label_key(slide, column) for slide in slides]
    owners = np.array([slide.patient_key for slide in slides])
    sizes = Counter(key for key, _ in set(zip(keys, owners, strict=True)))
    judged = sorted(key for key in names if sizes[key] >= _FEWEST_PATIENTS)
    if len(judged) < 2:
        need = f"two values of {column!r} with {_FEWEST_PATIENTS} patients each"
        return [], [f"Outliers were not sought: that takes {need}."]
    rows = np.flatnonzero(np.isin(keys, judged))
    codes = np.searchsorted(judged, np.array(keys)[rows])
    patients = np.unique(owners[rows], return_inverse=True)[1]
    scores, alone = _held_out(unit_rows(vectors[rows]), codes, patients, on_progress)
    likeliest = scores.argmax(axis=1)
    doubted = (likeliest != codes) & (_deviations(scores, codes) > _DEVIATIONS)
    found = [
        Outlier(
            slides[rows[n]].slide_id, column, names[judged[codes[n]]], names[judged[likeliest[n]]]
        )
        for n in np.flatnonzero(doubted & alone)
    ]
    # This note is kept, so it quotes no label, which would outlast its slide.
    note = (
        f"Outliers were sought in {len(judged):,} of {len(names):,} values of {column!r}: "
        f"the rest have under {_FEWEST_PATIENTS} patients."
    )
    return found, [note] if len(judged) < len(names) else []


def _deviations(scores: Array, codes: Array) -> Array:
    """How far each slide leans to its likeliest label, in robust deviations of its own label."""
    found = np.zeros(len(codes))
    for code in range(scores.shape[1]):
        own = scores[codes == code]
        leanings = own - own[:, [code]]
        deviations = leanings - np.median(leanings, axis=0)
        # In standard deviations, by the median. SciPy's function for it would slow every start.
        deviations /= (1.4826 * np.median(np.abs(deviations), axis=0)).clip(1e-6)
        found[codes == code] = deviations[np.arange(len(own)), own.argmax(axis=1)]
    return found


def _held_out(
    points: Array, codes: Array, patients: Array, on_progress: OnProgress
) -> tuple[Array, Array]:
    """Each slide's log-likelihood of each label, and whether no patient near it has its own."""
    from sklearn.decomposition import PCA  # Slow to import.

    count = min(_DIRECTIONS, len(points) // _SLIDES_A_DIRECTION, points.shape[1])
    with np.errstate(invalid="ignore"):  # Slides that are all the same have no variance to share.
        points = PCA(count, random_state=0).fit_transform(points.astype(np.float64))
    scores, alone = np.zeros((len(points), codes.max() + 1)), np.zeros(len(points), bool)
    folds = _folds(codes, patients)
    for fold in range(_FOLDS):
        on_progress(Progress(fold / _FOLDS, "Looking for outliers"))
        asked, known = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        space, means = _discriminant(points, codes, known)
        scores[asked] = space[asked] @ means.T - np.square(means).sum(axis=1) / 2
        vouching = _in_turn(codes, known)[:_MOST_VOUCHING]
        for part in np.split(asked, range(_QUERIES_AT_ONCE, len(asked), _QUERIES_AT_ONCE)):
            alone[part] = _alone(space, codes, part, vouching)
    return scores, alone


def _folds(codes: Array, patients: Array) -> Array:
    """Each slide's fold. A patient stays whole, and each label's patients are dealt out in turn."""
    first = np.unique(patients, return_index=True)[1]
    return (np.argsort(np.argsort(codes[first], kind="stable")) % _FOLDS)[patients]


def _in_turn(codes: Array, rows: Array) -> Array:
    """The rows in an order in which the labels take turns, so that a cut spares the rare ones."""
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    turns = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    return rows[np.argsort(turns, kind="stable")]


def _discriminant(points: Array, codes: Array, known: Array) -> tuple[Array, Array]:
    """All points, and each label's mean, in the space where the `known` labels are round."""
    from sklearn.covariance import ledoit_wolf

    members = np.eye(codes.max() + 1)[codes[known]]
    means = members.T @ points[known] / members.sum(axis=0).clip(1)[:, None]
    spread, _ = ledoit_wolf(points[known] - means[codes[known]], assume_centered=True)
    variances, axes = np.linalg.eigh(spread)
    whitening = axes / np.sqrt(variances.clip(1e-9))
    # Only the directions in which the means differ say anything of a label.
    whitening = whitening @ np.linalg.svd((means - means[0]) @ whitening)[2][: len(means) - 1].T
    return points @ whitening, means @ whitening


def _alone(space: Array, codes: Array, asked: Array, vouching: Array) -> Array:
    """Whether a slide's nearest lack its label. Amid a small label, most of that will do."""
    distances = np.square(space[vouching]).sum(axis=1) - 2 * space[asked] @ space[vouching].T
    own = codes[asked, None] == codes[vouching]
    nearest_own = np.where(own, distances, np.inf).min(axis=1, keepdims=True)
    sizes = np.bincount(codes[vouching])[codes[vouching]]
    needed = np.minimum(_NEIGHBOURS, 0.75 * sizes[distances.argmin(axis=1)])
    return own.any(axis=1) & ((distances < nearest_own).sum(axis=1) >= needed)
