"""Giving slides their ids, and deleting every row that names an id."""

from collections.abc import Sequence

from engine.records import SlideRecord
from engine.store.database import Connection


def claim_id(wanted: str, taken: set[str]) -> str:
    """Add the `wanted` id to `taken`, with a number if it is there already, and return it."""
    slide_id, number = wanted, 2
    while slide_id in taken:
        slide_id, number = f"{wanted}-{number}", number + 1
    taken.add(slide_id)
    return slide_id


def assign_ids(
    connection: Connection, slides: Sequence[SlideRecord]
) -> tuple[list[str], list[str]]:
    """Each slide's id, and the ids whose records must be written.

    The caller has settled ids already, but another writer may have committed since.
    """
    rivals = connection.execute(
        "SELECT slide_id, content_id, path, has_pixels FROM slides "
        "WHERE content_id IN (SELECT unnest($contents)) OR path IN (SELECT unnest($paths)) "
        "OR slide_id IN (SELECT unnest($ids)) "
        "OR regexp_replace(slide_id, '-[0-9]+$', '') IN (SELECT unnest($ids))",
        {
            "contents": [slide.content_id for slide in slides],
            "paths": [slide.path for slide in slides],
            "ids": [slide.slide_id for slide in slides],
        },
    ).fetchall()
    taken = {slide_id for slide_id, *_ in rivals}
    by_content = {content_id: slide_id for slide_id, content_id, _, _ in rivals}
    by_path = {path: slide_id for slide_id, _, path, _ in rivals}
    without_pixels = {slide_id for slide_id, _, _, has_pixels in rivals if not has_pixels}
    fresh = []
    for slide in slides:
        if slide.content_id in by_content:
            continue
        if slide.path in by_path:
            slide_id = by_path[slide.path]
            delete_mentions(connection, [slide_id])
        elif slide.has_pixels and slide.slide_id in without_pixels:
            slide_id = slide.slide_id
        else:
            slide_id = claim_id(slide.slide_id, taken)
        by_content[slide.content_id] = slide_id
        fresh.append(slide_id)
    return [by_content[slide.content_id] for slide in slides], fresh


def delete_mentions(connection: Connection, slide_ids: list[str]) -> None:
    """Delete the rows, of any table, that name one of those slides."""
    conditions = {
        "slide_id": "slide_id IN (SELECT unnest(?::VARCHAR[]))",
        "slide_ids": "list_has_any(slide_ids, ?::VARCHAR[])",
    }
    mentions = connection.execute(
        "SELECT table_name, column_name FROM duckdb_columns() "
        "WHERE NOT internal AND column_name IN ('slide_id', 'slide_ids')"
    ).fetchall()
    for table, column in mentions:
        connection.execute(f"DELETE FROM {table} WHERE {conditions[column]}", [slide_ids])
