"""The one chooser: which set locates, and which find similar tissue and similar slides."""

from collections.abc import Callable

from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.records.sets import ROLES, EmbeddingSet, Role
from engine.sets.kinds import KINDS, kind_of
from engine.store.bank import model_version
from engine.store.snapshot import Snapshot

NO_KEYPOINTS = "The archive has no keypoints to find the same tissue by."


def sets_for(
    snapshot: Snapshot, role: Role, named: EmbeddingSet | None = None
) -> list[EmbeddingSet]:
    """The sets that can serve a role: the user's choice, and then the best that the archive has.

    What locates follows the set for similar tissue, which is the one `named` for a search, if any.
    """
    able = [
        s for s in snapshot.sets.values() if role in kind_of(s).roles and snapshot.members[s.name]
    ]
    wanted = [snapshot.chosen(role)]
    if role == "locate" and (similar := named or next(iter(sets_for(snapshot, "similar")), None)):
        wanted = [
            None if named else wanted[0],
            kind_of(similar).partner(similar) or similar,
            *wanted,
        ]
        # A kind that does both locates for no other set.
        able = [s for s in able if s.name == similar.name or "similar" not in kind_of(s).roles]
    names = [one.name for one in wanted if one]
    return sorted(
        able,
        key=lambda s: (
            names.index(s.name) if s.name in names else len(names),
            not (role == "slide" and model_version(snapshot, s.name)),
            -len(snapshot.members[s.name]),
            list(KINDS).index(s.method),
        ),
    )


def set_for(
    snapshot: Snapshot,
    role: Role,
    name: str | None = None,
    suits: Callable[[EmbeddingSet], bool] = lambda _: True,
) -> EmbeddingSet:
    """The set of that name or method. With none, the first that `suits`, or else the first."""
    able = sets_for(snapshot, role)
    if not able:
        if role == "locate" and sets_for(snapshot, "similar"):
            raise SlideScoutError(NO_KEYPOINTS, Remedy.INDEX_AGAIN)
        features = " or feature files" if role == "slide" else ""
        cause = f"The archive has no slides{features} with which to {ROLES[role]}."
        raise SlideScoutError(cause, Remedy.ADD_SLIDES)
    if name is None:
        return next(filter(suits, able), able[0])
    if named := _named(able, name):
        return named
    raise SlideScoutError(
        f"The archive has no set {name!r} that can {ROLES[role]}. "
        f"Choose one of {', '.join(one.name for one in able)}."
    )


def region_sets(snapshot: Snapshot, name: str | None) -> tuple[EmbeddingSet | None, EmbeddingSet]:
    """The sets with which a search locates and finds similar tissue. `name` may be of either."""
    locating = _named(sets_for(snapshot, "locate"), name)
    if locating and "similar" not in kind_of(locating).roles:
        return locating, set_for(snapshot, "similar")
    similar = set_for(snapshot, "similar", name)
    return next(iter(sets_for(snapshot, "locate", similar if name else None)), None), similar


def filled_with(snapshot: Snapshot, chosen: EmbeddingSet) -> list[EmbeddingSet]:
    """The sets that new slides join with `chosen`: its partner, and those that serve beside it."""
    sets = [chosen]
    if (snapshot.chosen("similar") or chosen).name == chosen.name:
        sets += [
            s for role in ROLES if (s := snapshot.chosen(role)) and kind_of(s).follows_indexing
        ]
    if partner := kind_of(chosen).partner(chosen):
        sets.append(partner)
    return [one for at, one in enumerate(sets) if one.name not in (s.name for s in sets[:at])]


def _named(sets: list[EmbeddingSet], name: str | None) -> EmbeddingSet | None:
    """One set may be named just as its method is, and a name comes first."""
    by_method = next((one for one in sets if one.method == name), None)
    return next((one for one in sets if one.name == name), by_method)
