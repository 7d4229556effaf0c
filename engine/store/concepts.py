"""Concepts, their examples with each change that can be undone, and what was learnt of them."""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from engine.errors import SlideScoutError
from engine.naming import folded
from engine.records.concepts import EVEN_ODDS, Example
from engine.records.slides import SlideRecord
from engine.store.database import era_of
from engine.store.folder import Store
from engine.store.rows import AMONG, Connection, insert_rows, set_setting
from engine.store.slide_rows import still_here

_STAMP = "concepts"
_EXAMPLE = msgspec.json.Decoder(Example)


@dataclass(frozen=True)
class ConceptRow:
    """A concept with the examples that stand, oldest first, after so many `changes`."""

    concept_id: str
    name: str
    colour: int
    threshold: float
    examples: tuple[Example, ...]
    changes: int


@dataclass(frozen=True)
class Change:
    """Examples that join a concept, with the `pictures` of those that are, and ids that leave."""

    name: str
    added: Sequence[Example] = ()
    dropped: Collection[str] = ()
    pictures: Mapping[str, bytes] | None = None


class ConceptTables:
    """Outlines can be large, so they are read again only once a concept or a slide has changed."""

    def __init__(self, store: Store) -> None:
        self._database, self._catalog = store.database, store.catalog
        self._read = lru_cache(1)(self._read_all)

    def all(self) -> tuple[ConceptRow, ...]:
        """Every concept, by name."""
        snapshot = self._catalog.snapshot()
        return self._read(era_of(snapshot.revision), snapshot.settings.get(_STAMP))

    def named(self, name: str) -> ConceptRow:
        """The concept of that name, in any case, or an error for the user."""
        for row in (rows := self.all()):
            if folded(row.name) == folded(name):
                return row
        known = ", ".join(row.name for row in rows) or "none"
        raise SlideScoutError(f"The archive has no concept {name!r}. It has: {known}.")

    def change(self, changes: Sequence[Change], slides: Mapping[str, SlideRecord]) -> None:
        """Make all the changes or none, creating any concept that is new."""
        with self._changing() as connection:
            here = still_here(connection, slides)
            for change in changes:
                concept_id = _found_or_made(connection, change.name)
                number = _last_change(connection, concept_id) + 1
                connection.execute(
                    "UPDATE concept_examples SET dropped_in = ? WHERE concept_id = ? AND "
                    f"dropped_in IS NULL AND example_id {AMONG}",
                    [number, concept_id, [*change.dropped]],
                )
                _insert(connection, concept_id, change, number, here)

    def draw(
        self, row: ConceptRow, drawn: Sequence[Example], slides: Mapping[str, SlideRecord]
    ) -> None:
        """Put these in place of those drawn before. It is part of the last change, for `undo`."""
        with self._changing() as connection:
            # Read here, since another process may have drawn as well.
            query = (
                "SELECT content FROM concept_examples WHERE concept_id = ? AND dropped_in IS NULL"
            )
            texts = [text for (text,) in connection.execute(query, [row.concept_id]).fetchall()]
            before = {e: text for text in texts if (e := _EXAMPLE.decode(text)).source == "archive"}
            gone = [before[one] for one in before.keys() - drawn]
            last = _last_change(connection, row.concept_id)
            connection.execute(
                "UPDATE concept_examples SET dropped_in = ? WHERE concept_id = ? AND "
                f"dropped_in IS NULL AND content {AMONG}",
                [last, row.concept_id, gone],
            )
            change = Change(row.name, [one for one in drawn if one not in before])
            _insert(connection, row.concept_id, change, last, still_here(connection, slides))

    def undo(self, row: ConceptRow) -> None:
        """Take back the concept's last change."""
        with self._changing() as connection:
            last = _last_change(connection, row.concept_id)
            for query in (
                "DELETE FROM concept_examples WHERE concept_id = ? AND added_in = ?",
                "UPDATE concept_examples SET dropped_in = NULL "
                "WHERE concept_id = ? AND dropped_in = ?",
            ):
                connection.execute(query, [row.concept_id, last])

    def amend(self, row: ConceptRow) -> None:
        """Store the concept's name, colour and threshold."""
        with self._changing() as connection:
            query = "UPDATE concepts SET name = ?, colour = ?, threshold = ? WHERE concept_id = ?"
            connection.execute(query, [row.name, row.colour, row.threshold, row.concept_id])

    def remove(self, row: ConceptRow) -> None:
        """Delete a concept with its examples and measurements."""
        with self._changing() as connection:
            for table in ("concepts", "concept_examples", "concept_models", "concept_measurements"):
                connection.execute(f"DELETE FROM {table} WHERE concept_id = ?", [row.concept_id])

    def picture(self, example_id: str) -> bytes:
        """The file of an example that is a picture."""
        with self._database.read() as connection:
            query = "SELECT picture FROM concept_examples WHERE example_id = ? LIMIT 1"
            found = connection.execute(query, [example_id]).fetchall()
        if not found:
            raise SlideScoutError("That example has been removed. Try again.")
        return bytes(found[0][0])

    def model(self, row: ConceptRow, recipe: str) -> bytes | None:
        """What was learnt by that recipe, if it is kept."""
        with self._database.read() as connection:
            query = "SELECT arrays FROM concept_models WHERE concept_id = ? AND recipe = ?"
            found = connection.execute(query, [row.concept_id, recipe]).fetchall()
        return found[0][0] if found else None

    def keep_model(
        self,
        row: ConceptRow,
        features: str,
        recipe: str,
        arrays: bytes,
        slides: Mapping[str, SlideRecord],
    ) -> None:
        """Keep one model for each kind of features, while the `slides` that taught it stay."""
        with self._database.write(revises=False, passing=True) as connection:
            query = "DELETE FROM concept_models WHERE concept_id = ? AND features = ?"
            connection.execute(query, [row.concept_id, features])
            if still_here(connection, slides) == slides.keys():
                connection.execute(
                    "INSERT INTO concept_models SELECT concept_id, ?, ?, ?::VARCHAR[], ? "
                    "FROM concepts WHERE concept_id = ?",
                    [features, recipe, [*slides], arrays, row.concept_id],
                )

    @contextmanager
    def _changing(self) -> Iterator[Connection]:
        with self._database.write() as connection:
            yield connection
            set_setting(connection, _STAMP, uuid.uuid4().hex)

    def _read_all(self, era: str, stamp: str | None) -> tuple[ConceptRow, ...]:
        with self._database.read() as connection:
            rows = connection.execute("""
                SELECT concept_id, name, colour, threshold,
                    list(content ORDER BY added_in, example_id) FILTER (
                        dropped_in IS NULL AND content IS NOT NULL
                    ),
                    coalesce(max(greatest(added_in, dropped_in)), 0)
                FROM concepts LEFT JOIN concept_examples USING (concept_id)
                GROUP BY concept_id, name, colour, threshold ORDER BY lower(name)
            """).fetchall()
        return tuple(
            ConceptRow(key, name, colour, threshold, tuple(map(_EXAMPLE.decode, texts or ())), last)
            for key, name, colour, threshold, texts, last in rows
        )


