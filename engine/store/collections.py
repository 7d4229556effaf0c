"""Hits that were chosen and kept under a name, with notes."""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import msgspec

from engine.errors import SlideScoutError
from engine.naming import folded
from engine.records.regions import Hit
from engine.records.slides import SlideRecord
from engine.records.withholding import identifying_names, withheld
from engine.store.database import Database
from engine.store.rows import Connection, insert_rows
from engine.store.slide_rows import read_slides, still_here


@dataclass
class Collected:
    """A collection's name, and each hit with its note, in order and by the hit's id."""

    name: str
    entries: dict[str, tuple[Hit, str]]


class CollectionTable:
    """A hit leaves when its slide does."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def sizes(self) -> dict[str, int]:
        """How many hits each collection holds, by name."""
        with self._database.read() as connection:
            return _sizes(connection)

    def get(self, name: str) -> Collected:
        """The collection of that name, in any case, or an error for the user."""
        with self._database.read() as connection:
            return _load(connection, name, create=False)

    @contextmanager
    def changing(
        self, name: str, added_from: Mapping[str, SlideRecord] | None = None
    ) -> Iterator[Collected]:
        """A collection to change in one transaction. Adding hits of some slides may make one."""
        with self._database.write(revises=False) as connection:
            if added_from and still_here(connection, added_from) != added_from.keys():
                raise SlideScoutError("One of these slides was removed meanwhile. Search again.")
            before = (held := _load(connection, name, create=bool(added_from))).name
            yield held
            connection.execute("DELETE FROM collected WHERE collection = ?", [before])
            if taken := _spelling(connection, held.name):
                raise SlideScoutError(
                    f"There is already a collection called {taken!r}. Choose another name."
                )
            rows = [
                {"collection": held.name, "position": position, "note": note, **_stored(hit)}
                for position, (hit, note) in enumerate(held.entries.values())
            ]
            insert_rows(connection, "collected", rows)


def scrub_collections(connection: Connection, slides: Sequence[SlideRecord]) -> None:
    """Take removed slides and their patients out of the names and notes that stay."""
    if not _sizes(connection):
        return
    names = identifying_names(slides, read_slides(connection))
    for column in ("collection", "note"):
        for (text,) in connection.execute(f"SELECT DISTINCT {column} FROM collected").fetchall():
            if (plain := withheld(text, names)) != text:
                if column == "collection" and _spelling(connection, plain):
                    plain = f"{plain} {uuid.uuid4().hex[:4]}"
                update = f"UPDATE collected SET {column} = ? WHERE {column} = ?"
                connection.execute(update, [plain, text])


def _sizes(connection: Connection) -> dict[str, int]:
    rows = connection.execute("SELECT collection, count(*) FROM collected GROUP BY 1").fetchall()
    return dict(sorted(rows, key=lambda row: folded(row[0])))


def _spelling(connection: Connection, name: str) -> str | None:
    return next((held for held in _sizes(connection) if folded(held) == folded(name)), None)


def _load(connection: Connection, name: str, *, create: bool) -> Collected:
    if (spelt := _spelling(connection, name)) is None and not create:
        known = ", ".join(_sizes(connection)) or "none"
        raise SlideScoutError(f"The archive has no collection {name!r}. It has: {known}.")
    rows = connection.execute(
        "SELECT content, note FROM collected WHERE collection = ? ORDER BY position",
        [spelt],
    ).fetchall()
    noted = [(_hit(content), note) for content, note in rows]
    return Collected(spelt or name, {hit.id: (hit, note) for hit, note in noted})


def _stored(hit: Hit) -> dict[str, str]:
    content = msgspec.json.encode(replace(hit, matches=()), enc_hook=lambda number: number.item())
    return {"slide_id": hit.slide_id, "content": content.decode()}


def _hit(content: str) -> Hit:
    fields = msgspec.json.decode(content)
    # JSON has no NaN, which is the score of a region that no search found.
    score = math.nan if fields["score"] is None else fields["score"]
    return msgspec.convert(fields | {"score": score}, Hit)
