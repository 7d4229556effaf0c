"""Region search as the archive grows: real slides among generated distractors.

    python -m benchmarks.index_scale --archive DIR [--sizes 100000 1000000 10000000]

DIR is an archive indexed with the dense method. docs/scaling.md explains each figure.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks.distractors import Padding
from engine.arrays import Array
from engine.evaluation.region_queries import RegionQuery, region_queries
from engine.geometry import iou
from engine.index.ranking import Ranked, scan
from engine.index.segments import ROWS
from engine.index.shards import Loader, Shard, grouped, total_rows
from engine.index.status import describe_faiss
from engine.index.vector_index import VectorIndex
from engine.records.regions import RegionOptions
from engine.regions.search import search_regions
from engine.regions.similar import Question
from engine.sets.opened import OpenSet, OpenSets, RegionSets
from engine.store.folder import Store

K = 10
RECALL_QUERIES = 200
ADDED_SLIDES = 28
EXACT_BLOCK_ROWS = 1 << 15

Figures = dict[str, float]
Sets = Mapping[str, OpenSet]
"""The anchors, and then the keypoints."""


@dataclass(frozen=True)
class Subject:
    """One of a set's two indexes, with vectors of real queries to try it with."""

    name: str
    folder: Path
    index: VectorIndex
    shards: Sequence[Shard]
    load: Loader
    queries: Array


def search_all(sets: Sets, queries: Sequence[RegionQuery]) -> Figures:
    """Whole searches, from pixels to hits."""
    searched = RegionSets(sets["keypoints"], sets["anchors"])
    search_regions(searched, queries[0].image, Question(RegionOptions(K)))
    overlaps, seconds = [], []
    for query in queries:
        result = search_regions(searched, query.image, Question(RegionOptions(K)))
        right = [hit for hit in result.hits[:1] if hit.slide_id == query.slide_id]
        overlaps.append(iou(right[0].region, query.region) if right else 0.0)
        seconds.append(result.seconds)
    return {"mIoU@1": statistics.mean(overlaps), "mean query, s": statistics.mean(seconds)}


def search_and_listen(sets: Sets, queries: Sequence[RegionQuery]) -> tuple[Figures, list[Array]]:
    """Whole searches, and a sample of the vectors that they put to each of the two indexes."""
    anchors, keypoints = (one.files.index for one in sets.values())
    with (
        mock.patch.object(anchors, "search", wraps=anchors.search) as anchor_calls,
        mock.patch.object(keypoints, "search", wraps=keypoints.search) as keypoint_calls,
    ):
        figures = search_all(sets, queries)
    asked = [
        np.vstack([call.args[1] for call in calls.call_args_list])
        for calls in (anchor_calls, keypoint_calls)
    ]
    random = np.random.default_rng(0)
    return figures, [random.permutation(vectors)[:RECALL_QUERIES] for vectors in asked]


def slide_filters(slides: int, real: int) -> dict[str, Array]:
    """Filters from none to one slide. A slide and its imitations make a clustered one."""
    position = np.arange(slides)
    filters = {
        "no filter": position >= 0,
        "distractors only": position >= real,
        f"one cluster in {real}": position % real == 0,
        "1% of slides": position % 100 == 0,
        "one slide": position == 0,
    }
    return {name: allowed for name, allowed in filters.items() if allowed.any()}


def measure_recall(subject: Subject, filters: Mapping[str, Array]) -> Figures:
    """Against exact search of the shards' own float32 vectors."""
    counts = np.array([shard.count for shard in subject.shards])
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    exact = {name: Ranked.empty(len(subject.queries), K) for name in filters}
    start = 0
    for group in grouped(subject.shards, EXACT_BLOCK_ROWS):
        vectors = np.concatenate([subject.load(shard.key)[0] for shard in group])
        for name, allowed in filters.items():
            rows = np.flatnonzero(allowed[owners[start : start + len(vectors)]])
            best = scan([(start + rows, vectors[rows])], subject.queries, K)
            exact[name] = exact[name].merged(best)
        start += len(vectors)

    figures = {}
    for name, quick in [*((name, False) for name in filters), ("no filter", True)]:
        found = subject.index.search(subject.shards, subject.queries, K, filters[name], quick=quick)
        rows = np.where(found.shards < 0, -1, (counts.cumsum() - counts)[found.shards] + found.rows)
        is_found = (exact[name].rows[:, :, None] == rows[:, None, :]).any(axis=2)
        figures[f"recall@{K}, {'quick search' if quick else name}"] = float(is_found.mean())
    return figures


