"""Memory and time as slides grow large or many, and search while indexing. Generated slides."""

import itertools
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks.support import first_iou, print_header, print_row, records, run_slidescout
from engine.archive import Archive
from engine.demo.pyramids import write_pyramid
from engine.demo.subtypes import SUBTYPES
from engine.demo.tissue import draw_tissue
from engine.evaluation.region_queries import region_queries
from engine.records.regions import SlideRegion

_GIANT_SIDE, _TILE = 100_000, 512
_SLIDES, _SIDE = 200, 400
_CLIENTS = 8


def main() -> None:
    """Print the table, then the outcome of the concurrent searches."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        paths = _write_many(folder)
        runs = {
            f"{_SLIDES // 10} slides": paths[: _SLIDES // 10],
            f"{_SLIDES} slides": paths,
            "100,000 × 100,000 px at 0.25 µm/px, one level": [_write_giant(folder / "giant.tif")],
        }
        print_header("Indexed", "Seconds", "Peak GB", "Anchors")
        for number, (name, files) in enumerate(runs.items()):
            archive = Archive.open(folder / f"archive-{number}")
            cost = run_slidescout("index", *files, "--mpp", 0.25, "--archive", archive.path)
            anchors = archive._open_sets.similar().counts.sum()
            print_row(name, f"{cost.seconds:.1f}", f"{cost.peak_gb:.2f}", f"{anchors:,}")
        _search_while_indexing(Archive.open(folder / "archive-0"), paths[: _SLIDES // 3])


def _write_many(folder: Path) -> list[Path]:
    paths: list[Path] = []
    for seed, subtype in zip(range(_SLIDES // 4), itertools.cycle(SUBTYPES)):
        sheet = draw_tissue(subtype, (3 * _SIDE, 3 * _SIDE), seed)
        for top, left in itertools.product((_SIDE // 2, 3 * _SIDE // 2), repeat=2):
            paths.append(folder / f"slide-{len(paths):03}.tif")
            write_pyramid(paths[-1], sheet[top : top + _SIDE, left : left + _SIDE], 2.0)
    return paths


def _write_giant(path: Path) -> Path:
    """A round section 12 mm across, on glass, with no pyramid to lean on."""
    sheet = draw_tissue("adenocarcinoma", (1536, 1536), 0)[512:1024, 512:1024]
    sheet = cv2.resize(sheet, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)[..., ::-1]

    def jpeg(pixels: np.ndarray) -> bytes:
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()

    glass = jpeg(np.full((_TILE, _TILE, 3), 243, np.uint8))
    tissue = [jpeg(tile) for band in np.split(sheet, 8) for tile in np.split(band, 8, axis=1)]
    across = -(-_GIANT_SIDE // _TILE)
    tiles = (
        tissue[y % 8 * 8 + x % 8]
        if np.hypot(x - across / 2, y - across / 2) < across / 4
        else glass
        for y, x in itertools.product(range(across), repeat=2)
    )
    tifffile.imwrite(
        path,
        tiles,
        shape=(_GIANT_SIDE, _GIANT_SIDE, 3),
        dtype=np.uint8,
        tile=(_TILE, _TILE),
        compression="jpeg",
        photometric="rgb",
        metadata=None,
    )
    return path


def _search_while_indexing(archive: Archive, paths: list[Path]) -> None:
    queries = list(region_queries(archive._store, records(archive), "small", 40, seed=0))
    command = [sys.executable, "-m", "engine", "index", *paths, "--archive", archive.path]
    writer = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)

    def client(first: int) -> list[bool]:
        right: list[bool] = []
        while writer.poll() is None:
            query = queries[(first + _CLIENTS * len(right)) % len(queries)]
            hits = archive.search(query.image).hits
            right.append(first_iou(hits, SlideRegion(query.slide_id, query.region)) > 0.9)
        return right

    # An error in any client ends the benchmark with its traceback.
    with ThreadPoolExecutor(_CLIENTS) as pool:
        answers = [right for client in pool.map(client, range(_CLIENTS)) for right in client]
    print(
        f"\n{_CLIENTS} clients while the archive grew to {len(records(archive))} slides: "
        f"{len(answers)} searches, no error, {answers.count(False)} wrong."
    )


if __name__ == "__main__":
    main()
