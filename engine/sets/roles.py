"""The one chooser: which set locates, and which find similar tissue and similar slides."""

from collections.abc import Callable, Collection
from dataclasses import replace

from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.records.sets import ROLES, EmbeddingSet, Role
from engine.sets.kinds import KINDS, kind_of
from engine.store.bank import model_version
from engine.store.snapshot import Snapshot, role_setting

NO_KEYPOINTS = "The archive has no keypoints to find the same tissue by."
_IMPORT_PLACES = "Import the files that have the patches' coordinates, or index the slide files."


def roles_of(snapshot: Snapshot, chosen: EmbeddingSet) -> tuple[Role, ...]:
    """The roles of a set's kind, less those that need places if none of its slides has any."""
    kind, members = kind_of(chosen), snapshot.members[chosen.name].values()
    placed = not members or any(map(kind.is_placed, members))
    return tuple(role for role in kind.roles if placed or role == "slide")


def no_places(slide_id: str) -> SlideScoutError:
    """The refusal to search the regions of a slide whose features came with no coordinates."""
    return SlideScoutError(
        f"{slide_id} was imported with no coordinates, so it has no regions. {_IMPORT_PLACES}"
    )


def sets_for(
    snapshot: Snapshot, role: Role, named: EmbeddingSet | None = None
) -> list[EmbeddingSet]:
    """The sets that can serve a role: the user's choice, and then the best that the archive has.

    What locates follows the set for similar tissue, which is the one `named` for a search, if any.
    """
    able = [
        s
        for s in snapshot.sets.values()
        if snapshot.members[s.name] and role in roles_of(snapshot, s)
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
    beside = snapshot.chosen("similar" if role == "slide" else "slide")
    return sorted(
        able,
        key=lambda s: (
            names.index(s.name) if s.name in names else len(names),
            not (role == "slide" and model_version(snapshot, s.name)),
            role == "similar" and not kind_of(s).from_pixels,  # Any picture can be sought in those.
            -len(snapshot.members[s.name]),
            list(KINDS).index(s.method),
            # Between equals, a set that is new takes no role from the encoder that is in use.
            not (beside and s.encoder == beside.encoder),
        ),
    )


def choices_for(snapshot: Snapshot, role: Role, name: str) -> dict[Role, str | None]:
    """The choices to record so that a set serves a role.

    What locates follows the set for similar tissue, until it is chosen anew. Slide search stays
    with its set, which is then a choice too: nothing else tells which of two equals had the role.
    """
    if role != "similar":
        return {role: name}
    choices: dict[Role, str | None] = {role: name, "locate": None}
    switched = replace(snapshot, settings={**snapshot.settings, role_setting(role): name})
    if (serving := sets_for(snapshot, "slide")[:1]) != sets_for(switched, "slide")[:1]:
        choices["slide"] = serving[0].name
    return choices


def set_for(
    snapshot: Snapshot,
    role: Role,
    name: str | None = None,
    suits: Callable[[EmbeddingSet], bool] = lambda _: True,
) -> EmbeddingSet:
    """The set of that name or method. With none, the first that `suits`, or else the first."""
    able = sets_for(snapshot, role)
    if role == "similar" and not (able if name is None else _named(able, name)):
        unplaced = [s for s in sets_for(snapshot, "slide") if role in kind_of(s).roles]
        if asked := next(iter(unplaced), None) if name is None else _named(unplaced, name):
            raise SlideScoutError(
                f"The features of {asked.name} have no coordinates, so they find similar slides "
                f"but no regions. {_IMPORT_PLACES}"
            )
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


def region_sets(
    snapshot: Snapshot, name: str | None, shown: Collection[str] = ()
) -> tuple[EmbeddingSet | None, EmbeddingSet]:
    """The sets with which a search locates and finds similar tissue. `name` may be of either.

    A slide that is `shown` as the query or an example, and was never encoded here, takes the search
    to the set that it was imported into.
    """

    def holds(one: EmbeddingSet, slide_id: str) -> bool:
        member = snapshot.members[one.name].get(slide_id)
        return member is not None and kind_of(one).is_placed(member)

    encoded = [one for one in sets_for(snapshot, "similar") if kind_of(one).from_pixels]
    imported = [slide for slide in shown if not any(holds(one, slide) for one in encoded)]

    def suits(one: EmbeddingSet) -> bool:
        return all(holds(one, slide_id) for slide_id in imported)

    locating = _named(sets_for(snapshot, "locate"), name)
    if locating and "similar" not in kind_of(locating).roles:
        return locating, set_for(snapshot, "similar", None, suits)
    similar = set_for(snapshot, "similar", name, suits)
    named = similar if name or similar != set_for(snapshot, "similar") else None
    return next(iter(sets_for(snapshot, "locate", named)), None), similar


def filled_with(snapshot: Snapshot, chosen: EmbeddingSet) -> list[EmbeddingSet]:
    """The sets that new slides join with `chosen`: its partner, and those that serve beside it."""
    sets, similar = [chosen], snapshot.chosen("similar") or chosen
    if similar.name == chosen.name or not kind_of(similar).follows_indexing:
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
