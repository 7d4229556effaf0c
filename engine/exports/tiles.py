"""Hits as a training set: a folder of pictures for each class, and a table of them."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock
from PIL import Image

from engine.errors import SlideScoutError
from engine.exchange.headers import column_name
from engine.exchange.table_export import write_table
from engine.exports.cutting import check_cut, plan_cut
from engine.exports.rows import slide_columns
from engine.exports.tile_table import LOCK, TABLE, Row, earlier_rows, split_rows, table_notes
from engine.files import PARTIAL_SUFFIX
from engine.geometry import Region
from engine.naming import digest, folded, short_digest
from engine.pictures import Pictures
from engine.progress import OnProgress, Progress
from engine.records.lists import BY_COLLECTION, HitList, TileReport
from engine.records.regions import Hit, SlideRegion
from engine.records.slides import NAMED_COLUMNS, SlideRecord
from engine.store.audits import AuditTables
from engine.store.folder import Store
from engine.store.snapshot import Snapshot

_UNLABELLED = "unlabelled"
_RESERVED_ON_WINDOWS = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")
_LONGEST_FOLDER = 60


@dataclass(frozen=True)
class _Tile:
    slide: SlideRecord
    region: Region
    size: tuple[int, int]
    row: Row


class TileWriter:
    """Adds tiles to one folder. Making it refuses, and changes nothing, if that cannot be done."""

    def __init__(
        self, store: Store, folder: Path, size: int | None, mpp: float | None, column: str | None
    ) -> None:
        check_cut(size, mpp)
        self._snapshot, self._pictures = store.catalog.snapshot(), Pictures(store)
        self._audit = AuditTables(store.database)
        self._folder, self._size, self._mpp = folder, size, mpp
        self._by_list = folded(column) == BY_COLLECTION
        self._column = column and (
            BY_COLLECTION if self._by_list else _known_column(self._snapshot, column)
        )
        scale = f" at {mpp:g} µm/px" if mpp else ""
        self._cut = f"{size} px{scale}" if size else f"whole hit{scale}"
        self._classes: dict[str, tuple[str, str]] = {}
        earlier_rows(folder, self._cut)

    def plan(self, lists: Sequence[HitList]) -> tuple[dict[str, _Tile], list[str]]:
        """The tiles by file, and the cause for each hit that gives none. No pixel is read."""
        tiles: dict[str, _Tile] = {}
        causes = []
        if self._by_list and any(found.kind != "collection" for found in lists):
            _known_column(self._snapshot, BY_COLLECTION)  # A lab may have one of that name.
        for found in lists:
            for rank, hit in enumerate(found.hits, 1):
                if self._is_not_its_concept(found, hit):
                    continue
                try:
                    if cause := self._pictures.why_unreadable(hit.slide_id):
                        raise SlideScoutError(cause)
                    tile = self._tile(found, rank)
                    tiles.setdefault(tile.row["file"], tile)
                except SlideScoutError as error:
                    causes.append(str(error))
        return tiles, causes

    def write(self, lists: Sequence[HitList], on_progress: OnProgress) -> TileReport:
        """Cut the tiles. None appears in the folder until all are cut."""
        tiles, causes = self.plan(lists)
        if not tiles:
            raise SlideScoutError(
                f"No tile was written. {[*causes, *self._weak_notes(lists), 'No hits.'][0]}"
            )
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / LOCK):
                try:
                    return self._add(lists, on_progress)
                finally:
                    self._tidy()
        except OSError as error:
            raise SlideScoutError(
                f"{self._folder}: could not be written ({error.strerror or error}). "
                "Free some space, or choose another place."
            ) from error

    def _add(self, lists: Sequence[HitList], on_progress: OnProgress) -> TileReport:
        earlier = earlier_rows(self._folder, self._cut)
        self._classes = {
            folded(row["class"]): (row["class"], row["file"].partition("/")[0]) for row in earlier
        }
        tiles, causes = self.plan(lists)
        kept = {row["file"]: self._relabelled(row) for row in earlier}
        rows = {row["file"]: row for row in [*kept.values(), *(t.row for t in tiles.values())]}
        table = split_rows(self._snapshot, list(rows.values()), earlier, self._audit.load().twins)
        files = self._cut_aside(list(tiles.values()), on_progress)
        moved = {old: row["file"] for old, row in kept.items() if row["file"] != old}
        for old, new in moved.items():
            self._place(self._folder / old, new)
        # The table before new files: its rows for files that never came are dropped next time.
        write_table(table, self._folder / TABLE)
        for name, file in files.items():
            self._place(file, name)
        notes = [*dict.fromkeys(causes), *self._weak_notes(lists), *table_notes(table, earlier)]
        if moved:
            notes.append(f"Earlier tiles that moved to their slide's new label: {len(moved):,}.")
        return TileReport(len(tiles), len(causes), len(table), tuple(notes))

    def _is_not_its_concept(self, found: HitList, hit: Hit) -> bool:
        return hit.weak and found.kind == "concept" and not self._column

    def _weak_notes(self, lists: Sequence[HitList]) -> list[str]:
        count = sum(self._is_not_its_concept(found, hit) for found in lists for hit in found.hits)
        return [f"Weak hits were left out, as probably not the concept: {count:,}."] * bool(count)

    def _relabelled(self, row: Row) -> Row:
        """An earlier tile's row, as its slide is labelled now."""
        slide = self._snapshot.slides.get(row["slide_id"])
        if slide is None or slide.content_id != row["content_id"]:
            return row
        column = row["class_from"].partition("=")[0]
        # The row's own class is not asked, since the user may have sorted the tile anew.
        if column and folded(stated := _stated(slide, column)) != folded(row["class_from"]):
            name, folder = self._class(slide.value(column))
            file = f"{folder}/{Path(row['file']).name}"
            row = row | {"class": name, "class_from": stated, "file": file}
        return row | slide_columns(slide)

    def _place(self, file: Path, name: str) -> None:
        (self._folder / name).parent.mkdir(exist_ok=True)
        file.replace(self._folder / name)

    def _tidy(self) -> None:
        """Delete waiting files, and classes with no tile, which `ImageFolder` refuses."""
        for path in self._folder.iterdir():
            if path.is_dir():
                with suppress(OSError):
                    path.rmdir()
            elif path.suffix == PARTIAL_SUFFIX and path.stem.isdecimal():
                path.unlink()

    def _tile(self, found: HitList, rank: int) -> _Tile:
        hit = found.hits[rank - 1]
        slide = self._snapshot.slide(hit.slide_id)
        region, size = plan_cut(slide, hit.region, self._size, self._mpp)
        by_name = {"collection": self._by_list, "concept": not self._column}.get(found.kind)
        column = "" if by_name else self._column or "label"
        name, folder = self._class(slide.value(column) if column else found.name)
        # Tiles get passed on without their table, so their names tell nothing.
        place = f"{slide.content_id} {SlideRegion('', region).id}"
        row = {
            "rank": rank,
            "file": f"{folder}/{short_digest(place.encode())}.png",
            "class": name,
            "split": "",
            **slide_columns(slide),
            **asdict(region),
            "tile_width": size[0],
            "tile_height": size[1],
            "tile_mpp": slide.mpp and round(slide.mpp * region.width / size[0], 6),
            "cut": self._cut,
            "id": hit.id,
            "score": None if math.isnan(hit.score) else hit.score,
            "same_tissue": hit.same_tissue,
            "weak": hit.weak,
            "query": found.name,
            "note": found.remark(rank),
            "class_from": column and _stated(slide, column),
            "content_id": slide.content_id,
        }
        return _Tile(slide, region, size, row)

    def _class(self, name: str | None) -> tuple[str, str]:
        """A class's one spelling, and a folder for it that every system takes for its own."""
        name = name or _UNLABELLED
        if folded(name) not in self._classes:
            folder = re.sub(r"[^\w +,()-]", "_", name).lstrip(" +-")[:_LONGEST_FOLDER].rstrip()
            taken = {folded(other) for _, other in self._classes.values()}
            if not folder or folded(folder) in taken or _RESERVED_ON_WINDOWS.fullmatch(folder):
                folder = f"{folder}_{digest(name)[:6]}"
            self._classes[folded(name)] = name, folder
        return self._classes[folded(name)]

    def _cut_aside(self, tiles: Sequence[_Tile], on_progress: OnProgress) -> dict[str, Path]:
        """They wait beside the classes: a folder that a crash left would be taken for a class."""
        by_slide = defaultdict(list)
        for tile in tiles:
            by_slide[tile.slide.slide_id].append(tile)
        files: dict[str, Path] = {}
        for slide_id, own in by_slide.items():
            with self._pictures.open(slide_id) as slide:
                for tile in own:
                    on_progress(Progress(len(files) / len(tiles), "Cutting tiles"))
                    files[tile.row["file"]] = file = self._folder / f"{len(files)}{PARTIAL_SUFFIX}"
                    Image.fromarray(slide.read_region(tile.region, tile.size)).save(file, "PNG")
        return files


def _stated(slide: SlideRecord, column: str) -> str:
    return f"{column}={slide.value(column) or ''}"


def _known_column(snapshot: Snapshot, name: str) -> str:
    slides = snapshot.slides.values()
    held = {c for slide in slides for c in (*NAMED_COLUMNS, *slide.columns) if slide.value(c)}
    if column_name(name) not in held:
        raise SlideScoutError(
            f"No slide has a value for {name!r}. "
            f"The label columns are: {', '.join(sorted(held)) or 'none'}."
        )
    return column_name(name)
