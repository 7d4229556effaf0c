"""Accuracy and speed of region search on real slides, beside URICA and plain SIFT."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.support import (
    data_parser,
    first_iou,
    index_atlas,
    print_header,
    print_row,
    records,
    scratch_archive,
)
from engine.archive import Archive
from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.evaluation.region_methods import RegionMethod, region_method
from engine.evaluation.region_queries import region_queries
from engine.geometry import Region
from engine.progress import ignore_progress
from engine.records.experiments import QUERY_KINDS
from engine.records.regions import EVERY_SLIDE, Hit, SlideRegion
from engine.slides.alterations import alter
from engine.slides.opening import open_slide

_K = 10


def main() -> None:
    """Print the accuracy table, then the table of queries from outside."""
    parser = data_parser(__doc__)
    parser.add_argument("--archive", type=Path, help="reuse an archive of the atlas slides")
    parser.add_argument("--queries", type=int, default=200, help="of each kind")
    parser.add_argument("--sift", type=int, default=200, help="how many of them SIFT answers")
    parser.add_argument("--urica", type=int, default=30, help="how many of them URICA answers")
    parser.add_argument("--outside", type=int, default=1000, help="queries from other slides")
    args = parser.parse_args()
    counts = {"dense": args.queries, "sift": args.sift, "urica": args.urica}
    with scratch_archive(args.archive) as archive:
        index_atlas(archive, args.data)
        if args.urica:
            index_atlas(archive, args.data, "urica")
        methods = {
            name: region_method(archive._open_sets, name, ignore_progress)
            for name, count in counts.items()
            if count
        }
        _accuracy(archive, methods, counts, args.seed)
        if args.outside:
            _outsiders(archive, args.data, args.outside, args.seed)


def _accuracy(
    archive: Archive, methods: Mapping[str, RegionMethod], counts: Mapping[str, int], seed: int
) -> None:
    """Methods take turns on each query, so that their times compare. No scale is stated."""
    print_header("Queries", "Method", "n", "mIoU@1", "IoU over 0.8", "Median s", "Times dense's")
    for kind in QUERY_KINDS:
        ious, seconds = defaultdict(list), defaultdict(list)
        queries = region_queries(archive._store, records(archive), kind, counts["dense"], seed)
        for number, query in enumerate(queries):
            for name, method in methods.items():
                if number < counts[name]:
                    started = time.perf_counter()
                    hits = _answer(method, query.image)
                    seconds[name].append(time.perf_counter() - started)
                    ious[name].append(first_iou(hits, SlideRegion(query.slide_id, query.region)))
        for name, values in ious.items():
            median = np.median(seconds[name])
            ratio = median / np.median(seconds["dense"][: len(values)])
            accuracy = f"{np.mean(values):.3f}", f"{np.mean(np.array(values) > 0.8):.1%}"
            print_row(kind, name, len(values), *accuracy, f"{median:.2f}", f"{ratio:.1f}")


def _answer(method: RegionMethod, image: Pixels) -> Sequence[Hit]:
    try:
        return method(image, None, _K, EVERY_SLIDE)
    except SlideScoutError:  # A refused query is a miss.
        return ()


def _outsiders(archive: Archive, data: Path, count: int, seed: int) -> None:
    print_header("Queries from", "n", "Marked as the same tissue", f"With {_K} hits", "Median s")
    _report_outsiders("glas", archive, _crops(sorted(data.glob("glas/*.jpg")), count // 2, seed))
    # Every other slide is left out, which parts each case's sections: the hardest strangers.
    left_out, each = records(archive)[::2], (count - count // 2) // len(QUERY_KINDS)
    with scratch_archive() as scratch:
        rest = Archive.open(shutil.copytree(archive.path, scratch.path / "copy"))
        rest.remove([slide.slide_id for slide in left_out])
        images = (
            query.image
            for kind in QUERY_KINDS
            for query in region_queries(archive._store, left_out, kind, each, seed)
        )
        _report_outsiders("atlas slides left out", rest, images)


def _report_outsiders(source: str, archive: Archive, images: Iterator[Pixels]) -> None:
    method = region_method(archive._open_sets, "dense", ignore_progress)
    same, full, seconds = 0, 0, []
    for image in images:
        started = time.perf_counter()
        hits = _answer(method, image)
        seconds.append(time.perf_counter() - started)
        same += any(hit.same_tissue for hit in hits)
        full += len(hits) == _K
    print_row(source, len(seconds), same, full, f"{np.median(seconds):.2f}")


def _crops(paths: list[Path], count: int, seed: int) -> Iterator[Pixels]:
    """Each whole image, then altered crops at any angle and zoom."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        with open_slide(paths[number % len(paths)]) as image:
            if number < len(paths):
                yield image.thumbnail(image.width)
                continue
            side = rng.uniform(0.5, 0.7) * image.height
            x, y = rng.uniform(0.4, 0.6, 2) * (image.width, image.height)
            region, pixels = (
                Region(x, y, side, side, rng.uniform(-180, 180)),
                rng.integers(128, 512),
            )
            yield alter(image.read_region(region, (int(pixels), int(pixels))), rng)


if __name__ == "__main__":
    main()
