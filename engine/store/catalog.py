"""Slides, sets and which slides each set holds."""

import hashlib
import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from engine.naming import folded
from engine.records.sets import EmbeddingSet, Member, Role
from engine.records.slides import NAMED_COLUMNS, Failure, SlideRecord
from engine.store import removals
from engine.store.database import Database
from engine.store.rows import AMONG, Connection, insert_rows, set_setting, write_changed
from engine.store.slide_rows import claim_id, slides_among, write_slides
from engine.store.snapshot import Snapshot, read_snapshot, role_setting

FAILURES_FOLDER = "failures"
_QUICK_COPY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Entry:
    """A slide whose vector files are written. It `succeeds` the slide of that content, if any.

    `members` is keyed by set name.
    """

    slide: SlideRecord
    members: Mapping[str, Member]
    succeeds: str | None = None


class Catalog:
    """Reads come from a cached snapshot, so a search does not open the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cached: Snapshot | None = None
        self._loading = threading.Lock()

    def snapshot(self) -> Snapshot:
        """The current catalog: the same object for as long as nothing has changed."""
        with self._loading:
            if self._cached is None or self._cached.revision != self._database.revision():
                with self._database.read() as connection:
                    folder, revision = self._database.path.parent, self._database.revision()
                    self._cached = read_snapshot(connection, folder, revision, self._cached)
            return self._cached

    def add(
        self, sets: Sequence[EmbeddingSet], entries: Sequence[Entry], asked_at: float = math.inf
    ) -> list[str | None]:
        """Commit slides to sets, creating any that is new, and return their final ids.

        Identity is content, and another writer may have committed since the caller chose ids. A
        slide that was removed after the work was asked for stays out, and has no id.
        """
        with self._database.write() as connection:
            known = {row[0] for row in connection.execute("FROM embedding_sets").fetchall()}
            new = [asdict(chosen) for chosen in sets if chosen.name not in known]
            insert_rows(connection, "embedding_sets", new)
            ids = _admit(connection, entries, asked_at)
            members = {
                (set_name, name): asdict(member) | {"slide_id": name, "set_name": set_name}
                for name, entry in zip(ids, entries, strict=True)
                for set_name, member in entry.members.items()
                if name
            }
            write_changed(connection, "members", list(members.values()))
            connection.execute(
                f"DELETE FROM failures WHERE path {AMONG}",
                [[entry.slide.path for entry in entries if not entry.slide.scene]],
            )
        return ids

    def edit(self, edits: Mapping[str, Callable[[SlideRecord], SlideRecord]]) -> None:
        """Apply an edit to each named slide as it stands now, so that no other edit is lost."""
        if not edits:
            return
        with self._database.write() as connection:
            slides = slides_among(connection, "slide_id", edits)
            write_slides(connection, [edits[slide.slide_id](slide) for slide in slides])
        self._database.keep_copy(_QUICK_COPY_BYTES)

    def start_afresh(
        self, slide_id: str, edit: Callable[[SlideRecord], SlideRecord], set_names: Collection[str]
    ) -> None:
        """Edit a slide whose pixels were misread, and take it out of the sets made from them."""
        with self._database.write(deletes=True) as connection:
            for before in slides_among(connection, "slide_id", [slide_id]):
                write_slides(connection, [after := edit(before)])
                if (before.width, before.height) != (after.width, after.height):
                    # The places that were found or marked on it are places no longer.
                    for table in ("searches", "concept_models"):
                        query = f"DELETE FROM {table} WHERE list_contains(slide_ids, ?)"
                        connection.execute(query, [slide_id])
                    for table in ("collected", "concept_examples", "concept_measurements"):
                        connection.execute(f"DELETE FROM {table} WHERE slide_id = ?", [slide_id])
            connection.execute(
                f"DELETE FROM members WHERE slide_id = ? AND set_name {AMONG}",
                [slide_id, [*set_names]],
            )

    def remove(self, slide_ids: Collection[str]) -> list[str]:
        """Delete slides and all that names them, and return their vectors' keys."""
        with self._database.write(deletes=True) as connection:
            keys = connection.execute(
                f"SELECT key FROM members WHERE slide_id {AMONG}",
                [[*slide_ids]],
            ).fetchall()
            _outdate_models(connection, slide_ids)
            slides = slides_among(connection, "slide_id", slide_ids)
            removals.delete_slides(connection, slides, self._database.path.parent)
        return [key for (key,) in keys]

    def removed_since(self, moment: float, contents: Collection[str]) -> set[str]:
        """Those of the `contents` that were removed after that time."""
        with self._database.read() as connection:
            return removals.removed_since(connection, moment, contents)

    def forget_removals(self) -> None:
        """Drop what was kept of removals for the sake of work that has now ended."""
        with self._database.write(revises=False) as connection:
            removals.forget_removals(connection)

    def end_erasure(self, due: str) -> None:
        """Record that the files are clean of that removal."""
        with self._database.write() as connection:
            query = "DELETE FROM settings WHERE name = ? AND value = ?"
            connection.execute(query, [removals.ERASURE_DUE, due])

    def drop_members(self, set_name: str, slide_ids: Collection[str]) -> None:
        """Take slides out of one set. They stay in the archive, with their labels."""
        with self._database.write(deletes=True) as connection:
            connection.execute(
                f"DELETE FROM members WHERE set_name = ? AND slide_id {AMONG}",
                [set_name, list(slide_ids)],
            )

    def remove_set(self, name: str) -> None:
        """Delete a set with its members and model. Runs and ratings made with it stay."""
        with self._database.write(deletes=True) as connection:
            for table in ("members", "slide_models", "model_slides", "bank_vectors"):
                connection.execute(f"DELETE FROM {table} WHERE set_name = ?", [name])
            connection.execute("DELETE FROM embedding_sets WHERE name = ?", [name])
            connection.execute(
                "DELETE FROM settings WHERE name IN (?, ?) OR (name LIKE 'role:%' AND value = ?)",
                [model_setting(name), outdated_setting(name), name],
            )

    def save_set(self, embedding_set: EmbeddingSet) -> None:
        """Store a set's description, such as its new projection."""
        with self._database.write() as connection:
            insert_rows(connection, "embedding_sets", [asdict(embedding_set)], replace=True)

    def choose(self, choices: Mapping[Role, str | None]) -> None:
        """Record the set chosen for each of those roles, or that none is."""
        with self._database.write() as connection:
            for role, name in choices.items():
                set_setting(connection, role_setting(role), name or "")

    def failures(self) -> list[Failure]:
        """Files that could not be added."""
        with self._database.read() as connection:
            rows = connection.execute("SELECT path, error FROM failures ORDER BY ALL").fetchall()
        pictures = (self.failure_picture(error) for _, error in rows)
        return [
            Failure(path, error, str(picture) if picture.exists() else None)
            for (path, error), picture in zip(rows, pictures, strict=True)
        ]

    def failure_picture(self, error: str) -> Path:
        """Where the picture that goes with a failure is kept, if it has one."""
        name = hashlib.sha256(error.encode()).hexdigest()[:32]
        return self._database.path.parent / FAILURES_FOLDER / f"{name}.jpg"

    def record_failures(self, failures: Iterable[Failure], *, mended: Iterable[str] = ()) -> None:
        """Forget earlier failures of the `mended` paths, and note these."""
        rows = {(failure.path, failure.error) for failure in failures}
        with self._database.write(revises=False) as connection:
            connection.execute(f"DELETE FROM failures WHERE path {AMONG}", [list(mended)])
            rows -= set(connection.execute("SELECT path, error FROM failures").fetchall())
            insert_rows(connection, "failures", [{"path": p, "error": e} for p, e in rows])


