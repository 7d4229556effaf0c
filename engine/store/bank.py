"""The memory bank's tables: each set's serving model, and what it makes of each slide."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from engine.arrays import Array
from engine.records.sets import Member
from engine.records.training import TrainingReport
from engine.store.catalog import model_setting, outdated_setting
from engine.store.database import Database
from engine.store.rows import AMONG, Connection, held_keys, insert_rows, read_settings, set_setting
from engine.store.snapshot import Snapshot, role_setting

_FLOAT = np.dtype("<f4")
_OUT_OF_FOLD = ("held_out_label", "held_out_confidence")


@dataclass(frozen=True)
class BankRows:
    """The vectors of the bags under `keys`, one row each."""

    keys: Sequence[str]
    pooled: Array
    embedding: Array
    logits: Array


@dataclass(frozen=True)
class StoredModel:
    """A model's weights and report. `parts` maps each slide that shaped it to `train` or `val`.

    `out_of_fold` has the label and confidence with which each of those was scored, if it was.
    """

    weights: bytes
    report: str
    parts: Mapping[str, str]
    trained: datetime
    out_of_fold: Mapping[str, tuple[str, float]]


@dataclass(frozen=True)
class StoredBank:
    """A set's model and vectors, as of one moment. Without a model, `version` is empty."""

    version: str
    model: StoredModel | None
    rows: BankRows | None


@dataclass(frozen=True)
class Arrival:
    """When a slide joined the bank, and whether a query brought it."""

    joined: datetime
    by_query: bool


def model_version(snapshot: Snapshot, set_name: str) -> str:
    """Text that changes when the set's model does, and is empty while it has none."""
    return snapshot.settings.get(model_setting(set_name), "")


class BankTables:
    """Every vector of a set comes from the one model that the set holds."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, set_name: str) -> StoredBank:
        """The set's model with all the vectors that it has made."""
        with self._database.read() as connection:
            version = read_settings(connection).get(model_setting(set_name), "")
            model = _read_model(connection, set_name)
            found = connection.execute(
                "SELECT key, pooled, embedding, logits FROM bank_vectors WHERE set_name = ?",
                [set_name],
            ).fetchall()
        if not found:
            return StoredBank(version, model, None)
        keys, *columns = zip(*found, strict=True)
        matrices = [np.frombuffer(b"".join(c), _FLOAT).reshape(len(keys), -1) for c in columns]
        return StoredBank(version, model, BankRows(keys, *matrices))

    def target(self, set_name: str) -> str | None:
        """The label column that the set's model predicts, if it has one."""
        with self._database.read() as connection:
            query = "SELECT report FROM slide_models WHERE set_name = ?"
            found = connection.execute(query, [set_name]).fetchone()
        return TrainingReport.from_json(found[0]).target if found else None

    def upheld(self, column: str) -> set[tuple[str, str, str]]:
        """Each slide whose label in that column was kept, with the label and the prediction."""
        query = 'SELECT slide_id, label, predicted_label FROM upheld_labels WHERE "column" = ?'
        with self._database.read() as connection:
            return set(connection.execute(query, [column]).fetchall())

    def uphold(self, column: str, dispute: tuple[str, str, str], keep: bool) -> None:
        """Add one of those, or delete it."""
        with self._database.write(revises=False) as connection:
            connection.execute(
                'DELETE FROM upheld_labels WHERE "column" = ? '
                "AND slide_id = ? AND label = ? AND predicted_label = ?",
                [column, *dispute],
            )
            if keep:
                connection.execute(
                    "INSERT INTO upheld_labels SELECT slide_id, $1, $3, $4 "
                    "FROM slides WHERE slide_id = $2",
                    [column, *dispute],
                )

    def add(self, set_name: str, version: str, members: Sequence[Member], rows: BankRows) -> None:
        """Store vectors of that `version` of the model, unless another has replaced it since."""
        with self._database.write(revises=False, passing=True) as connection:
            if read_settings(connection).get(model_setting(set_name), "") == version:
                _write_rows(connection, set_name, members, rows)

    def replace_model(
        self, set_name: str, model: StoredModel, members: Sequence[Member], rows: BankRows
    ) -> bool:
        """Swap the model and all its vectors in one transaction, and make the set the default.

        Returns False, and changes nothing, if a slide that shaped the model has been removed.
        """
        row = {"weights": model.weights, "report": model.report, "trained": _naive(model.trained)}
        parts = [
            {"set_name": set_name, "slide_id": slide_id, "part": part}
            | dict(zip(_OUT_OF_FOLD, model.out_of_fold.get(slide_id, (None, None)), strict=True))
            for slide_id, part in model.parts.items()
        ]
        with self._database.write() as connection:
            held = held_keys(connection)
            if any(m.key not in held and m.slide_id in model.parts for m in members):
                return False
            connection.execute("DELETE FROM settings WHERE name = ?", [outdated_setting(set_name)])
            for table in ("model_slides", "bank_vectors"):
                connection.execute(f"DELETE FROM {table} WHERE set_name = ?", [set_name])
            insert_rows(connection, "slide_models", [row | {"set_name": set_name}], replace=True)
            insert_rows(connection, "model_slides", parts)
            _write_rows(connection, set_name, members, rows)
            set_setting(connection, model_setting(set_name), uuid.uuid4().hex)
            set_setting(connection, role_setting("slide"), set_name)
        self._database.keep_copy()
        return True

    def arrivals(self) -> dict[str, Arrival]:
        """How each slide joined, by id."""
        with self._database.read() as connection:
            found = connection.execute("SELECT * FROM bank_slides").fetchall()
        return {name: Arrival(joined.replace(tzinfo=UTC), query) for name, joined, query in found}

    def queried(self) -> frozenset[str]:
        """Ids of the slides that a query brought."""
        with self._database.read() as connection:
            found = connection.execute("SELECT slide_id FROM bank_slides WHERE by_query").fetchall()
        return frozenset(slide_id for (slide_id,) in found)

    def note_query(self, slide_id: str) -> None:
        """Record that a query brought this slide into the archive."""
        with self._database.write() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO bank_slides "
                "SELECT slide_id, ?, true FROM slides WHERE slide_id = ?",
                [_naive(datetime.now(UTC)), slide_id],
            )

    def selector(self, name: str) -> bytes:
        """The weights of a stored patch selector."""
        with self._database.read() as connection:
            query = "SELECT weights FROM patch_selectors WHERE name = ?"
            return connection.execute(query, [name]).fetchall()[0][0]

    def save_selector(self, name: str, weights: bytes) -> None:
        """Store a patch selector, for a set to name."""
        with self._database.write(revises=False) as connection:
            row = {"name": name, "weights": weights}
            insert_rows(connection, "patch_selectors", [row], replace=True)

    def learnt_from(self, learners: Sequence[str]) -> set[str]:
        """Ids of the slides that those selectors or fine-tuned weights files learnt from."""
        query = f"SELECT slide_id FROM model_slides WHERE set_name {AMONG}"
        with self._database.read() as connection:
            return {name for (name,) in connection.execute(query, [learners]).fetchall()}

    def save_learnt_from(self, learner: str, slide_ids: Collection[str]) -> None:
        """Record them. If one was removed meanwhile, the learner is outdated from the start."""
        with self._database.write() as connection:
            connection.execute("DELETE FROM model_slides WHERE set_name = ?", [learner])
            connection.execute("DELETE FROM settings WHERE name = ?", [outdated_setting(learner)])
            ((written,),) = connection.execute(
                "INSERT INTO model_slides (set_name, slide_id, part) SELECT ?, slide_id, 'train' "
                f"FROM slides WHERE slide_id {AMONG}",
                [learner, list(slide_ids)],
            ).fetchall()
            if written < len(slide_ids):
                set_setting(connection, outdated_setting(learner), "true")


