"""Bringing the catalog of an earlier release to today's format.

A step changes the catalog alone, in the caller's transaction, so a kill leaves the old format
whole. It reads no slide and moves no vector, so it also serves an archive on a read-only disk.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable
from importlib import resources
from typing import Any

from engine.naming import folded, is_missing
from engine.records.slides import NAMED_COLUMNS
from engine.store.rows import Connection, insert_rows, read_settings, set_setting
from engine.wording import some_of

FORMAT_VERSION = 2

_log = logging.getLogger(__name__)
_FORMER_LABEL = "former_label"
_WEAK_SHARE = 0.6
"""Format 1's scores are not calibrated: a hit was weak under this share of the best one."""


def migrate(connection: Connection, version: int) -> None:
    """Raise a catalog of that format to the current one."""
    for older in range(version, FORMAT_VERSION):
        for step in MIGRATIONS[older]:
            step(connection)
    set_setting(connection, "format_version", str(FORMAT_VERSION))


def _trace_slides(connection: Connection) -> None:
    """Give each slide its provenance, and each label one spelling."""
    found = connection.table("slides").to_arrow_table().to_pylist()
    for column in NAMED_COLUMNS:
        counts = Counter(row[column] for row in found if not is_missing(row[column], column))
        commonest = {folded(value): value for value, _ in reversed(counts.most_common())}
        changes: Counter[tuple[str, str | None]] = Counter()
        for row in found:
            before, row[column] = row[column], commonest.get(folded(row[column]))
            if before and before != row[column]:
                changes[before, row[column]] += 1
                if column == "label" and row[column] is None:
                    # "Unknown" may have been a class.
                    row["columns"] = json.dumps(
                        {_FORMER_LABEL: before} | json.loads(row["columns"])
                    )
        if changes:
            _tell_changes(column, changes)
    for row in found:
        labelled = [*(name for name in NAMED_COLUMNS if row[name]), *json.loads(row["columns"])]
        # Format 1 cannot tell a correction from a table's value, so `index` may change neither.
        provenance: dict[str, object] = {"settled": dict.fromkeys(labelled, "table")}
        if displaced := re.fullmatch(r"(.*) \(earlier content, \w{8}\)", row["path"]):
            provenance["former_paths"] = [displaced[1]]
        row["provenance"] = json.dumps(provenance)
    connection.execute("""
        DROP TABLE slides;
        CREATE TABLE slides (
            slide_id VARCHAR PRIMARY KEY, path VARCHAR NOT NULL, content_id VARCHAR NOT NULL,
            has_pixels BOOLEAN NOT NULL, width BIGINT NOT NULL, height BIGINT NOT NULL,
            origin BIGINT[] NOT NULL, mpp DOUBLE, mpp_source VARCHAR NOT NULL,
            patient VARCHAR, site VARCHAR, hospital VARCHAR, label VARCHAR,
            columns VARCHAR NOT NULL, generated BOOLEAN NOT NULL, warnings VARCHAR[] NOT NULL,
            file_stamp VARCHAR NOT NULL, provenance VARCHAR NOT NULL, changed BIGINT DEFAULT 0
        );
    """)
    insert_rows(connection, "slides", found)


def _tell_changes(column: str, changes: Counter[tuple[str, str | None]]) -> None:
    told = [
        f"{before!r} is {'cleared' if after is None else repr(after)} ({count:,})"
        for (before, after), count in changes.most_common()
    ]
    _log.warning(
        "The %s of some slides is now read differently: %s. Correct any that was meant, "
        "and train again: a model keeps the classes that it learnt.",
        column,
        some_of(told),
    )


def _finish_removals(connection: Connection) -> None:
    """What format 1 left of removed slides is erased, and its jobs cannot bring them back."""
    connection.execute("""
        CREATE TABLE removals (digest VARCHAR NOT NULL, removed_at DOUBLE NOT NULL);
        UPDATE jobs SET arguments = '';
        DELETE FROM model_slides WHERE slide_id NOT IN (SELECT slide_id FROM slides);
        INSERT INTO settings VALUES ('erasure_due', 'format 1');
    """)


