"""The labelled sets of real tissue as archives, and the halves into which their patients fall."""

import csv
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from benchmarks.support import whole
from engine.archive import Archive
from engine.demo.pyramids import write_pyramid
from engine.ingest.indexing import index_files
from engine.sets.roles import filled_with
from engine.sets.settings import region_set
from engine.slides.images import load_image

KATHER_MPP, KATHER_SIDE = 0.495, 150
_BLOCK_ROWS, _BLOCK_COLUMNS, _BLOCKS_A_ROW = 3, 5, 2


def half_of(patients: Sequence[str], half: str) -> list[str]:
    """In the order of their names' SHA-256, even places are for choosing and odd for reporting."""
    ordered = sorted(set(patients), key=lambda name: hashlib.sha256(name.encode()).hexdigest())
    return ordered[half == "report" :: 2]


def build(archive: Archive, name: str, data: Path, encoder: str | None) -> Path | None:
    """Index whatever of a set the archive lacks, and give any folder of annotations."""
    if name == "pieced":
        folder = archive.path / "pieced"
        _piece_together(data / "kather", folder)
        store, slides = archive._store, sorted(folder.glob("*.tif"))
        snapshot = store.catalog.snapshot()
        sets = filled_with(snapshot, region_set(snapshot, encoder=encoder))
        whole(index_files(store, slides, sets, generated=True))
        return folder
    if name == "luad":
        whole(archive.index(data / name / "images", mpp=1, encoder=encoder))
        return data / name / "annotations"
    whole(archive.index(data / name, labels=data / name / "labels.csv", encoder=encoder))
    return None


def _piece_together(kather: Path, folder: Path) -> None:
    """A slide for each patient, named after them, with a block of tiles for each tissue type."""
    tiles: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    with (kather / "labels.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            tiles[row["patient"]][row["label"]].append(row["slide_id"])
    folder.mkdir(exist_ok=True)
    side, chance = KATHER_SIDE, np.random.default_rng(0)
    for patient, types in sorted(tiles.items()):
        rows = -(-len(types) // _BLOCKS_A_ROW) * _BLOCK_ROWS
        pixels = np.full((rows * side, _BLOCKS_A_ROW * _BLOCK_COLUMNS * side, 3), 245, np.uint8)
        features = []
        for block, label in enumerate(chance.permutation(sorted(types)).tolist()):
            down, across = divmod(block, _BLOCKS_A_ROW)
            for number, tile in enumerate(types[label][: _BLOCK_ROWS * _BLOCK_COLUMNS]):
                x = (across * _BLOCK_COLUMNS + number // _BLOCK_ROWS) * side
                y = (down * _BLOCK_ROWS + number % _BLOCK_ROWS) * side
                pixels[y : y + side, x : x + side] = load_image(kather / f"{tile}.jpg")
                outline = shapely.geometry.mapping(shapely.box(x, y, x + side, y + side))
                properties = {"classification": {"name": label}}
                features.append({"type": "Feature", "geometry": outline, "properties": properties})
        write_pyramid(folder / f"{patient}.tif", pixels, KATHER_MPP)
        (folder / f"{patient}.geojson").write_text(json.dumps(features), encoding="utf-8")
