"""Deleting slides from the catalog, and keeping work that was under way from writing them back."""

import json
import os
import re
import time
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

from engine.naming import short_digest
from engine.records.slides import SlideRecord, mentions
from engine.store.collections import scrub_collections
from engine.store.mentions import mentioned_slides
from engine.store.rows import AMONG, Connection, insert_rows, set_setting

ERASURE_DUE = "erasure_due"
"""The setting that stands from a removal's commit until no file holds anything of its slides."""


def delete_slides(connection: Connection, slides: Sequence[SlideRecord], root: Path) -> None:
    """Delete every row, of any table, that names one of the slides."""
    conditions = {
        "slide_id": f"slide_id {AMONG}",
        "slide_ids": "list_has_any(slide_ids, ?::VARCHAR[])",
    }
    naming = connection.execute(
        "SELECT table_name, column_name FROM duckdb_columns() "
        "WHERE NOT internal AND column_name IN ('slide_id', 'slide_ids')"
    ).fetchall()
    for table, column in naming:
        ids = [slide.slide_id for slide in slides]
        connection.execute(f"DELETE FROM {table} WHERE {conditions[column]}", [ids])
    paths = [path for slide in slides for path in (slide.path, *slide.provenance.other_paths)]
    absolute = [str(root / path) for path in paths]
    stems = {Path(path).with_suffix("") for path in absolute}
    for path, error in connection.execute("SELECT path, error FROM failures").fetchall():
        if Path(path).with_suffix("") in stems or mentions(f"{path} {error}", slides):
            connection.execute("DELETE FROM failures WHERE path = ?", [path])
    _scrub_jobs(connection, slides, absolute)
    scrub_collections(connection, slides)
    # A search also names the patient whom it left out, and perhaps a file that was indexed later.
    names = [(slide.slide_id, slide.patient) for slide in slides]
    for search_id, content in connection.execute(
        "SELECT search_id, content FROM searches"
    ).fetchall():
        if mentioned_slides(content, names):
            connection.execute("DELETE FROM searches WHERE search_id = ?", [search_id])
    now = time.time()
    rows = [{"digest": _digest(slide.content_id), "removed_at": now} for slide in slides]
    insert_rows(connection, "removals", rows)
    set_setting(connection, ERASURE_DUE, uuid.uuid4().hex)


def removed_since(connection: Connection, moment: float, contents: Collection[str]) -> set[str]:
    """Those of the `contents` that were removed after a time, in seconds since 1970."""
    query = "SELECT digest FROM removals WHERE removed_at >= ?"
    digests = {digest for (digest,) in connection.execute(query, [moment]).fetchall()}
    return {content for content in contents if _digest(content) in digests} if digests else set()


def forget_removals(connection: Connection) -> None:
    """Drop the record of removals, unless a job that may yet run needs it. No writer may run."""
    connection.execute(
        "DELETE FROM removals WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE arguments != '')"
    )


def _scrub_jobs(connection: Connection, slides: Sequence[SlideRecord], paths: list[str]) -> None:
    """Jobs name slides in free text, in their arguments and in their reports."""
    exact = {*paths, *(name for s in slides for name in (s.slide_id, s.patient) if name)}
    jobs = connection.execute(
        "SELECT job_id, state, arguments, message, notes FROM jobs"
    ).fetchall()
    for job_id, state, arguments, message, notes in jobs:
        texts = [json.loads(text) for text in re.findall(r'"(?:[^"\\]|\\.)*"', arguments)]
        if state == "queued" and exact.intersection([*texts, *map(os.path.realpath, texts)]):
            arguments = ""
        elif state != "queued" and any(mentions(text, slides) for text in texts):
            # A running job has read its arguments, but still needs its other uploads.
            uploads = re.findall(r"\b[0-9a-f]{16,32}\b", arguments)
            arguments = json.dumps({"uploads": uploads}) if state == "running" else ""
        if mentions(message, slides):
            message = "Its report named a slide that has been removed."
        connection.execute(
            "UPDATE jobs SET arguments = ?, message = ?, notes = ? WHERE job_id = ?",
            [arguments, message, [note for note in notes if not mentions(note, slides)], job_id],
        )


def _digest(content_id: str) -> str:
    return short_digest(content_id.encode())
