"""The order of similar tissue, as the user steers it, and a score that compares between queries."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.regions.looks import Field, Look, Survey, survey
from engine.sets.opened import OpenSet
from engine.store.columns import PATIENT_KEY

WEAK_SCORE = 0.5
"""The score at the distance within which nine tenths of the archive's own best matches lie."""

_SURVEYED, _TAUGHT = 256, 1024
_BEST_MATCHES = 3
_LONE_DISTANCE = 1.0
"""A cosine of a half, for an archive too small to hold two fields."""
_SHARPNESS = 3.0
_CROSS, _MARK_RIDGE = -0.5, 0.1
_LABEL_RIDGE, _LOOKS_BESIDE_LABEL = 0.3, 0.1


class LabelModel:
    """Kernel ridge regression from looks to a label column. The `unseen` slides teach nothing."""

    def __init__(self, searched: OpenSet, column: str, field: Field, unseen: Array) -> None:
        codes = searched.columns.codes(column)[0]
        self._codes = np.where(unseen, 0, codes)
        if len(np.unique(self._codes[self._codes > 0])) < 2:
            raise SlideScoutError(
                f"To rank by {column!r}, other patients' slides need two different values of it.",
                Remedy.ADD_LABELS,
            )
        fields = survey(searched, codes > 0, field, _TAUGHT)
        teaching = ~unseen[fields.positions]
        self._taught = fields.directions[teaching]
        self._values = np.unique(codes[fields.positions[teaching]])
        wanted = codes[fields.positions[teaching], None] == self._values
        self._prior = wanted.mean(axis=0)
        self._weights = _ridge(self._taught, wanted - self._prior, _LABEL_RIDGE)

    def known(self, positions: Array) -> Array:
        """Whether those slides' own labels count."""
        return np.isin(self._codes[positions], self._values)

    def likeliest(self, direction: Array) -> Array:
        """The slides that have the value which that look suggests."""
        return np.asarray(self._codes == self._values[self._shares(direction[None]).argmax()])

    def agreement(self, direction: Array, directions: Array, positions: Array) -> Array:
        """How likely each place is to have the same value as that look."""
        own = self._codes[positions, None] == self._values
        shares = np.where(self.known(positions)[:, None], own, self._shares(directions))
        return np.asarray(shares @ self._shares(direction[None])[0])

    def _shares(self, directions: Array) -> Array:
        return np.asarray(_kernel(directions, self._taught) @ self._weights + self._prior)


class Ranking:
    """`liked` starts with the query. Places are given as their slides' positions and directions."""

    def __init__(
        self,
        searched: OpenSet,
        field: Field,
        liked: Sequence[Look],
        unliked: Sequence[Look],
        labels: LabelModel | None,
    ) -> None:
        self.labels, self.marked = labels, len(liked) + len(unliked) > 1
        self._examples = np.array([look.direction for look in (*liked, *unliked)])
        self.liked = self._examples[: len(liked)]
        wanted = np.array([1.0] * len(liked) + [_CROSS] * len(unliked))
        self._weights = _ridge(self._examples, wanted, _MARK_RIDGE)
        fields = survey(searched, np.ones(len(searched.slides), bool), field, _SURVEYED)
        self._remoteness = _remoteness(np.array([look.length for look in liked]), fields)
        self._usual = _usual_distance(searched, fields)

    def merits(self, positions: Array, directions: Array) -> Array:
        """What places are ordered by, highest first."""
        looks: Array = directions @ self.liked[0]
        if self.marked:
            looks = _kernel(directions, self._examples) @ self._weights
        if self.labels is None:
            return looks
        agreement = self.labels.agreement(self.liked[0], directions, positions)
        return agreement + looks * (1 if self.marked else _LOOKS_BESIDE_LABEL)

    def scores(self, directions: Array) -> Array:
        """From 0 to 1: how near each place is to the query or to a liked example."""
        distances = _distances(directions @ self.liked.T, self._remoteness).min(axis=1)
        return np.asarray(WEAK_SCORE ** ((distances / max(self._usual, 1e-9)) ** 2))


def _usual_distance(searched: OpenSet, fields: Survey) -> float:
    """How near the archive's own fields come to their best matches, in other patients if any."""
    patients = searched.columns.codes(PATIENT_KEY)[0][fields.positions]
    apart = patients[:, None] != patients
    if not apart.any():
        steps = np.abs(fields.squares[:, None, :2] - fields.squares[:, :2]).max(axis=2)
        apart = (fields.positions[:, None] != fields.positions) | (steps >= fields.squares[:, 2])
    if not apart.any():
        return _LONE_DISTANCE
    remoteness = _remoteness(fields.lengths, fields)[:, None]
    distances = _distances(fields.directions @ fields.directions.T, remoteness)
    best = np.sort(np.where(apart, distances, np.inf), axis=1)[:, :_BEST_MATCHES]
    return float(np.quantile(best[np.isfinite(best)], 0.9))


def _remoteness(lengths: Array, fields: Survey) -> Array:
    """Fat and noise point the way that some tissue does, but lie much further out than any."""
    return np.asarray(np.maximum(1, lengths / max(np.quantile(fields.lengths, 0.9), 1e-9)) ** 2)


def _distances(cosines: Array, remoteness: Array) -> Array:
    return np.asarray(remoteness * np.sqrt(np.maximum(2 - 2 * cosines, 0)))


def _kernel(first: Array, second: Array) -> Array:
    return np.asarray(np.exp(_SHARPNESS * (first @ second.T - 1)))


def _ridge(examples: Array, wanted: Array, ridge: float) -> Array:
    gram = _kernel(examples, examples) + ridge * np.eye(len(examples))
    return np.linalg.solve(gram, wanted)
