"""`tiles.csv`: where each tile of a folder came from, and its side of the split."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine.errors import SlideScoutError
from engine.exchange.table_export import unguarded
from engine.exports.splitting import deal, most_guarded
from engine.files import PARTIAL_SUFFIX
from engine.learning.splits import stated_splits
from engine.naming import folded
from engine.store.snapshot import Snapshot

TABLE = "tiles.csv"

Row = dict[str, Any]

_NEEDED = {"file", "class", "split", "slide_id", "patient", "cut"}


def earlier_rows(folder: Path, cut: str) -> list[Row]:
    """The tiles that the folder still holds. It is refused if tiles so `cut` cannot join them."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise SlideScoutError(f"{folder} is a file. Name a folder for the tiles.")
    if all(path.suffix == PARTIAL_SUFFIX or path.name == ".DS_Store" for path in folder.iterdir()):
        return []
    try:
        with (folder / TABLE).open(encoding="utf-8-sig", newline="") as file:
            table = csv.DictReader(file, restval="", restkey="")
            rows = [{name: unguarded(cell) for name, cell in row.items() if name} for row in table]
            ours = _NEEDED.issubset(table.fieldnames or ())
    except (FileNotFoundError, UnicodeDecodeError, csv.Error):
        ours = False
    if not ours:
        raise SlideScoutError(
            f"{folder} holds other files, and no {TABLE} as SlideScout wrote it. "
            "Name a new or empty folder for the tiles."
        )
    rows = [row for row in rows if (folder / row["file"]).is_file()]
    if other := {row["cut"] for row in rows} - {cut}:
        raise SlideScoutError(
            f"{folder} holds tiles that were cut otherwise ({min(other)}). "
            "Ask for the same size and scale, or name another folder."
        )
    return rows


def split_rows(snapshot: Snapshot, rows: Sequence[Row], earlier: Sequence[Row]) -> list[Row]:
    """The rows with their splits. A patient keeps that of `earlier` tiles, or of the archive."""

    def patient(row: Row) -> str:
        # Two patients may since have been found to be one.
        if slide := snapshot.slides.get(row["slide_id"]):
            return slide.patient_key
        return f"patient:{folded(row['patient'])}" if row["patient"] else f"slide:{row['slide_id']}"

    stated = stated_splits(list(snapshot.slides.values())).items()
    settled = most_guarded(
        [
            *((patient(row), row["split"]) for row in earlier),
            *((snapshot.slides[slide_id].patient_key, split) for slide_id, split in stated),
        ]
    )
    splits = deal([(patient(row), row["class"]) for row in rows], settled)
    return [row | {"split": splits[patient(row)]} for row in rows]
