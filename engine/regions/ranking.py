"""The order of similar tissue, as the user steers it."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.regions.appearances import Appearance, Field, survey
from engine.regions.scoring import Scoring
from engine.regions.tones import clashes
from engine.sets.opened import OpenSet

_TAUGHT = 1024
_SHARPNESS = 3.0
_CROSS, _MARK_RIDGE = -0.5, 0.1
_LABEL_RIDGE, _LIKENESS_BESIDE_LABEL = 0.3, 0.1


class LabelModel:
    """Kernel ridge regression from appearance to a label column. `unseen` slides teach nothing."""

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
        """The slides that have the value which that appearance suggests."""
        return np.asarray(self._codes == self._values[self._shares(direction[None]).argmax()])

    def agreement(self, direction: Array, directions: Array, positions: Array) -> Array:
        """How likely each place is to have the same value as that appearance."""
        own = self._codes[positions, None] == self._values
        shares = np.where(self.known(positions)[:, None], own, self._shares(directions))
        return np.asarray(shares @ self._shares(direction[None])[0])

    def _shares(self, directions: Array) -> Array:
        return np.asarray(_kernel(directions, self._taught) @ self._weights + self._prior)


class Ranking:
    """`liked` starts with the query. Places are given as their slides' positions and directions."""

    def __init__(
        self,
        liked: Sequence[Appearance],
        unliked: Sequence[Appearance],
        labels: LabelModel | None,
        scoring: Scoring,
    ) -> None:
        self.labels, self.marked = labels, len(liked) + len(unliked) > 1
        self.scoring = scoring
        self._examples = np.array([one.direction for one in (*liked, *unliked)])
        self.liked = self._examples[: len(liked)]
        wanted = np.array([1.0] * len(liked) + [_CROSS] * len(unliked))
        self._weights = _ridge(self._examples, wanted, _MARK_RIDGE)

    @property
    def steered(self) -> bool:
        """Whether marks or labels bear on the order."""
        return self.marked or self.labels is not None

    def merits(self, positions: Array, directions: Array, tones: Array | None = None) -> Array:
        """What places are ordered by, highest first."""
        likeness: Array = directions @ self.liked[0]
        if self.marked:
            likeness = _kernel(directions, self._examples) @ self._weights
        if tones is not None:
            likeness = likeness - clashes(tones, self.scoring.tones).min(axis=1) / 2
        if self.labels is None:
            return likeness
        agreement = self.labels.agreement(self.liked[0], directions, positions)
        return agreement + likeness * (1 if self.marked else _LIKENESS_BESIDE_LABEL)


def _kernel(first: Array, second: Array) -> Array:
    return np.asarray(np.exp(_SHARPNESS * (first @ second.T - 1)))


def _ridge(examples: Array, wanted: Array, ridge: float) -> Array:
    gram = _kernel(examples, examples) + ridge * np.eye(len(examples))
    return np.linalg.solve(gram, wanted)
