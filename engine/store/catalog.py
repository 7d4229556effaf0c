"""Slides, embedding sets and which slides each set holds."""

import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from engine.errors import SlideScoutError
from engine.records import EmbeddingSet, Failure, Member, SlideRecord
from engine.store.database import Connection, Database, insert_rows, read_settings, set_setting
from engine.store.slide_ids import assign_ids, delete_mentions

DEFAULT_REGION_SET = "default_region_set"
DEFAULT_SLIDE_SET = "default_slide_set"


@dataclass(frozen=True)
class Snapshot:
    """The catalog at one moment. `members` is keyed by set name, then slide id."""

    slides: Mapping[str, SlideRecord]
    sets: Mapping[str, EmbeddingSet]
    members: Mapping[str, Mapping[str, Member]]
    settings: Mapping[str, str]

    def slide(self, slide_id: str) -> SlideRecord:
        """The slide of that id, or an error for the user."""
        if slide_id not in self.slides:
            raise SlideScoutError(
                f"The archive has no slide {slide_id!r}. `slidescout slides` lists the ids."
            )
        return self.slides[slide_id]

    def embedding_set(self, name: str) -> EmbeddingSet:
        """The set of that name, or an error for the user."""
        if name not in self.sets:
            known = ", ".join(self.sets) or "none"
            raise SlideScoutError(f"The archive has no embedding set {name!r}. It has: {known}.")
        return self.sets[name]


@dataclass(frozen=True)
class Entry:
    """A slide whose vector files are written, ready to commit."""

    slide: SlideRecord
    member: Member


class Catalog:
    """Reads come from a cached snapshot, so a search does not open the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cached: tuple[str, Snapshot] | None = None
        self._loading = threading.Lock()

    def snapshot(self) -> Snapshot:
        """The current catalog: the same object for as long as nothing has changed."""
        with self._loading:
            if self._cached is None or self._cached[0] != self._database.revision():
                with self._database.read() as connection:
                    self._cached = (
                        self._database.revision(),
                        _load(connection, self._database.path.parent),
                    )
            return self._cached[1]

    def add(self, embedding_set: EmbeddingSet, entries: Sequence[Entry]) -> list[str]:
        """Commit slides to a set, creating the set if it is new, and return their final ids.

        Identity is content. Known content keeps its id and its record. New content at
        a known path replaces that slide, and leaves the sets that described the old content.
        Pixels join a slide of their id that has only features. Any other slide gets the id it asks
        for, numbered if that is taken.
        """
        with self._database.write() as connection:
            if not connection.execute(
                "SELECT 1 FROM embedding_sets WHERE name = ?", [embedding_set.name]
            ).fetchone():
                insert_rows(connection, "embedding_sets", [asdict(embedding_set)])
            ids, fresh = assign_ids(connection, [entry.slide for entry in entries])
            named = dict(zip(ids, entries, strict=True))
            slides = [_slide_row(named[name].slide) | {"slide_id": name} for name in fresh]
            members = [
                asdict(entry.member) | {"slide_id": name, "set_name": embedding_set.name}
                for name, entry in named.items()
            ]
            insert_rows(connection, "slides", slides, replace=True)
            insert_rows(connection, "members", members, replace=True)
            connection.execute(
                "DELETE FROM failures WHERE path IN (SELECT unnest(?))",
                [[entry.slide.path for entry in entries]],
            )
        return ids

    def edit(self, edits: Mapping[str, Callable[[SlideRecord], SlideRecord]]) -> None:
        """Apply an edit to each named slide as it stands now, so that no other edit is lost."""
        if not edits:
            return
        with self._database.write() as connection:
            rows = connection.execute(
                "SELECT * FROM slides WHERE slide_id IN (SELECT unnest(?))", [list(edits)]
            ).fetchall()
            edited = [_slide_row(edits[row[0]](_slide_record(row))) for row in rows]
            insert_rows(connection, "slides", edited, replace=True)

    def remove(self, slide_ids: Collection[str]) -> None:
        """Delete slides, and every row of any table that names them."""
        with self._database.write() as connection:
            delete_mentions(connection, list(slide_ids))

    def drop_members(self, set_name: str, slide_ids: Collection[str]) -> None:
        """Take slides out of one set. They stay in the archive, with their labels."""
        with self._database.write() as connection:
            connection.execute(
                "DELETE FROM members WHERE set_name = ? AND slide_id IN (SELECT unnest(?))",
                [set_name, list(slide_ids)],
            )

    def remove_set(self, name: str) -> None:
        """Delete a set with its members and model. Runs and ratings made with it stay."""
        with self._database.write() as connection:
            for table in ("members", "slide_models", "model_slides", "bank_vectors"):
                connection.execute(f"DELETE FROM {table} WHERE set_name = ?", [name])
            connection.execute("DELETE FROM embedding_sets WHERE name = ?", [name])
            connection.execute(
                "DELETE FROM settings WHERE name = ? OR (name IN (?, ?) AND value = ?)",
                [model_setting(name), DEFAULT_REGION_SET, DEFAULT_SLIDE_SET, name],
            )

    def save_set(self, embedding_set: EmbeddingSet) -> None:
        """Store a set's description, such as its new projection."""
        with self._database.write() as connection:
            insert_rows(connection, "embedding_sets", [asdict(embedding_set)], replace=True)

    def set_setting(self, name: str, value: str) -> None:
        """Store one of the archive's settings."""
        with self._database.write() as connection:
            set_setting(connection, name, value)

    def failures(self) -> list[Failure]:
        """Files that could not be added."""
        with self._database.read() as connection:
            rows = connection.execute("SELECT path, error FROM failures ORDER BY path").fetchall()
        return [Failure(*row) for row in rows]

    def record_failures(self, failures: Iterable[Failure], *, mended: Iterable[str] = ()) -> None:
        """Note files that failed, and forget earlier failures of the `mended` paths."""
        rows = {failure.path: asdict(failure) for failure in failures}
        with self._database.write(revises=False) as connection:
            connection.execute(
                "DELETE FROM failures WHERE path IN (SELECT unnest(?::VARCHAR[]))", [list(mended)]
            )
            insert_rows(connection, "failures", list(rows.values()), replace=True)


