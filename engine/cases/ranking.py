"""The memory bank in memory, and how it ranks its slides for a query."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field
from functools import cached_property

import numpy as np

from engine.arrays import Array, unit_rows
from engine.cases.mapping import flat_map
from engine.cases.novelty import FEWEST_PATIENTS, KnownCases
from engine.errors import SlideScoutError
from engine.index.exact import nearest
from engine.learning.labels import DEFAULT_TARGET, LabelSpace
from engine.learning.model import Descriptions
from engine.naming import folded
from engine.notes import Remedy
from engine.records.cases import Filter, Prediction
from engine.records.slides import SlideRecord
from engine.store.columns import PATIENT_KEY, Columns

_LABEL_SHARE = 0.7
"""How much of `auto`'s score is the chance of sharing a label; the rest is the cosine."""
_PLAUSIBLE = 0.2
"""A label as likely as this gets a place among `auto`'s hits."""
_FEWEST_TO_CENTRE = 8
_LASTING = ("rows", "_unit_pooled", "_shuffled", "layout")
_FEWEST_CONFIRMED_PATIENTS = 12
_MOST_VOUCHING = 4096
"""So that judging every slide of a bank costs no more for each as the bank grows."""


@dataclass(frozen=True)
class Query:
    """One slide to search with. Only the `ci` filter reads its confirmed label."""

    slide: SlideRecord
    description: Descriptions


@dataclass(frozen=True)
class Ranking:
    """Rows of the bank and their scores, best first."""

    rows: Array
    scores: Array