def _naive(moment: datetime) -> datetime:
    # DuckDB needs pytz to hand back a time with a zone.
    return moment.astimezone(UTC).replace(tzinfo=None)


def _read_model(connection: Connection, set_name: str) -> StoredModel | None:
    found = connection.execute(
        "SELECT weights, report, trained FROM slide_models WHERE set_name = ?", [set_name]
    ).fetchone()
    if found is None:
        return None
    rows = connection.execute(
        f"SELECT slide_id, part, {', '.join(_OUT_OF_FOLD)} FROM model_slides WHERE set_name = ?",
        [set_name],
    ).fetchall()
    parts = {slide_id: part for slide_id, part, *_ in rows}
    scored = {slide_id: (label, confidence) for slide_id, _, label, confidence in rows if label}
    return StoredModel(found[0], found[1], parts, found[2].replace(tzinfo=UTC), scored)


def _write_rows(
    connection: Connection, set_name: str, members: Sequence[Member], rows: BankRows
) -> None:
    """Write the rows of those members that were not removed or encoded again meanwhile."""
    keys = held_keys(connection)
    vectors = [
        {
            "set_name": set_name,
            "slide_id": member.slide_id,
            "key": member.key,
            "pooled": rows.pooled[row].astype(_FLOAT).tobytes(),
            "embedding": rows.embedding[row].astype(_FLOAT).tobytes(),
            "logits": rows.logits[row].astype(_FLOAT).tobytes(),
        }
        for row, member in enumerate(members)
        if member.key in keys
    ]
    connection.execute(
        f"DELETE FROM bank_vectors WHERE set_name = ? AND slide_id {AMONG}",
        [set_name, [vector["slide_id"] for vector in vectors]],
    )
    insert_rows(connection, "bank_vectors", vectors)
    connection.execute(
        "INSERT OR IGNORE INTO bank_slides SELECT slide_id, ?, false FROM bank_vectors "
        "WHERE set_name = ? AND slide_id NOT IN (SELECT slide_id FROM bank_slides)",
        [_naive(datetime.now(UTC)), set_name],
    )