def model_setting(set_name: str) -> str:
    """The name of the setting that changes whenever that set's slide model does."""
    return f"slide_model:{set_name}"


def outdated_setting(set_name: str) -> str:
    """The name of the setting that stands while that set's model holds a removed slide's trace."""
    return f"model_outdated:{set_name}"


def _outdate_models(connection: Connection, slide_ids: Collection[str]) -> None:
    query = f"SELECT DISTINCT set_name FROM model_slides WHERE slide_id {AMONG}"
    for (name,) in connection.execute(query, [[*slide_ids]]).fetchall():
        set_setting(connection, outdated_setting(name), "true")


def _admit(connection: Connection, entries: Sequence[Entry], asked_at: float) -> list[str | None]:
    """Write the records that are new or have a new file, and give each entry's id."""
    contents = {c for entry in entries for c in (entry.slide.content_id, entry.succeeds) if c}
    known = {slide.content_id: slide for slide in slides_among(connection, "content_id", contents)}
    gone = removals.removed_since(connection, asked_at, contents - set(known))
    taken = {folded(row[0]) for row in connection.execute("SELECT slide_id FROM slides").fetchall()}
    written = []
    for entry in entries:
        slide = entry.slide
        if slide.content_id in known or gone & {slide.content_id, entry.succeeds}:
            continue
        if before := known.pop(entry.succeeds or "", None):
            # Its labels may have been corrected while it was being encoded.
            kept = {name: getattr(before, name) for name in ("slide_id", "columns", *NAMED_COLUMNS)}
            paths, scenes = slide.provenance.former_paths, slide.provenance.scenes
            trace = replace(before.provenance, former_paths=paths, scenes=scenes)
            slide = replace(slide, provenance=trace, **kept)
        else:
            slide = replace(slide, slide_id=claim_id(slide.slide_id, taken))
        known[slide.content_id] = slide
        written.append(slide)
    write_slides(connection, written)
    ids = {content: slide.slide_id for content, slide in known.items()}
    return [ids.get(entry.slide.content_id) for entry in entries]
