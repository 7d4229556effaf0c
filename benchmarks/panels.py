"""Figures pieced together from real slides: is each panel found, and only what agrees outlined?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from shapely import Polygon, box

from benchmarks.support import (
    data_parser,
    index_atlas,
    print_header,
    print_row,
    records,
    scratch_archive,
)
from engine.archive import Archive
from engine.arrays import Pixels
from engine.evaluation.region_queries import RegionQuery, region_queries
from engine.geometry import Region, iou, nearest_region, placement, translation
from engine.records.regions import Box, Hit
from engine.records.slides import SlideRecord
from engine.slides.alterations import compress
from engine.slides.images import load_image
from engine.slides.query import box_slices, resized

KINDS = ("two", "grid", "unequal", "one slide", "one outsider", "inset", "covered")
_GUTTERS = (255, 0, None)


@dataclass(frozen=True)
class Shown:
    """A `box` of a figure, and the picture whose top left it shows; None if from outside."""

    box: Box
    source: RegionQuery | None

    def region(self, part: Box) -> Region:
        """Where a part of the figure would lie on this panel's slide."""
        assert self.source
        matrix = placement(self.source.region, self.source.image.shape[1::-1])
        shift = translation(part[0] - self.box[0], part[1] - self.box[1])
        return nearest_region(matrix @ shift, part[2:])


def main() -> None:
    """Print one row for each kind of figure."""
    parser = data_parser(__doc__)
    parser.add_argument("--archive", type=Path, help="reuse an archive of the atlas slides")
    parser.add_argument("--figures", type=int, default=12, help="of each kind")
    parser.add_argument("--tuning", action="store_true", help="the slides that set the thresholds")
    args = parser.parse_args()
    with scratch_archive(args.archive) as archive:
        index_atlas(archive, args.data)
        slides = records(archive)
        slides = slides[:6] if args.tuning else slides[6:]
        columns = ("Figures", "All found", "Panels", "Found", "Same-tissue hits", "Too wide")
        print_header("Kind", *columns)
        for kind in KINDS:
            counts: Counter[str] = Counter()
            for image, shown in figures(archive, slides, args.data, kind, args.figures, args.seed):
                counts.update(judge(archive.search(image).hits, image, shown))
            print_row(kind, *(counts[column] for column in columns))


def judge(hits: Sequence[Hit], image: Pixels, shown: Sequence[Shown]) -> dict[str, int]:
    """Count what is right and wrong in one answer.

    A hit is too wide unless 95% of it is one panel, in its true place. A panel is found if such a
    hit covers 80% of it, or 50% if something lies over it.
    """
    same, found, wide = [hit for hit in hits if hit.same_tissue], set(), 0
    for hit in same:
        part = hit.part or (0, 0, image.shape[1], image.shape[0])
        right = False
        for number, panel in enumerate(shown):
            if panel.source is None or panel.source.slide_id != hit.slide_id:
                continue
            visible = _shape(panel.box)
            for later in shown[number + 1 :]:
                visible -= _shape(later.box)
            inside = (visible & _shape(part)).area
            if inside >= 0.95 * _shape(part).area and iou(hit.region, panel.region(part)) > 0.9:
                right = True
                if inside >= (0.8 if visible.equals(_shape(panel.box)) else 0.5) * visible.area:
                    found.add(number)
        wide += not right
    panels = sum(panel.source is not None for panel in shown)
    counts = {"Figures": 1, "All found": len(found) == panels, "Panels": panels}
    return counts | {"Found": len(found), "Same-tissue hits": len(same), "Too wide": wide}


def figures(
    archive: Archive, slides: Sequence[SlideRecord], data: Path, kind: str, count: int, seed: int
) -> Iterator[tuple[Pixels, list[Shown]]]:
    """Lettered JPEG figures of recoloured panels at any turn and zoom, with each gutter in turn."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    outsiders = sorted(data.glob("glas/*.jpg"))
    for number in range(count):
        gutter = _GUTTERS[number % len(_GUTTERS)]
        gap = 0 if gutter is None else int(rng.integers(3, 20))
        boxes = _layout(kind, gap, rng)
        chosen = [slides[int(rng.integers(len(slides)))]] if kind == "one slide" else slides
        sources = region_queries(
            archive._store, chosen, "altered", len(boxes), int(rng.integers(2**30))
        )
        outsider = {"covered": 1, "one outsider": rng.integers(len(boxes))}.get(kind)
        width, height = np.max([np.add(b[:2], b[2:]) for b in boxes], axis=0)
        image, shown = np.full((height, width, 3), gutter or 0, np.uint8), []
        for position, (place, source) in enumerate(zip(boxes, sources, strict=True)):
            pixels = source.image
            if position == outsider:
                pixels = load_image(outsiders[int(rng.integers(len(outsiders)))])
            zoom = max(np.divide(place[2:], pixels.shape[1::-1]))
            size = np.ceil(np.multiply(pixels.shape[1::-1], zoom)).astype(int).tolist()
            pixels = resized(pixels, (size[0], size[1]))
            left, top, across, down = place
            if position and kind in ("inset", "covered"):
                frame = (
                    left - gap // 3,
                    top - gap // 3,
                    across + gap // 3 * 2,
                    down + gap // 3 * 2,
                )
                cv2.rectangle(image, frame, (gutter or 0,) * 3, cv2.FILLED)
            image[box_slices(place)] = pixels[:down, :across]
            if number % 2:
                cv2.rectangle(image, (left, top, 40, 44), (255, 255, 255), cv2.FILLED)
            cv2.putText(image, "ABCDEF"[position], (left + 8, top + 34), 2, 1.2, (0, 0, 0), 2)
            scaled = RegionQuery(pixels, source.slide_id, source.region, source.mpp / zoom)
            shown.append(Shown(place, None if position == outsider else scaled))
        yield compress(image, 85), shown


def _layout(kind: str, gap: int, rng: np.random.Generator) -> list[Box]:
    width, height = rng.integers(320, 560, 2).tolist()
    if kind in ("inset", "covered"):
        width, height = width + 350, height + 300
        across, down = (rng.uniform(0.28, 0.45, 2) * (width, height)).astype(int).tolist()
        margin = int(rng.choice([0, 15, 60]))
        left, top = rng.choice([margin, width - across - margin]), height - down - margin
        boxes = [(0, 0, width, height), (int(left), top, across, down)]
    elif kind == "unequal":
        small, rows = int(rng.integers(240, 360)), int(rng.integers(1, 4))
        boxes = [(0, 0, width + 200, rows * (small + gap) - gap)]
        boxes += [(width + 200 + gap, row * (small + gap), small, small) for row in range(rows)]
    else:
        shapes = {"two": [(2, 1)], "grid": [(3, 1), (2, 2), (3, 2)]}.get(kind, [(2, 1), (2, 2)])
        columns, rows = shapes[rng.integers(len(shapes))]
        boxes = [
            (column * (width + gap), row * (height + gap), width, height)
            for row in range(rows)
            for column in range(columns)
        ]
    return [(y, x, h, w) for x, y, w, h in boxes] if rng.integers(2) else boxes


def _shape(part: Box) -> Polygon:
    return box(part[0], part[1], part[0] + part[2], part[1] + part[3])


if __name__ == "__main__":
    main()