def _share_keypoints(connection: Connection) -> None:
    """Keypoints become a set for each finest scale. They stay in the folders of their anchors."""
    connection.execute("""
        UPDATE settings SET name = 'role:similar' WHERE name = 'default_region_set';
        UPDATE settings SET name = 'role:slide' WHERE name = 'default_slide_set';
        CREATE TEMPORARY TABLE old_members AS FROM members;
        DROP TABLE members;
        CREATE TABLE members (
            set_name VARCHAR NOT NULL, slide_id VARCHAR NOT NULL, key VARCHAR NOT NULL,
            count BIGINT NOT NULL, mpp DOUBLE, changed BIGINT DEFAULT 0,
            PRIMARY KEY (set_name, slide_id)
        );
        INSERT INTO members BY NAME SELECT * EXCLUDE keypoints FROM old_members;
    """)
    dense = connection.execute(
        "SELECT name, mpp FROM embedding_sets WHERE method = 'dense' "
        "ORDER BY name NOT IN (SELECT value FROM settings WHERE name = 'role:similar'), name"
    ).fetchall()
    for name, mpp in dense:
        shared = "keypoints" if mpp == 2 else f"keypoints-{mpp:g}mpp"
        connection.execute(
            "INSERT OR IGNORE INTO embedding_sets "
            "VALUES (?, 'keypoints', 'sift', NULL, ?, 60, NULL, NULL, 0, false)",
            [shared, mpp],
        )
        connection.execute(
            "INSERT OR IGNORE INTO members SELECT ?, slide_id, key, keypoints, mpp, 0 "
            "FROM old_members WHERE set_name = ?",
            [shared, name],
        )
    connection.execute("DROP TABLE old_members")


def _complete_searches(connection: Connection) -> None:
    """A past search says which set it was made in, and which of its hits were shown as weak."""
    default = read_settings(connection).get("role:similar")
    patients = dict(
        connection.execute("SELECT slide_id, coalesce(patient, content_id) FROM slides").fetchall()
    )
    for search_id, text in connection.execute("SELECT search_id, content FROM searches").fetchall():
        if "result" in (search := json.loads(text)):
            search["result"]["embedding_set"] = search["options"].get("embedding_set") or default
            _mark_weak(search["result"]["hits"], search["source"], patients)
            query = "UPDATE searches SET content = ? WHERE search_id = ?"
            connection.execute(query, [json.dumps(search), search_id])


def _mark_weak(
    hits: list[dict[str, Any]], source: dict[str, Any] | None, patients: dict[str, str]
) -> None:
    """Only hits in other patients are judged, and only against each other."""
    origins = [hit for hit in hits if hit["same_tissue"]] + ([source] if source else [])
    own = {patients.get(place["slide_id"]) for place in origins}
    others = [hit for hit in hits if patients.get(hit["slide_id"]) not in own]
    least = _WEAK_SHARE * max((hit["score"] for hit in others), default=0)
    for hit in others:
        hit["weak"] = hit["score"] < least


def _hold_out(connection: Connection) -> None:
    connection.execute("""
        ALTER TABLE model_slides ADD COLUMN held_out_label VARCHAR;
        ALTER TABLE model_slides ADD COLUMN held_out_confidence DOUBLE;
    """)
    # Of who taught CLAM or a fine-tuned encoder, format 1 knows only that `test` patients did not.
    connection.execute("""
        INSERT INTO model_slides (set_name, slide_id, part)
        SELECT learner, slide_id, 'train' FROM slides, (
            SELECT selector AS learner FROM embedding_sets
            UNION SELECT regexp_extract(weights, '[0-9a-f]{32}[.]safetensors$') FROM embedding_sets
        )
        WHERE learner <> '' AND has_pixels AND coalesce(patient, content_id) NOT IN (
            SELECT coalesce(patient, content_id) FROM slides
            WHERE regexp_matches(columns, '"split": *" *(test|holdout|held)', 'i')
        )
    """)


def _unname_runs(connection: Connection) -> None:
    """Take out the slide ids and labels that format 1 keeps in notes and result tables."""
    connection.execute("DELETE FROM run_figures WHERE split_by <> 'overall'")
    for run_id, notes in connection.execute("SELECT run_id, notes FROM runs").fetchall():
        plain = [re.sub(r"(?s)(so not read): .*", r"\1: some slides.", note) for note in notes]
        plain = [re.sub(r"(?s)(patients each), but .*", r"\1.", note) for note in plain]
        connection.execute("UPDATE runs SET notes = ? WHERE run_id = ?", [plain, run_id])


def _add_tables(connection: Connection) -> None:
    for subject in ("concepts", "collections", "audit", "reviews"):
        script = resources.files(__package__).joinpath("schema", f"{subject}.sql")
        connection.execute(script.read_text(encoding="utf-8"))


def _fail_by_scene(connection: Connection) -> None:
    """A file may have several failures, so its path is no longer a key."""
    connection.execute("""
        CREATE TEMPORARY TABLE old_failures AS FROM failures;
        DROP TABLE failures;
        CREATE TABLE failures (path VARCHAR NOT NULL, error VARCHAR NOT NULL);
        INSERT INTO failures FROM old_failures;
        DROP TABLE old_failures;
    """)


MIGRATIONS: dict[int, tuple[Callable[[Connection], None], ...]] = {
    1: (
        _trace_slides,
        _fail_by_scene,
        _share_keypoints,
        _complete_searches,
        _hold_out,
        _unname_runs,
        _finish_removals,
        _add_tables,
    ),
}
"""For each older format, the steps that raise it by one."""
