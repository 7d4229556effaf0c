"""Which of an archive's embedding sets region search uses."""

from pathlib import Path

from engine.errors import SlideScoutError
from engine.records.slides import REGION_METHODS, EmbeddingSet
from engine.store.catalog import DEFAULT_REGION_SET
from engine.store.snapshot import Snapshot


def region_sets(snapshot: Snapshot) -> list[EmbeddingSet]:
    """The sets that region search can use, the default first."""
    default = snapshot.settings.get(DEFAULT_REGION_SET)
    filled = [
        known
        for known in snapshot.sets.values()
        if known.method in REGION_METHODS and snapshot.members[known.name]
    ]
    return sorted(filled, key=lambda known: known.name != default)


def choose_region_set(snapshot: Snapshot, name: str | None, folder: Path) -> EmbeddingSet:
    """The set that `name` stands for: a set's name, a method, or None for the default."""
    filled = region_sets(snapshot)
    if not filled:
        raise SlideScoutError(
            f"{folder} has no slides with pixels to search. Add some with `slidescout index`."
        )
    for known in filled:
        if name in (None, known.name, known.method):
            return known
    raise SlideScoutError(
        f"{folder} has no region set {name!r}. Choose one of "
        f"{', '.join(known.name for known in filled)}, or add it with `slidescout index`."
    )
