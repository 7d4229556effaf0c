"""Hits as the rows of a table, and as JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from engine.records.lists import HitList
from engine.records.regions import Hit, SearchResult
from engine.records.slides import NAMED_COLUMNS, SlideInfo, SlideRecord
from engine.store.snapshot import Snapshot

COLUMNS = (
    *("rank", "slide_id", *NAMED_COLUMNS, "generated", "score", "same_tissue", "unchecked"),
    *("x", "y", "width", "height", "angle", "mirrored", "corners", "part", "weak", "mpp", "id"),
    *("by_label", "own_patient", "query"),
)


def slide_columns(slide: SlideInfo | SlideRecord) -> dict[str, Any]:
    """What a table of results says of every slide."""
    labels = {column: slide.value(column) for column in NAMED_COLUMNS}
    return {"slide_id": slide.slide_id, **labels, "generated": slide.generated}


def hit_fields(hit: Hit, slide: SlideRecord) -> dict[str, Any]:
    """A hit in a JSON line. A region that was chosen by hand has no score."""
    return {
        "id": hit.id,
        "slide_id": hit.slide_id,
        "score": None if math.isnan(hit.score) else hit.score,
        "same_tissue": hit.same_tissue,
        "unchecked": hit.unchecked,
        "part": hit.part,
        "own_patient": hit.own_patient,
        "weak": hit.weak,
        "by_label": hit.by_label,
        **asdict(hit.region),
        "corners": hit.region.corners,
        "patient": slide.patient,
        "site": slide.site,
        "label": slide.label,
    }


def result_fields(snapshot: Snapshot, name: str, result: SearchResult) -> dict[str, Any]:
    """A search as a JSON line. A slide may have been removed while it ran."""
    hits = (hit for hit in result.hits if hit.slide_id in snapshot.slides)
    return {
        "query": name,
        "seconds": result.seconds,
        "mpp": result.query_mpp,
        "hits": [hit_fields(hit, snapshot.slide(hit.slide_id)) for hit in hits],
        "notes": result.notes,
    }


def hit_rows(snapshot: Snapshot, lists: Sequence[HitList]) -> list[dict[str, Any]]:
    """A row for each hit: `COLUMNS`, any note, and its slide's other label columns."""
    rows = []
    for found in lists:
        for rank, hit in enumerate(found.hits, 1):
            slide = snapshot.slide(hit.slide_id)
            known = hit_fields(hit, slide) | slide_columns(slide)
            known |= {"rank": rank, "mpp": slide.mpp, "query": found.name}
            row = {column: known[column] for column in COLUMNS}
            if found.kind == "collection":
                row["note"] = found.remark(rank)
            rows.append(row | _lab_columns(slide))
    return rows


def _lab_columns(slide: SlideRecord) -> dict[str, str]:
    """A lab's own `score`, `note` or `id` must not pass for the hit's."""
    taken, columns = {*COLUMNS, "note"}, {}
    for column, value in slide.columns.items():
        name = column
        while name in taken or (name != column and name in slide.columns):
            name = f"slide_{name}"
        columns[name] = value
    return columns
