"""Putting slide queries to a bank, under the rules of an experiment."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from engine.arrays import Array
from engine.evaluation.metrics import slide_scores
from engine.evaluation.slide_baselines.cohort import Case
from engine.evaluation.slide_methods import RankerMaker
from engine.naming import folded
from engine.progress import OnProgress, Progress
from engine.records.runs import HITS, Place, Trial


class Bench:
    """The bank, a site at a time unless every site is searched, and who may answer whom."""

    def __init__(
        self, bank: Sequence[Case], sites: Mapping[str, str], other_hospitals: bool
    ) -> None:
        self._other_hospitals, self._sites = other_hospitals, sites
        self._banks = self._by_site(bank)
        self._origins = {
            site: np.array(
                [(case.slide.patient_key, folded(case.slide.hospital)) for case in own]
            ).T
            for site, own in self._banks.items()
        }

    def ask(
        self, queries: Sequence[Case], makers: Mapping[str, RankerMaker], on_progress: OnProgress
    ) -> Iterator[Trial]:
        """A trial for each method and each query that some slide may answer."""
        answerable, done = [query for query in queries if self._allowed(query).any()], 0
        for site, own in self._by_site(answerable).items():
            bank = self._banks[site]
            for name, make in makers.items():
                rank = make(bank)
                for query in own:
                    on_progress(Progress(done / len(answerable) / len(makers), f"Ranking: {name}"))
                    rows = rank(query, self._allowed(query), HITS)
                    yield self._trial(name, query, [bank[row] for row in rows])
                    done += 1

    def notes(self, queries: Sequence[Case]) -> Iterator[str]:
        """What makes the figures easier or harder than they look."""
        if lost := sum(not self._allowed(query).any() for query in queries):
            yield f"{lost:,} queries had no slide that they might find, and are left out."
        plain = [own for own in self._banks.values() if len({case.label for case in own}) == 1]
        if plain:
            names = ", ".join(self._sites[own[0].slide.slide_id] for own in plain)
            yield f"The bank has one label only for {names}, so every method finds that label."
        if self._other_hospitals and not all(query.slide.hospital for query in queries):
            yield "Some slides have no hospital. They count as one hospital."

    def _allowed(self, query: Case) -> Array:
        patients, hospitals = self._origins.get(self._site(query), np.empty((2, 0), str))
        allowed = patients != query.slide.patient_key
        if self._other_hospitals:
            allowed &= hospitals != folded(query.slide.hospital)
        return np.asarray(allowed)

    def _trial(self, method: str, query: Case, found: Sequence[Case]) -> Trial:
        asked, *hits = (Place(case.slide.slide_id, case.label) for case in (query, *found))
        scores = slide_scores(query.label, [hit.label for hit in hits])
        site = self._sites[asked.slide_id]
        return Trial(method, asked, query.slide.patient_key, site, scores, tuple(hits))

    def _site(self, case: Case) -> str:
        return folded(case.slide.site)

    def _by_site(self, cases: Sequence[Case]) -> dict[str, list[Case]]:
        grouped = defaultdict(list)
        for case in cases:
            grouped[self._site(case)].append(case)
        return dict(grouped)
