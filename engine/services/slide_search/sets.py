"""Which of an archive's embedding sets slide search uses."""

from collections.abc import Callable

from engine.errors import SlideScoutError
from engine.records.slides import EmbeddingSet
from engine.store.bank import model_version
from engine.store.catalog import DEFAULT_SLIDE_SET
from engine.store.snapshot import Snapshot


def slide_sets(snapshot: Snapshot) -> list[EmbeddingSet]:
    """The sets that slide search can use: the default, then trained ones, then the largest."""
    default = snapshot.settings.get(DEFAULT_SLIDE_SET)
    usable = [s for s in snapshot.sets.values() if s.method != "urica" and snapshot.members[s.name]]
    return sorted(
        usable,
        key=lambda s: (
            s.name != default,
            not model_version(snapshot, s.name),
            -len(snapshot.members[s.name]),
            s.method != "dense",
        ),
    )


def choose_slide_set(
    snapshot: Snapshot,
    name: str | None,
    suits: Callable[[EmbeddingSet], bool] = lambda _: True,
) -> EmbeddingSet:
    """The named set; or else the first that `suits`, falling back on the default."""
    usable = slide_sets(snapshot)
    if name is not None:
        if (named := snapshot.embedding_set(name)) not in usable:
            raise SlideScoutError(
                f"The set {name!r} holds no patch features for slide search. Choose another."
            )
        return named
    if not usable:
        raise SlideScoutError(
            "The archive has no slides for slide search. Add some with `slidescout index` "
            "(the dense method) or `slidescout import-features`."
        )
    return next(filter(suits, usable), usable[0])
