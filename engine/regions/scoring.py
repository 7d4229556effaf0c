"""A score that compares between queries: distances, set against those within the archive."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.regions.appearances import Appearance, Field, Survey, survey
from engine.regions.tones import clashes
from engine.sets.opened import OpenSet
from engine.store.columns import PATIENT_KEY

WEAK_SCORE = 0.5

_SURVEYED = 256
_FEWEST_MATCHES, _LIST = 3, 10
_FAR_HIT, _LONELY_QUERY, _CLOSE_HIT = 0.97, 0.92, 0.2
"""Quantiles of the distances from the archive's own fields to their best matches."""
_BY_RANK = 0.1
"""The power of its rank by which a match's distance grows."""
_LONE_DISTANCE = 1.0
"""A cosine of a half, for an archive too small to hold two fields."""


class Scoring:
    """`liked` starts with the query. The slides of `others` are not its patient's.

    A hit is weak if it is far from the query. All are, if the query is much lonelier than the
    archive's own fields: one distance varies too much to tell a tissue that is absent.
    """

    def __init__(
        self, searched: OpenSet, field: Field, liked: Sequence[Appearance], others: Array
    ) -> None:
        self._liked, self._others = np.array([one.direction for one in liked]), others
        self.tones = np.array([one.tone for one in liked])
        fields = survey(searched, np.ones(len(searched.slides), bool), field, _SURVEYED)
        self._remoteness = _remoteness(np.array([one.length for one in liked]), fields)
        best = _best_matches(searched, fields)
        self._far, self._close, self._loneliness = _LONE_DISTANCE, _LONE_DISTANCE, 0.0
        if best.size:
            # A search of all the tissue finds nearer matches than a survey of some of it.
            nearer = np.clip(_LIST * fields.share / best.shape[1], 0.1, 1) ** _BY_RANK
            self._far, self._close = nearer * np.quantile(best, [_FAR_HIT, _CLOSE_HIT]).clip(1e-9)
            among = others[fields.positions]
            if among.mean() >= 0.5:  # With fewer, any query would seem lonely.
                nearest = np.sort(self._distances(fields.directions[among]))[: best.shape[1]]
                usual = max(np.quantile(best.mean(axis=1), _LONELY_QUERY), 1e-9)
                self._loneliness = float(nearest.mean() / usual)

    def scores(self, positions: Array, directions: Array, tones: Array) -> Array:
        """From 0 to 1: how near each place is to the query or to a liked example."""
        distances = self._distances(directions, clashes(tones, self.tones))
        # Rare tissue escapes the survey, so a place that is really close stands for itself.
        lonely = np.minimum(self._loneliness, distances / self._close) * self._others[positions]
        ratios = distances / self._far
        # Mostly the larger of the two, with enough of the place's own to keep their order.
        ratios = np.maximum(ratios, lonely + 0.1 * (ratios - 0.8))
        return np.asarray(WEAK_SCORE ** (ratios**2))

    def _distances(self, directions: Array, clash: Array | float = 0.0) -> Array:
        cosines = directions @ self._liked.T - clash / 2
        return np.asarray(_distances(cosines, self._remoteness).min(axis=1))


def _best_matches(searched: OpenSet, fields: Survey) -> Array:
    """How near the archive's own fields come to their best matches, in other patients if any."""
    patients = searched.columns.codes(PATIENT_KEY)[0][fields.positions]
    apart = patients[:, None] != patients
    if not apart.any():
        steps = np.abs(fields.squares[:, None, :2] - fields.squares[:, :2]).max(axis=2)
        apart = (fields.positions[:, None] != fields.positions) | (steps >= fields.squares[:, 2])
    if not apart.any():
        return np.empty((0, 0))
    # A survey that holds all of a small archive stands for a whole list only further down.
    choice = int(np.median(apart.sum(axis=1)[apart.any(axis=1)]))
    count = min(max(_FEWEST_MATCHES, min(round(_LIST * fields.share), choice // 4)), choice)
    remoteness = _remoteness(fields.lengths, fields)[:, None]
    distances = _distances(fields.directions @ fields.directions.T, remoteness)
    best = np.sort(np.where(apart, distances, np.inf), axis=1)[:, :count]
    return np.asarray(best[np.isfinite(best[:, -1])])


def _remoteness(lengths: Array, fields: Survey) -> Array:
    """Fat and noise point the way that some tissue does, but lie much further out than any."""
    return np.asarray(np.maximum(1, lengths / max(np.quantile(fields.lengths, 0.93), 1e-9)) ** 2)


def _distances(cosines: Array, remoteness: Array) -> Array:
    return np.asarray(remoteness * np.sqrt(np.maximum(2 - 2 * cosines, 0)))
