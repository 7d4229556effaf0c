"""Region search as the archive grows: real slides among distractors made from real tissue.

The archives are made in the folder `--keep` if they are not there, which takes some ten minutes
and 8 GB. docs/benchmarks.md explains each figure.
"""

import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.distractors import MPP, Distractors, link_previews, repeat_strangers, write_mosaic
from benchmarks.support import data_parser, first_iou, index_atlas, print_header, print_row, records
from engine.archive import Archive
from engine.arrays import Pixels
from engine.evaluation.region_queries import RegionQuery, is_searchable, region_queries
from engine.index.ranking import scan
from engine.index.segments import CODES, INDEX
from engine.records.regions import SlideRegion
from engine.sets.opened import OpenSet
from engine.slides.images import load_image
from engine.slides.query import prepare_query

_KINDS = ("altered", "small", "high-power", "photo")
_PAPER_SLIDES = 25_000
_K, _RECALL_QUERIES, _ASKED = 10, 100, 5
_CONCEPT, _TAUGHT_ON = "mucin", "mucinous-adenocarcinoma-colon_HE"

Figures = dict[str, str]
Queries = Mapping[str, Sequence[RegionQuery]]


def main() -> None:
    """Print one table, with a column for each size."""
    parser = data_parser(__doc__)
    parser.add_argument("--keep", type=Path, required=True, help="the folder of the archives")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000], help="in slides")
    parser.add_argument("--queries", type=int, default=10, help="of each kind")
    parser.add_argument("--repeat-to", type=int, default=_PAPER_SLIDES, help="0 to leave it out")
    args = parser.parse_args()
    real = Archive.open(args.keep / "real")
    if not records(real):
        index_atlas(real, args.data)
    folders = _grown(real, args.sizes, args.data)
    if args.repeat_to:
        repeated = partial(repeat_strangers, times=args.repeat_to // args.sizes[-1])
        last = folders[f"{args.sizes[-1]:,}"]
        folders[f"{args.repeat_to:,}, by repeats"] = _made(
            last, f"{last.name}-to-{args.repeat_to}", repeated
        )

    queries = {
        kind: [
            *filter(
                is_searchable,
                region_queries(real._store, records(real), kind, args.queries, args.seed),
            )
        ]
        for kind in _KINDS
    }
    outsiders = [load_image(path) for path in sorted(args.data.glob("luad/images/*"))[:_ASKED]]
    columns = {}
    for name, folder in folders.items():
        link_previews(Archive.open(folder), real)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            columns[name] = fresh.submit(_measure, folder, queries, outsiders).result()
        print(name, columns[name], file=sys.stderr)
    print_header("Slides added", *columns)
    for row in next(iter(columns.values())):
        print_row(row, *(figures.get(row, "") for figures in columns.values()))


def _grown(real: Archive, sizes: Sequence[int], data: Path) -> dict[str, Path]:
    """Each size's archive is the one before it with more slides."""
    mosaic = real.path.with_name("mosaic.tif")
    if not mosaic.exists():
        write_mosaic(mosaic, data)

    def add(numbers: range, archive: Archive) -> None:
        distractors = Distractors(real, mosaic)
        entries = [] if numbers.start else distractors.near_copies(archive)
        archive._store.catalog.add([], [*entries, *distractors.strangers(archive, numbers)])
        for one in _both(archive):
            one.update_index()

    folders, before = {}, real.path
    for start, size in zip([0, *sizes], sizes, strict=False):
        before = folders[f"{size:,}"] = _made(before, str(size), partial(add, range(start, size)))
    return folders


def _made(source: Path, name: str, change: Callable[[Archive], None]) -> Path:
    """A changed copy of an archive, beside it. Files that never change are only linked."""

    def copy(old: str, new: str) -> None:
        mutable = Path(old).parent in (source, source / "locks") or old.endswith(".lock")
        (shutil.copy2 if mutable else os.link)(old, new)

    folder, unfinished = source.with_name(name), source.with_name("unfinished")
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        change(Archive.open(shutil.copytree(source, unfinished, copy_function=copy)))
        unfinished.rename(folder)
    return folder


def _measure(folder: Path, queries: Queries, outsiders: Sequence[Pixels]) -> Figures:
    archive, figures, wrong = Archive.open(folder), {}, 0
    archive.search(outsiders[0])
    for kind, asked in queries.items():
        placed, seconds = 0, []
        for query in asked:
            started = time.process_time()
            hits = archive.search(query.image).hits
            seconds.append(time.process_time() - started)
            placed += first_iou(hits, SlideRegion(query.slide_id, query.region)) > 0.8
            wrong += any(hit.same_tissue and hit.slide_id != query.slide_id for hit in hits)
        figures[f"{kind}: placed"] = f"{placed} of {len(asked)}"
        figures[f"{kind}: s"] = f"{np.median(seconds):.2f}"
    figures["Wrongly the same tissue"] = str(wrong)
    figures["From outside the archive: s"] = _median(
        partial(archive.search, one) for one in outsiders
    )
    figures["The same, with its scale: s"] = _median(
        partial(archive.search, one, mpp=1) for one in outsiders
    )
    figures["With ten marks: s"] = _median(_with_marks(archive, queries["altered"][:_ASKED]))
    if _CONCEPT not in [concept.name for concept in archive.concepts.all()]:
        like, unlike = f"{_TAUGHT_ON}@6300,3900,600,600", f"{_TAUGHT_ON}@4600,1500,600,600"
        archive.concepts.teach(_CONCEPT, [like], [unlike])
    figures["`concept find`: s"] = _median([partial(archive.concepts.find, _CONCEPT)] * 3)
    figures |= _room(archive)
    if "-to-" not in folder.name:
        figures[f"Anchors' recall@{_K}"] = f"{_recall(_both(archive)[0], outsiders):.3f}"
    return dict(sorted(figures.items(), key=lambda row: not row[0].endswith("placed")))


def _with_marks(archive: Archive, queries: Sequence[RegionQuery]) -> Iterable[Callable[[], object]]:
    for query in queries:
        places = [hit.place for hit in archive.search(query.image, k=11).hits[1:]]
        yield partial(archive.search, query.image, like=places[::2], unlike=places[1::2])


def _median(tasks: Iterable[Callable[[], object]]) -> str:
    seconds = []
    for task in tasks:
        started = time.process_time()
        task()
        seconds.append(time.process_time() - started)
    return f"{np.median(seconds):.2f}"


def _room(archive: Archive) -> Figures:
    """Linked files count each time, as they would if they were copies."""
    memory, anchors = psutil.Process().memory_info(), _both(archive)[0]
    files = [
        (name, os.stat(os.path.join(parent, name)).st_size)  # noqa: PTH116, PTH118
        for parent, _, names in os.walk(archive.path, followlinks=True)
        for name in names
    ]
    disk = sum(size for _, size in files)
    scanned = sum(size for name, size in files if name.endswith((CODES, INDEX)))
    own = memory.rss - getattr(memory, "shared", 0)
    finest_share = 0.75  # Each level has a quarter of the anchors of the one before.
    area = finest_share * anchors.counts.sum() * (anchors.embedding_set.stride * MPP / 1000) ** 2
    return {
        "Anchors, millions": f"{anchors.counts.sum() / 1e6:.3g}",
        "Keypoints, millions": f"{_both(archive)[1].counts.sum() / 1e6:,.1f}",
        "Disk, GB": f"{disk / 1e9:.3g}",
        "Disk, kB a mm²": f"{disk / area / 1e3:.0f}",
        "Memory for the index, GB": f"{scanned / 1e9:.3g}",
        "Memory for the index, kB a mm²": f"{scanned / area / 1e3:.1f}",
        "Memory of the process, GB": f"{own / 1e9:.2f}",
    }


def _recall(anchors: OpenSet, images: Sequence[Pixels]) -> float:
    """Against an exact search of the stored vectors, for the anchors of pictures from outside."""
    asked = np.vstack([anchors.embed(prepare_query(one, "", None), 2).vectors for one in images])
    asked = np.random.default_rng(0).permutation(asked)[:_RECALL_QUERIES]
    starts = np.cumsum(anchors.counts) - anchors.counts
    blocks = (
        (start + np.arange(shard.count), anchors.files.read_whole(shard.key)[0])
        for start, shard in zip(starts, anchors.shards, strict=True)
    )
    found = anchors.nearest(asked, _K)
    rows = starts[found.shards] + found.rows
    return float((scan(blocks, asked, _K).rows[:, :, None] == rows[:, None]).any(axis=2).mean())


def _both(archive: Archive) -> tuple[OpenSet, OpenSet]:
    sets = archive._open_sets.for_search("dense")
    assert sets.locate is not None
    return sets.similar, sets.locate


if __name__ == "__main__":
    main()