@dataclass(frozen=True)
class Bank:
    """Slides, their descriptions row for row, and the `labels` of the model, if there is one.

    With `uses_confirmed`, `auto` believes a bank slide's confirmed label over its predicted one.
    `queried` has the ids of the slides that a search brought in.
    """

    slides: Sequence[SlideRecord]
    descriptions: Descriptions
    labels: LabelSpace | None = None
    uses_confirmed: bool = True
    queried: frozenset[str] = frozenset()
    before: InitVar["Bank | None"] = None
    """The same slides and descriptions before an edit. What no edit can change is taken over."""
    columns: Columns = field(init=False)

    def __post_init__(self, before: "Bank | None") -> None:
        kept = {name: vars(before)[name] for name in _LASTING if before and name in vars(before)}
        vars(self).update(kept, columns=Columns(self.slides, before.columns if before else None))

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each slide's row, by id."""
        return {slide.slide_id: row for row, slide in enumerate(self.slides)}

    @cached_property
    def probabilities(self) -> Array:
        """Each slide's probability of each class; no columns without a model."""
        if self.labels is None:
            return self.descriptions.logits
        codes, sites = self.columns.codes("site")
        allowed = self.labels.allowed_at(list(sites))[codes]
        return self.labels.narrowed(self.descriptions.logits, allowed)

    @cached_property
    def appearance(self) -> Array:
        """The vectors that `auto` compares, before they are scaled to length one."""
        return self._appearance_of(self.descriptions)

    @cached_property
    def layout(self) -> Array:
        """Each slide's place on a flat map."""
        return flat_map(self.appearance)

    def query(self, row: int) -> Query:
        """One of the bank's own slides as a query."""
        return Query(self.slides[row], self.descriptions.take([row]))

    def predicted(self, row: int) -> tuple[str | None, float | None]:
        """The model's label for one of the bank's slides and its confidence, or neither."""
        return self.labels.likeliest(self.probabilities[row]) if self.labels else (None, None)

    def predictions(self, rows: Sequence[int]) -> list[Prediction | None]:
        """What the model says of those slides, with its doubts. Ask only for rows to be shown."""
        if self.labels is None:
            return [None] * len(rows)
        if new := [row for row in rows if row not in self._unusual]:
            patients = [self.slides[row].patient_key for row in new]
            found = self._known_cases.unusual(self.descriptions.pooled[new], patients)
            self._unusual.update(zip(new, found, strict=True))
        likeliest = self.labels.likeliest
        return [Prediction(*likeliest(self.probabilities[row]), self._unusual[row]) for row in rows]

    def is_unusual(self, query: Query) -> bool | None:
        """Whether the query is unlike the known cases. None with no model and too few to tell."""
        patient = query.slide.patient_key
        if not self.labels and self._known_cases.others(patient).sum() < FEWEST_PATIENTS:
            return None
        return self._known_cases.unusual(query.description.pooled, [patient])[0]

    def probabilities_of(self, query: Query) -> Array:
        """The query's probability of each class."""
        return self._probabilities(query.description, [query.slide])[0]

    def _appearance_of(self, descriptions: Descriptions) -> Array:
        """The model's embedding or, without a model, the mean less what the bank shares."""
        if self.labels:
            return descriptions.embedding
        if self._settled.sum() < _FEWEST_TO_CENTRE:
            return descriptions.pooled
        return descriptions.pooled - self._centre

    def sharing(self, column: str, value: str | None) -> Array:
        """Which slides have that value in a label column, whatever its case."""
        return self.columns.among(column, [value])

    def other_patients(self, slide: SlideRecord) -> Array:
        """Which slides are not of that slide's patient."""
        return ~self.columns.among(PATIENT_KEY, [slide.patient_key])

    def rank(
        self, query: Query, k: int, filter: Filter = "auto", allowed: Array | None = None
    ) -> Ranking:
        """The best `k` of the `allowed` slides, which by default are those of other patients."""
        if allowed is None:
            allowed = self.other_patients(query.slide)
        if filter == "auto":
            return self._rank_auto(query, k, allowed)
        if filter != "none":
            code = self._class_to_keep(query, filter)
            allowed = allowed & (self.probabilities.argmax(axis=1) == code)
        return _search(self._unit_pooled, unit_rows(query.description.pooled), k, allowed)

    def _rank_auto(self, query: Query, k: int, allowed: Array) -> Ranking:
        probabilities = self.probabilities_of(query)
        wanted = _blend(unit_rows(self._appearance_of(query.description)), probabilities[None])
        best = _search(self._auto_vectors, wanted, k, allowed)
        if not self.labels:
            return best
        believed = self._beliefs.argmax(axis=1)
        likely = np.argsort(-probabilities)[: (probabilities >= _PLAUSIBLE).sum()]
        # Rivals stay a minority, so they inform the reader without turning the vote.
        rivals = [
            _search(self._auto_vectors, wanted, 1, allowed & (believed == code))
            for code in likely[~np.isin(likely, believed[best.rows])][: (k - 1) // 2]
        ]
        kept = k - sum(len(rival.rows) for rival in rivals)
        rows = np.concatenate([best.rows[:kept], *(rival.rows for rival in rivals)])
        scores = np.concatenate([best.scores[:kept], *(rival.scores for rival in rivals)])
        order = np.argsort(-scores, kind="stable")
        return Ranking(rows[order], scores[order])

    def labels_for(self, filter: Filter) -> LabelSpace:
        """The model's labels, which that filter cannot do without."""
        if self.labels is None:
            raise SlideScoutError(
                f"The {filter} filter needs predicted labels, which auto and none do not.",
                Remedy.TRAIN,
            )
        return self.labels

    def _class_to_keep(self, query: Query, filter: Filter) -> int:
        labels = self.labels_for(filter)
        if filter == "sr":
            return int(self.probabilities_of(query).argmax())
        return int(labels.codes([query.slide])[0])

    def _probabilities(self, descriptions: Descriptions, slides: Sequence[SlideRecord]) -> Array:
        logits = descriptions.logits
        return self.labels.probabilities(logits, slides) if self.labels else logits

    @cached_property
    def _beliefs(self) -> Array:
        if not (self.labels and self.uses_confirmed):
            return self.probabilities
        codes = self._confirmed
        certain = np.eye(len(self.labels.classes), dtype=np.float32)[codes]
        return np.where(codes[:, None] >= 0, certain, self.probabilities)

    @cached_property
    def _auto_vectors(self) -> Array:
        return _blend(unit_rows(self.appearance), self._beliefs)

    @cached_property
    def _unit_pooled(self) -> Array:
        return unit_rows(self.descriptions.pooled)

    @cached_property
    def _centre(self) -> Array:
        return self.descriptions.pooled[self._settled].mean(axis=0)

    @cached_property
    def _confirmed(self) -> Array:
        """Each slide's confirmed label as a number, or -1. With a model, that of its class."""
        if self.labels is None:
            return self.columns.codes(DEFAULT_TARGET)[0] - 1
        codes, values = self.columns.codes(self.labels.target)
        classes = {folded(name): code for code, name in enumerate(self.labels.classes)}
        return np.array([classes.get(value, -1) for value in values])[codes]

    @cached_property
    def _settled(self) -> Array:
        """Which slides someone has indexed or confirmed, and not merely searched with."""
        indexed = np.ones(len(self.slides), bool)
        indexed[[self.rows[name] for name in self.queried if name in self.rows]] = False
        return indexed | (self._confirmed >= 0)

    @cached_property
    def _known_cases(self) -> KnownCases:
        """The confirmed slides. In an archive with no model and next to no labels, indexed ones."""
        rows, patients = np.flatnonzero(self._confirmed >= 0), self.columns.codes(PATIENT_KEY)[0]
        if not self.labels and len(np.unique(patients[rows])) < _FEWEST_CONFIRMED_PATIENTS:
            rows = np.flatnonzero(self._settled)
        if len(rows) > _MOST_VOUCHING:
            # The labels take turns, so that the cut spares the rare ones.
            rows = rows[np.lexsort((self._shuffled[rows], self._confirmed[rows]))]
            labels = self._confirmed[rows]
            turns = np.arange(len(rows)) - np.searchsorted(labels, labels)
            rows = rows[np.argsort(turns, kind="stable")[:_MOST_VOUCHING]]
        keys = [self.slides[row].patient_key for row in rows.tolist()]
        return KnownCases(self.descriptions.pooled[rows], keys)

    @cached_property
    def _shuffled(self) -> Array:
        """A content id is a digest: this order is random, yet the same as slides come and go."""
        return np.argsort(np.argsort([slide.content_id for slide in self.slides]))

    @cached_property
    def _unusual(self) -> dict[int, bool]:
        return {}


def _search(vectors: Array, wanted: Array, k: int, allowed: Array) -> Ranking:
    scores, rows = nearest(vectors, wanted, k, allowed)
    return Ranking(rows[rows >= 0], np.clip(scores[rows >= 0], -1, 1))


def _blend(appearance: Array, beliefs: Array) -> Array:
    """Vectors whose inner product mixes the cosine with the chance of sharing a label."""
    if not beliefs.shape[1]:
        return appearance
    return np.hstack([(1 - _LABEL_SHARE) ** 0.5 * appearance, _LABEL_SHARE**0.5 * beliefs])
