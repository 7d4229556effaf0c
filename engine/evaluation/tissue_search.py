"""The product's search for similar tissue, asked several times about one region of the archive."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from engine.records.regions import Hit, RegionOptions, SlideRegion
from engine.regions.distinct import repeats_any
from engine.regions.scaling import embed_as_placed
from engine.regions.similar import Question, SimilarSearch
from engine.regions.stored import StoredQuery
from engine.sets.opened import OpenSet
from engine.slides.query import Query


def can_be_steered(searched: OpenSet) -> bool:
    """A kind that locates too gives the whole answer itself."""
    return "locate" not in searched.kind.roles


class Asking:
    """The query is embedded once. Its own tissue is not looked for, since its place is known."""

    def __init__(
        self,
        searched: OpenSet,
        query: Query | StoredQuery,
        place: SlideRegion,
        options: RegionOptions,
    ) -> None:
        self._searched, self._query, self._options = searched, query, options
        self._own = Hit(place.slide_id, place.region, 1.0, same_tissue=True)
        allowed = searched.passing(options.only)
        if isinstance(query, StoredQuery):
            self._embedded, self._mpp = query.embedded, query.mpp
            self.first = self._best(options)
        elif can_be_steered(searched):
            self._embedded, self._mpp = embed_as_placed(searched, query, [self._own], allowed)
            self.first = self._best(options)
        else:
            self.first = list(searched.kind.search(searched, query, allowed, options.k).hits)

    def by_label(self, column: str) -> list[Hit]:
        """The first list, with respect to a label column."""
        return self._best(replace(self._options, by=column))

    def next_unmarked(self) -> list[Hit]:
        """What is new in a list twice as long."""
        k = self._options.k
        return self._unseen(self._best(replace(self._options, k=2 * k)))[:k]

    def next_marked(self, is_right: Callable[[Hit], bool]) -> list[Hit]:
        """The list after a tick or a cross on every hit of the first."""
        options = self._options
        for hit in self.first:
            options = options.with_mark(hit.place, is_right(hit))
        return self._unseen(self._best(options))

    def _unseen(self, hits: Sequence[Hit]) -> list[Hit]:
        return [hit for hit in hits if not repeats_any(hit, self.first)]

    def _best(self, options: RegionOptions) -> list[Hit]:
        question, own = Question(options, origin=self._own.place), [self._own]
        search = SimilarSearch(
            self._searched, self._query, self._embedded, self._mpp, own, question
        )
        return search.best(options.k)
