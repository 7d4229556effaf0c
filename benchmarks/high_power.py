"""True 20x and 40x views of a few dozen cells, cut from the scan and altered, among the atlas."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.support import (
    data_parser,
    first_iou,
    print_header,
    print_row,
    scratch_archive,
    whole,
)
from engine.archive import Archive
from engine.evaluation.region_queries import RegionQuery, _draw_region, _Recipe, is_searchable
from engine.records.regions import SlideRegion
from engine.records.slides import SlideRecord
from engine.slides.alterations import alter
from engine.slides.opening import open_slide
from engine.slides.tissue import detect_tissue

_SIDES_MM = (0.2, 0.1)


def main() -> None:
    """Search before the scan is in the archive, when no view may be placed, and after."""
    parser = data_parser(__doc__)
    parser.add_argument("--archive", type=Path, help="reuse an archive, which is changed")
    parser.add_argument("--queries", type=int, default=60, help="of each size")
    parser.add_argument("--outside", type=int, default=60, help="how many of them are asked before")
    args = parser.parse_args()
    (scan,) = args.data.glob("scans/*.tif")
    views = {side: [*_views(scan, side, args.queries, args.seed)] for side in _SIDES_MM}
    print_header(
        "Side, mm", "Scan indexed", "Placed", "Wrongly the same tissue", "Median s", "Most s"
    )
    with scratch_archive(args.archive) as archive:
        # The atlas has this very section too, at a quarter of the resolution.
        others = [path for path in args.data.glob("slides/*.tif") if path.stem not in scan.stem]
        whole(archive.index(others, labels=args.data / "slides" / "labels.csv", mpp=1))
        archive.remove([one.slide_id for one in archive.slides() if one.slide_id in scan.stem])
        for side, queries in views.items():
            print_row(side, "no", *_figures(archive, queries[: args.outside]))
        whole(archive.index(scan))
        for side, queries in views.items():
            print_row(side, "yes", *_figures(archive, queries))


def _views(scan: Path, side_mm: float, count: int, seed: int) -> Iterator[RegionQuery]:
    """At least half tissue, at any angle, and at 40x and 20x in turn."""
    rng = np.random.default_rng([seed, round(1000 * side_mm)])
    with open_slide(scan) as slide:
        assert slide.mpp
        record = SlideRecord("", "", "", width=slide.width, height=slide.height, mpp=slide.mpp)
        mask = detect_tissue(slide).mask
        for number in range(count):
            mpp = slide.mpp * (1 + number % 2)
            side = round(1000 * side_mm / mpp)
            drawn = _draw_region(record, mask, _Recipe((side, side), (mpp, mpp)), rng, False)
            assert drawn
            image = alter(slide.read_region(drawn[0], drawn[1]), rng)
            yield RegionQuery(image, scan.stem, drawn[0], mpp)


def _figures(archive: Archive, queries: Sequence[RegionQuery]) -> list[object]:
    """No scale is stated. Times are CPU time."""
    placed, wrong, seconds = 0, 0, []
    for query in filter(is_searchable, queries):
        started = time.process_time()
        hits = [hit for hit in archive.search(query.image).hits if hit.same_tissue]
        seconds.append(time.process_time() - started)
        overlaps = [first_iou([hit], SlideRegion(query.slide_id, query.region)) for hit in hits]
        placed += bool(hits) and overlaps[0] > 0.8
        wrong += 0 in overlaps
    return [
        f"{placed} of {len(queries)}",
        wrong,
        f"{np.median(seconds):.2f}",
        f"{max(seconds):.2f}",
    ]


if __name__ == "__main__":
    main()
