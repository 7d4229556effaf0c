"""Finding the slides whose pixels show the same tissue."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack

from engine.audit.overlaps import Scan, prove
from engine.audit.proposals import Seeds, proposals, seeds_of
from engine.errors import SlideScoutError
from engine.pictures import open_indexed
from engine.progress import OnProgress, Progress
from engine.records.audits import Twins
from engine.sets.opened import OpenSet
from engine.store.audits import AuditTables
from engine.wording import tally

_SLIDES_AT_ONCE = 64
_MOST_TWINS = 16
"""So that a tissue which is there a thousand times does not make half a million pairs."""


def find_rescans(opened: OpenSet, tables: AuditTables, on_progress: OnProgress) -> list[str]:
    """Check and store the slides that no audit has, and return notes on what was unreadable."""
    due, search = _due(opened, tables), _Search(opened, tables.load().twins)
    for start in range(0, len(due), _SLIDES_AT_ONCE):
        batch, checked, found = due[start : start + _SLIDES_AT_ONCE], [], []
        try:
            for done, (position, seeds) in enumerate(
                zip(batch, seeds_of(opened, batch), strict=True), start
            ):
                on_progress(Progress(done / len(due), f"Slide {done + 1:,} of {len(due):,}"))
                twins, complete = search.twins_of(position, seeds)
                found += twins
                checked += [opened.shards[position].key] * complete
        finally:
            tables.record(checked, found, opened.members.source)
    return tally(search.unreadable.values(), "Slides that may repeat tissue, but could not be read")


def _due(opened: OpenSet, tables: AuditTables) -> list[int]:
    """New slides, and those much smaller than one: a crop finds its slide, but not the reverse."""
    members, met = list(opened.members.source.values()), tables.met()
    if new := [member for member in members if member.key not in met]:
        largest = max(member.count for member in new)
        tables.expect([m for m in members if m.key not in met or 2 * m.count < largest])
        met = tables.met()
    return [position for position, member in enumerate(members) if not met.get(member.key)]


class _Search:
    def __init__(self, opened: OpenSet, known: Iterable[Twins]) -> None:
        self.unreadable: dict[int, str] = {}
        self._opened = opened
        self._twins: defaultdict[int, set[int]] = defaultdict(set)
        for twins in known:
            if twins.regions and all(name in opened.positions for name in twins.slides):
                self._join(*map(opened.positions.__getitem__, twins.slides))

    def twins_of(self, position: int, seeds: Seeds) -> tuple[list[Twins], bool]:
        """A slide's new twins, and whether every proposal could be checked."""
        found, complete, settled = [], True, self._twins[position]
        with ExitStack() as files:
            scans: dict[int, Scan | None] = {}
            for proposal in proposals(self._opened, position, seeds, settled):
                if len(settled) >= _MOST_TWINS:
                    break
                for one in {position, proposal.position} - scans.keys():
                    scans[one] = self._open(one, files)
                own, other = scans[position], scans[proposal.position]
                if own is None or other is None:
                    complete = False
                elif twins := prove(own, other, proposal):
                    self._join(position, proposal.position)
                    found.append(twins)
        return found, complete

    def _join(self, first: int, second: int) -> None:
        self._twins[first].add(second)
        self._twins[second].add(first)

    def _open(self, position: int, files: ExitStack) -> Scan | None:
        record = self._opened.slides[position]
        try:
            return Scan(record, files.enter_context(open_indexed(self._opened.store, record)))
        except SlideScoutError as error:
            self.unreadable[position] = str(error).rstrip(".")
            return None