def model_setting(set_name: str) -> str:
    """The name of the setting that changes whenever that set's slide model does."""
    return f"slide_model:{set_name}"


def _load(connection: Connection, folder: Path) -> Snapshot:
    slides = connection.execute("SELECT * FROM slides ORDER BY slide_id").fetchall()
    sets = connection.execute("SELECT * FROM embedding_sets ORDER BY name").fetchall()
    members: dict[str, dict[str, Member]] = {row[0]: {} for row in sets}
    for name, *row in connection.execute("SELECT * FROM members ORDER BY slide_id").fetchall():
        members[name][row[0]] = Member(*row)
    return Snapshot(
        slides={row[0]: _slide_record(row) for row in slides},
        sets={row[0]: _with_weights_found(EmbeddingSet(*row), folder) for row in sets},
        members=members,
        settings=read_settings(connection),
    )


def _with_weights_found(embedding_set: EmbeddingSet, folder: Path) -> EmbeddingSet:
    """Weights that the archive keeps go with it when it is moved or copied."""
    if embedding_set.weights is None:
        return embedding_set
    own = folder / "encoders" / PureWindowsPath(embedding_set.weights).name
    return replace(embedding_set, weights=str(own)) if own.is_file() else embedding_set


def _slide_record(row: Sequence[Any]) -> SlideRecord:
    values = dict(zip(SlideRecord.__dataclass_fields__, row, strict=True))
    values["origin"] = tuple(values["origin"])
    values["warnings"] = tuple(values["warnings"])
    values["columns"] = json.loads(values["columns"])
    return SlideRecord(**values)


def _slide_row(slide: SlideRecord) -> dict[str, Any]:
    return vars(slide) | {"columns": json.dumps(dict(slide.columns))}