def memory_of_searching(folder: Path, shards: Sequence[Shard], queries: Array) -> tuple[int, int]:
    """In a fresh process: the growth of its own memory, and of that with every mapped page."""

    def unavailable(key: str) -> tuple[Array, Array]:
        raise RuntimeError(f"{key} should be in a segment")

    describe_faiss()
    before = psutil.Process().memory_info()
    index = VectorIndex(folder, unavailable)
    index.search(shards, queries, K)
    after = psutil.Process().memory_info()
    resident = after.rss - before.rss
    # Only Linux tells mapped pages apart; elsewhere they count as the process's own.
    return resident - (getattr(after, "shared", 0) - getattr(before, "shared", 0)), resident


def measure_index(subject: Subject, filters: Mapping[str, Array]) -> Figures:
    """Build one index, and take its figures."""
    rows = total_rows(subject.shards)
    started = time.perf_counter()
    subject.index.update(subject.shards)
    build_seconds = time.perf_counter() - started
    figures = measure_recall(subject, filters)
    started = time.perf_counter()
    subject.index.search(subject.shards, subject.queries, K)
    search_seconds = time.perf_counter() - started
    disk_bytes = subject.index.describe(subject.shards).disk_bytes
    # Every search goes through the other files, so they should fit in memory.
    scanned_bytes = disk_bytes - sum(
        file.stat().st_size for file in subject.folder.glob(f"*{ROWS}")
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        own, resident = fresh.submit(
            memory_of_searching, subject.folder, subject.shards, subject.queries
        ).result()
    figures = {
        "vectors": rows,
        **figures,
        "search, ms a vector": 1e3 * search_seconds / len(subject.queries),
        "memory needed, bytes a vector": (own + scanned_bytes) / rows,
        "resident with cached pages, bytes a vector": resident / rows,
        "disk, bytes a vector": disk_bytes / rows,
        "build, µs a vector": 1e6 * build_seconds / rows,
    }
    return {f"{subject.name}: {name}": value for name, value in figures.items()}


def measure_adding(grown: Sets) -> Figures:
    """Index the sets' last slides one at a time, with the merges that they cause."""
    started = time.perf_counter()
    for later in reversed(range(ADDED_SLIDES)):
        for one in grown.values():
            one.files.index.update(one.shards[: len(one.shards) - later])
    return {"adding a slide, s": (time.perf_counter() - started) / ADDED_SLIDES}


def measure_size(
    padding: Padding,
    size: int,
    keypoint_share: float,
    queries: Sequence[RegionQuery],
    asked: Sequence[Array],
    folder: Path,
) -> Figures:
    """Every figure at one size."""
    distractors = padding.slides_for(size)
    sets = padding.padded(distractors, keypoint_share, folder)
    slides = len(sets["anchors"].slides)
    filters = slide_filters(slides, slides - distractors)
    figures: Figures = {"slides": slides}
    for (name, one), vectors in zip(sets.items(), asked, strict=True):
        load = padding.imitations[name].load
        subject = Subject(name, folder / name, one.files.index, one.shards, load, vectors)
        figures |= measure_index(subject, filters)
    figures |= search_all(sets, queries)
    grown = padding.padded(distractors + ADDED_SLIDES, keypoint_share, folder)
    return figures | measure_adding(grown)


def print_table(columns: Mapping[str, Figures]) -> None:
    """One Markdown table, with a row for each figure."""
    print("| |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    for name in list(columns.values())[-1]:
        values = [figures.get(name) for figures in columns.values()]
        cells = ("" if v is None else f"{v:,.0f}" if v >= 30 else f"{v:.3f}" for v in values)
        print(f"| {name} |", " | ".join(cells), "|")


def main() -> None:
    """Measure the archive as it is, then at each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archive", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**5, 10**6, 10**7])
    parser.add_argument("--queries", type=int, default=60)
    parser.add_argument(
        "--all-keypoints",
        action="store_true",
        help="give distractors as many keypoints as real slides have, not one for each anchor",
    )
    options = parser.parse_args()

    found = OpenSets(Store(options.archive)).for_search("dense")
    real, keypoints = found.similar, found.locate
    assert keypoints is not None
    padding = Padding({"anchors": real, "keypoints": keypoints})
    keypoint_share = total_rows(real.shards) / total_rows(keypoints.shards)
    if options.all_keypoints:
        keypoint_share = 1
    queries = list(region_queries(real.store, real.slides, "altered", options.queries, seed=0))
    print(f"{len(queries)} altered queries. {describe_faiss()}. Distractors are generated.\n")
    columns = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        alone = padding.padded(0, keypoint_share, Path(scratch))
        for one in alone.values():
            one.update_index()
        columns["real slides alone"], asked = search_and_listen(alone, queries)
    first: Figures = {}
    for size in options.sizes:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            figures = measure_size(padding, size, keypoint_share, queries, asked, Path(scratch))
        first = first or figures
        for name in ("mean query", "adding a slide"):
            figures[f"{name}, against the first size"] = figures[f"{name}, s"] / first[f"{name}, s"]
        columns[f"{size:,}"] = figures
    print_table(columns)


if __name__ == "__main__":
    main()
