"""The catalog in memory, kept level with the file by reading only what has changed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.records.sets import EmbeddingSet, Member, Role
from engine.records.slides import SlideRecord
from engine.store.database import era_of
from engine.store.rows import Connection, last_change, read_settings
from engine.store.slide_rows import read_slides

Row = TypeVar("Row", SlideRecord, Member)


@dataclass(frozen=True)
class Snapshot:
    """The catalog at one moment. `members` is keyed by set name, then slide id.

    A mapping or record that has not changed is the same object as in the snapshot before.
    """

    slides: Mapping[str, SlideRecord]
    sets: Mapping[str, EmbeddingSet]
    members: Mapping[str, Mapping[str, Member]]
    settings: Mapping[str, str]
    revision: str
    changes: tuple[int, int] = field(repr=False)

    def slide(self, slide_id: str) -> SlideRecord:
        """The slide of that id, or an error for the user."""
        if slide_id not in self.slides:
            raise SlideScoutError(f"The archive has no slide {slide_id!r}.", Remedy.LIST_SLIDES)
        return self.slides[slide_id]

    def chosen(self, role: Role) -> EmbeddingSet | None:
        """The set that was chosen for a role, if one was."""
        return self.sets.get(self.settings.get(role_setting(role), ""))

    def member(self, set_name: str, slide: SlideRecord) -> Member | None:
        """The place of that very content in a set, if it has one."""
        member = self.members.get(set_name, {}).get(slide.slide_id)
        same = member and self.slides[slide.slide_id].content_id == slide.content_id
        return member if same else None

    def embedding_set(self, name: str) -> EmbeddingSet:
        """The set of that name, or an error for the user."""
        if name not in self.sets:
            known = ", ".join(self.sets) or "none"
            raise SlideScoutError(f"The archive has no set {name!r}. It has: {known}.")
        return self.sets[name]


def role_setting(role: Role) -> str:
    """The name of the setting that holds the set chosen for a role."""
    return f"role:{role}"


def read_snapshot(
    connection: Connection, folder: Path, revision: str, before: Snapshot | None
) -> Snapshot:
    """The catalog as it stands, from the snapshot `before` and the rows that changed since."""
    if before is None or era_of(before.revision) != era_of(revision):
        before = Snapshot({}, {}, {}, {}, "", (-1, -1))
    sets = connection.execute("SELECT * FROM embedding_sets ORDER BY name").fetchall()
    joined: dict[str, list[Member]] = {row[0]: [] for row in sets}
    query = "SELECT * EXCLUDE changed FROM members WHERE changed > ?"
    for name, *row in connection.execute(query, [before.changes[1]]).fetchall():
        joined[name].append(Member(*row))
    return Snapshot(
        _updated(before.slides, read_slides(connection, "changed > ?", before.changes[0])),
        {row[0]: _with_weights_found(EmbeddingSet(*row), folder) for row in sets},
        {name: _updated(before.members.get(name, {}), rows) for name, rows in joined.items()},
        read_settings(connection),
        revision,
        (last_change(connection, "slides"), last_change(connection, "members")),
    )


def _updated(known: Mapping[str, Row], rows: Iterable[Row]) -> Mapping[str, Row]:
    """In order of id."""
    if not (changed := {row.slide_id: row for row in rows}):
        return known
    merged = {**known, **changed}
    return merged if len(merged) == len(known) else {name: merged[name] for name in sorted(merged)}


def _with_weights_found(embedding_set: EmbeddingSet, folder: Path) -> EmbeddingSet:
    """Weights that the archive keeps go with it when it is moved or copied."""
    if embedding_set.weights is None:
        return embedding_set
    own = folder / "encoders" / PureWindowsPath(embedding_set.weights).name
    return replace(embedding_set, weights=str(own)) if own.is_file() else embedding_set
