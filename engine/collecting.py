"""`Archive.collections`: hits chosen across searches, in order and with notes."""

import math
from collections.abc import Sequence

from engine.errors import SlideScoutError
from engine.exports.cutting import check_on_slide
from engine.exports.links import linked_list
from engine.limits import check_range
from engine.records.lists import MOST_COLLECTED, HitList
from engine.records.regions import Hit, SlideRegion
from engine.regions.search import Regions
from engine.store.collections import Collected, CollectionTable
from engine.store.folder import Store

Chosen = Hit | SlideRegion | str
"""A hit, a region, or the id of either."""

_LONGEST_NAME = 80
_LONGEST_NOTE = 2000


class Collections:
    """A collection is made by its first hit, and goes with its last."""

    def __init__(self, store: Store, regions: Regions) -> None:
        self._store, self._regions, self._table = store, regions, CollectionTable(store.database)

    def sizes(self) -> dict[str, int]:
        """How many hits each collection holds, by name."""
        return self._table.sizes()

    def get(self, name: str) -> HitList:
        """A collection's `hits` and `remarks`, which `Archive.exports` takes as they are."""
        held = self._table.get(name)
        hits, notes = zip(*held.entries.values(), strict=True)
        return linked_list(self._store, HitList(held.name, hits, "collection", remarks=notes))

    def add(self, name: str, chosen: Chosen | Sequence[Chosen], note: str | None = None) -> HitList:
        """Add hits at the end. One that is there keeps its place, and its note if none is given."""
        hits = list(map(self._hit, _listed(chosen)))
        snapshot, text = self._store.catalog.snapshot(), _checked_note(note or "")
        for hit in hits:
            check_on_slide(snapshot.slide(hit.slide_id), hit.region)
        slides = {hit.slide_id: snapshot.slide(hit.slide_id) for hit in hits}
        with self._table.changing(_checked_name(name), slides) as held:
            for hit in hits:
                first, earlier = held.entries.get(hit.id, (hit, ""))
                held.entries[hit.id] = first, earlier if note is None else text
            check_range("number of hits in a collection", len(held.entries), 1, MOST_COLLECTED)
        return self.get(name)

    def set_note(self, name: str, chosen: Chosen, note: str) -> None:
        """Change the note on a hit that the collection holds."""
        hit_id = self._hit(chosen).id
        with self._table.changing(name) as held:
            held.entries[hit_id] = _entry(held, hit_id)[0], _checked_note(note)

    def move(self, name: str, chosen: Chosen, rank: int) -> None:
        """Give a hit another place, counted from 1."""
        hit_id = self._hit(chosen).id
        with self._table.changing(name) as held:
            check_range("place in this collection", rank, 1, len(held.entries))
            order = [pair for pair in held.entries.items() if pair[0] != hit_id]
            order.insert(rank - 1, (hit_id, _entry(held, hit_id)))
            held.entries = dict(order)

    def drop(self, name: str, chosen: Chosen | Sequence[Chosen]) -> None:
        """Take hits out, with their notes."""
        hit_ids = {self._hit(one).id for one in _listed(chosen)}
        with self._table.changing(name) as held:
            for hit_id in hit_ids:
                _entry(held, hit_id)
                del held.entries[hit_id]

    def rename(self, name: str, new_name: str) -> HitList:
        """Give a collection a name that no other has."""
        with self._table.changing(name) as held:
            held.name = _checked_name(new_name)
        return self.get(new_name)

    def remove(self, name: str) -> None:
        """Delete a collection. Its slides stay."""
        with self._table.changing(name) as held:
            held.entries.clear()

    def _hit(self, chosen: Chosen) -> Hit:
        if isinstance(chosen, Hit):
            return chosen
        place = self._regions.named(chosen) if isinstance(chosen, str) else chosen
        return Hit(place.slide_id, place.region, score=math.nan)


def _listed(chosen: Chosen | Sequence[Chosen]) -> Sequence[Chosen]:
    given = [chosen] if isinstance(chosen, Chosen) else chosen
    if not isinstance(given, Sequence) or not given:
        raise SlideScoutError("No hit was chosen. Give hits, regions or their ids.")
    return given


def _entry(held: Collected, hit_id: str) -> tuple[Hit, str]:
    if hit_id not in held.entries:
        raise SlideScoutError(f"The collection {held.name!r} does not hold {hit_id}.")
    return held.entries[hit_id]


def _checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise SlideScoutError(f"Give the collection a name of 1 to {_LONGEST_NAME} characters.")
    return name


def _checked_note(note: str) -> str:
    check_range("length of a note", len(note), 0, _LONGEST_NOTE)
    return note.strip()