def _last_change(connection: Connection, concept_id: str) -> int:
    query = (
        "SELECT coalesce(max(greatest(added_in, dropped_in)), 0) FROM concept_examples "
        "WHERE concept_id = ?"
    )
    return int(connection.execute(query, [concept_id]).fetchall()[0][0])


def _found_or_made(connection: Connection, name: str) -> str:
    known = connection.execute("SELECT concept_id, name, colour FROM concepts").fetchall()
    for concept_id, other, _ in known:
        if folded(other) == folded(name):
            return str(concept_id)
    concept_id = uuid.uuid4().hex[:12]
    colour = min(set(range(len(known) + 1)) - {colour for _, _, colour in known})
    query = "INSERT INTO concepts VALUES (?, ?, ?, ?)"
    connection.execute(query, [concept_id, name, colour, EVEN_ODDS])
    return concept_id


def _insert(
    connection: Connection, concept_id: str, change: Change, number: int, here: Collection[str]
) -> None:
    rows = [
        {
            "concept_id": concept_id,
            "example_id": example.example_id,
            "slide_id": example.place and example.place.slide_id,
            "content": msgspec.json.encode(example).decode(),
            "picture": (change.pictures or {}).get(example.example_id),
            "added_in": number,
        }
        for example in change.added
        if example.place is None or example.place.slide_id in here
    ]
    insert_rows(connection, "concept_examples", rows)
