"""`tiles.csv`: where each tile of a folder came from, and its side of the split."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from engine.errors import SlideScoutError
from engine.exchange.table_export import unguarded
from engine.exports.splitting import deal, most_guarded
from engine.files import PARTIAL_SUFFIX
from engine.learning.splits import stated_splits
from engine.naming import folded
from engine.records.audits import Twins
from engine.store.snapshot import Snapshot
from engine.wording import some_of

TABLE = "tiles.csv"
LOCK = ".tiles.lock"

Row = dict[str, Any]

_NEEDED = {"file", "class", "split", "slide_id", "patient", "cut", "class_from", "content_id"}


def earlier_rows(folder: Path, cut: str) -> list[Row]:
    """The tiles that the folder still holds. It is refused if tiles so `cut` cannot join them."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise SlideScoutError(f"{folder} is a file. Name a folder for the tiles.")
    if all(
        one.suffix == PARTIAL_SUFFIX or one.name in (LOCK, ".DS_Store") for one in folder.iterdir()
    ):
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
    held = {path.relative_to(folder).as_posix() for path in folder.glob("*/*.png")}
    rows = [row for row in rows if row["file"] in held]
    if other := {row["cut"] for row in rows} - {cut}:
        raise SlideScoutError(
            f"{folder} holds tiles that were cut otherwise ({min(other)}). "
            "Ask for the same size and scale, or name another folder."
        )
    return rows


def split_rows(
    snapshot: Snapshot, rows: Sequence[Row], earlier: Sequence[Row], twins: Iterable[Twins]
) -> list[Row]:
    """The rows with their splits. A patient keeps that of `earlier` tiles, or of the archive.

    Patients whose slides are `twins` count as one.
    """
    owners = {slide_id: slide.patient_key for slide_id, slide in snapshot.slides.items()}
    groups = DisjointSet(owners.values())
    for pair in twins:
        if all(slide_id in owners for slide_id in pair.slides):
            groups.merge(*map(owners.get, pair.slides))

    def patient(row: Row) -> str:
        # Two patients may since have been found to be one.
        named = (
            f"patient:{folded(row['patient'])}" if row["patient"] else f"slide:{row['slide_id']}"
        )
        groups.add(key := owners.get(row["slide_id"], named))
        return str(groups[key])

    stated = stated_splits(list(snapshot.slides.values())).items()
    settled = most_guarded(
        [
            *((patient(row), row["split"]) for row in earlier),
            *((groups[owners[slide_id]], split) for slide_id, split in stated),
        ]
    )
    splits = deal([(patient(row), row["class"]) for row in rows], settled)
    return [row | {"split": splits[patient(row)]} for row in rows]


def table_notes(table: Sequence[Row], earlier: Sequence[Row]) -> list[str]:
    """What someone who is about to train on the folder should know."""
    splits, classes = defaultdict(set), Counter(map(_picture, table))
    for row in table:
        splits[row["class"]].add(row["split"])
    before = {_picture(row): row["split"] for row in earlier}
    counts = {
        f"Tiles of weak hits, which may not show their class; filter {TABLE} on weak": sum(
            folded(str(row.get("weak"))) == "true" for row in table
        ),
        "Tiles that are in more than one class": sum(count > 1 for count in classes.values()),
        "Earlier tiles that changed their split, to stay with their patient or tissue": sum(
            before.get(_picture(row), row["split"]) != row["split"] for row in table
        ),
    }
    notes = [f"{words}: {count:,}." for words, count in counts.items() if count]
    if any(not row["patient"] for row in table):
        notes.append("Some slides have no patient, so the split takes each for a patient.")
    if few := [name for name, held in splits.items() if not held >= {"train", "val", "test"}]:
        notes.append(f"Too few patients to fill train, val and test: {some_of(few)}.")
    return notes


def _picture(row: Row) -> str:
    """The same pixels have the same file name in every class."""
    return Path(row["file"]).name
