"""Every slide method that can be compared, behind one signature."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from engine.arrays import Array
from engine.cases.ranking import Bank, Query
from engine.evaluation.slide_baselines.cohort import Case, Ranker
from engine.evaluation.slide_baselines.entropy import retccl, sish
from engine.evaluation.slide_baselines.hypergraph import hshr
from engine.evaluation.slide_baselines.nearest import mean_pooling, yottixel
from engine.learning.model import Descriptions, SlideModel, joined
from engine.records.cases import Filter
from engine.sets.opened import OpenSet

RankerMaker = Callable[[Sequence[Case]], Ranker]

BASELINES: Mapping[str, RankerMaker] = {
    "mean": mean_pooling,
    "yottixel": yottixel,
    "sish": sish,
    "retccl": retccl,
    "hshr": hshr,
}
VOTES = "urica"
_VOTING_ANCHORS = 128
ORACLE = "clear-ci-oracle"
TRAINED: Mapping[str, Filter] = {"clear": "none", "clear-sr": "sr", ORACLE: "ci", "auto": "auto"}

_CAVEATS = {
    ("yottixel", "sish", "retccl", "hshr"): "the published ranking on this archive's features, "
    "not the published system.",
    ("sish", "retccl", "auto"): "the ranking reads the bank's labels, which the others' does not.",
    tuple(TRAINED): "the slide model was trained for this run, without the query's patient.",
    (ORACLE,): "it is told the query's true label, which no real search is. "
    "It is for reference only.",
}


def method_notes(names: Sequence[str]) -> list[str]:
    """What a reader of a table of those methods must know."""
    return [
        f"{', '.join(used)}: {caveat}"
        for concerned, caveat in _CAVEATS.items()
        if (used := [name for name in concerned if name in names])
    ]


def anchor_votes(searched: OpenSet, bank: Sequence[Case]) -> Ranker:
    """URICA's slide retrieval: the neighbours of the query's anchors vote for their slides."""
    positions = np.array([searched.positions[case.slide.slide_id] for case in bank])
    rows = {case.slide.slide_id: row for row, case in enumerate(bank)}

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        voters = np.isin(np.arange(len(searched.slides)), positions[allowed])
        return [rows[name] for name, _ in vote_slides(searched, query.slide.slide_id, voters, k)]

    return rank


def trained_makers(model: SlideModel, names: Sequence[str]) -> dict[str, RankerMaker]:
    """Those of the named methods that use a model. CLEAR-WSI's get the paper's own form of it."""
    paper, whole = _Describer(model.as_in_paper()), _Describer(model)
    return {
        name: partial(_bank_ranker, whole if kept == "auto" else paper, kept)
        for name, kept in TRAINED.items()
        if name in names
    }


class _Describer:
    """A model, and what it has made of each slide so far."""

    def __init__(self, model: SlideModel) -> None:
        self.model = model
        self._known: dict[str, Descriptions] = {}

    def describe(self, case: Case) -> Descriptions:
        if case.slide.slide_id not in self._known:
            self._known[case.slide.slide_id] = self.model.describe(case.read()[0])
        return self._known[case.slide.slide_id]


def _bank_ranker(describer: _Describer, kept: Filter, cases: Sequence[Case]) -> Ranker:
    descriptions = joined([describer.describe(case) for case in cases])
    bank = Bank([case.slide for case in cases], descriptions, describer.model.labels)

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        asked = Query(query.slide, describer.describe(query))
        return bank.rank(asked, k, kept, allowed).rows.tolist()

    return rank


def vote_slides(
    searched: OpenSet, slide_id: str, allowed: Array, k: int
) -> list[tuple[str, float]]:
    """URICA's slide retrieval: the slides that hold most neighbours of this slide's anchors."""
    vectors = searched.vectors(searched.positions[slide_id]).at(None)
    sample = vectors[:: math.ceil(len(vectors) / _VOTING_ANCHORS)]
    votes: Counter[int] = Counter()
    for neighbours in (5, 50, 500):
        found = searched.nearest(sample, neighbours, allowed)
        votes = Counter(found.shards[found.shards >= 0].tolist())
        if len(votes) >= min(k, allowed.sum()):
            break
    return [(searched.slides[p].slide_id, float(count)) for p, count in votes.most_common(k)]
