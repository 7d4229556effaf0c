"""The audit: planted rescans of real tissue, false pairs, wrong labels, and growth of its cost.

Each rescan shows about half of its original, turned by any angle, mirrored every other time,
recoloured, blurred and compressed. The thresholds were chosen on `--part tuning`, which has every
second slide or patient of a cohort; the other part has the rest.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.support import data_parser, print_header, print_row, whole
from engine.archive import Archive
from engine.arrays import Array, Pixels
from engine.audit.outliers import find_outliers
from engine.demo.pyramids import write_pyramid
from engine.geometry import Region
from engine.ingest.indexing import index_files
from engine.progress import ignore_progress
from engine.records.slides import IndexReport
from engine.sets.keypoints import keypoint_set
from engine.slides.alterations import alter
from engine.slides.opening import open_slide
from engine.slides.slide import Slide

_TILE = 224
_JOINT = "~"
"""A planted file is named after its original, then this."""

Plant = Callable[[Path, Path, np.random.Generator], None]


def tissue_points(slide: Slide) -> Array:
    """Level-0 points spread over the stained pixels."""
    small = slide.thumbnail(256)
    y, x = np.nonzero(np.ptp(small, axis=2) > 20)
    return (np.column_stack([x, y]) + 0.5) * slide.width / small.shape[1]


def half_overlapping(
    slide: Slide, edge: Array, size: tuple[float, float], zoom: float, rng: np.random.Generator
) -> Pixels:
    """An altered view of that `size`, whose one side passes through the middle of those points."""
    angle = rng.uniform(0, 2 * np.pi)
    along, middle = np.array([np.cos(angle), np.sin(angle)]), edge.mean(axis=0)
    x, y = middle + along * (np.median((edge - middle) @ along) + size[0] / 2)
    region = Region(x, y, *size, float(np.degrees(angle)), bool(rng.integers(2)))
    return alter(slide.read_region(region, (round(size[0] * zoom), round(size[1] * zoom))), rng)


def plant_slide(source: Path, target: Path, rng: np.random.Generator) -> None:
    """A pyramid at a coarser scale."""
    with open_slide(source) as slide:
        zoom, size = rng.uniform(0.45, 0.7), (0.6 * slide.width, slide.height)
        pixels = half_overlapping(slide, tissue_points(slide), size, zoom, rng)
        write_pyramid(target.with_suffix(".tif"), pixels, (slide.mpp or 1) / zoom)


def plant_image(source: Path, target: Path, rng: np.random.Generator) -> None:
    """An image of the same size, which is white beyond the original."""
    with open_slide(source) as slide:
        size = slide.width, slide.height
        pixels = half_overlapping(slide, np.array([size]) / 2, size, 1, rng)
    Image.fromarray(pixels).save(target.with_suffix(".png"))


def plant_tiles(source: Path, target: Path, rng: np.random.Generator) -> None:
    """Two tiles of one large image, so that each has tissue which the other lacks."""
    with open_slide(source) as slide:
        centre = np.array([slide.width, slide.height]) / 2
        first = slide.read_region(Region(centre[0], centre[1], _TILE, _TILE), (_TILE, _TILE))
        second = half_overlapping(slide, centre[None], (_TILE, _TILE), 1, rng)
    Image.fromarray(first).save(target.with_name(f"{source.stem}.png"))
    Image.fromarray(second).save(target.with_suffix(".png"))


COHORTS: dict[str, tuple[tuple[str, ...], Plant, float | None, int]] = {
    "Whole slides": (("slides/*.tif",), plant_slide, 1, 14),
    "GlaS images": (("glas/*.jpg",), plant_image, 0.62, 28),
    "Tiles cut from images": (("glas/*.jpg", "luad/images/*"), plant_tiles, None, 43),
    "EBHI tiles, 224 px": (("ebhi/*.jpg",), plant_image, None, 100),
    "Kather tiles, 150 px": (("kather/*.jpg",), plant_image, 0.495, 100),
}
"""Each one's files, how to plant a rescan, the scale of files that state none, and how many."""


def add_keypoints(archive: Archive, paths: Sequence[Path], mpp: float | None) -> None:
    """Index with no encoder, which twins do not need. A rescan that is refused counts as missed."""
    files = index_files(archive._store, paths, [keypoint_set(2)], mpp=mpp).files
    whole(IndexReport(tuple(result for result in files if _JOINT not in Path(result.path).name)))


def pairs_in(archive: Archive) -> list[tuple[str, ...]]:
    """The pairs that an audit finds."""
    findings = archive.audit.run().findings
    return [one.slides for one in findings if one.kind == "same_tissue" and len(one.slides) == 2]


def planted(data: Path, folder: Path, part: int, seed: int, names: Sequence[str]) -> None:
    """Recall of the planted rescans, and the other pairs, which may be the data's own."""
    print_header("Cohort", "Files", "Planted", "Found", "Other pairs")
    for number, name in enumerate(COHORTS):
        if not name.lower().startswith(tuple(names)):
            continue
        (patterns, plant, mpp, count), rng = COHORTS[name], np.random.default_rng([seed, part])
        sources = [path for pattern in patterns for path in sorted(data.glob(pattern))][part::2]
        rescans = folder / f"rescans-{number}-{part}-{seed}"
        targets = {
            rescans / f"{source.stem.replace('.', '-')}{_JOINT}{copy}": source
            for copy, source in enumerate((sources * 2)[:count])
        }
        if not rescans.exists():
            rescans.mkdir(parents=True)
            for target, source in targets.items():
                plant(source, target, rng)
        archive = Archive.open(folder / f"archive-{number}-{part}-{seed}")
        add_keypoints(archive, [rescans, *(() if plant is plant_tiles else sources)], mpp)
        pairs = pairs_in(archive)
        found = sum((source.stem, target.name) in pairs for target, source in targets.items())
        others = {tuple(sorted({one.partition(_JOINT)[0] for one in pair})) for pair in pairs}
        listed = [" = ".join(pair) for pair in sorted(others) if len(pair) == 2]
        share = f"{found} ({found / len(targets):.0%})"
        print_row(name, len(archive.slides()), len(targets), share, ", ".join(listed) or "none")


def unplanted(data: Path, folder: Path) -> None:
    """The slides as they are, with neighbouring sections, and one field from five scanners."""
    print_header("Cohort", "Files", "True pairs", "Found", "False pairs")
    archive, scans = Archive.open(folder / "archive-shared"), data / "serial" / "multiscanner_scc"
    add_keypoints(archive, [data / "slides"], 1)
    add_keypoints(archive, [data / "serial"], None)
    pairs, same = pairs_in(archive), {path.stem for path in scans.iterdir()}
    false = [" = ".join(pair) for pair in pairs if not same.issuperset(pair)]
    true = len(same) * (len(same) - 1) // 2
    counts = len(archive.slides()), true, len(pairs) - len(false)
    print_row("Whole slides and serial sections", *counts, ", ".join(false) or "none")


def growth(data: Path, folder: Path) -> None:
    """CPU time of a first audit as the archive doubles, against that of the smallest."""
    print_header("Tiles", "CPU time, relative", "The same for each tile")
    tiles = [*sorted(data.glob("ebhi/*.jpg")), *sorted(data.glob("kather/*.jpg"))]
    growing, first = Archive.open(folder / "archive-growing"), None
    for step in (8, 4, 2, 1):
        add_keypoints(growing, tiles[::step], None)
        archive = Archive.open(shutil.copytree(growing.path, folder / f"archive-grown-{step}"))
        started = time.process_time()
        count = archive.audit.run().slides
        seconds = time.process_time() - started
        first = first or (seconds, count)
        ratio = seconds / first[0]
        print_row(f"{count:,}", f"{ratio:.2f}", f"{ratio * first[1] / count:.2f}")


def wrong_labels(data: Path, folder: Path, part: int, seed: int) -> None:
    """Outliers among TCGA's slides, of which one in 25 is given another label."""
    print_header("Slides", "Found: a label of the same site", "Of another site", "Others reported")
    archive, rng = Archive.open(folder / "archive-tcga"), np.random.default_rng([seed, part])
    tcga = data / "tcga"
    whole(archive.import_features(tcga / "features", encoder="hipt", labels=tcga / "labels.csv"))
    bank = archive.cases._banks.get(None).bank
    patients = set(sorted({slide.patient_key for slide in bank.slides})[part::2])
    rows = [row for row, slide in enumerate(bank.slides) if slide.patient_key in patients]
    slides = [bank.slides[row] for row in rows]
    labels = sorted({(str(slide.label), slide.site) for slide in slides})
    near, far = groups = set[str](), set[str]()
    for number, row in enumerate(rng.choice(len(slides), len(slides) // 25, replace=False)):
        slide, elsewhere = slides[row], number % 2
        others = [n for n, site in labels if n != slide.label and (site != slide.site) == elsewhere]
        if others:
            slides[row] = replace(slide, label=str(rng.choice(others)))
            groups[elsewhere].add(slide.slide_id)
    outliers, _ = find_outliers(slides, bank.descriptions.pooled[rows], "label", ignore_progress)
    found, rest = {one.slide_id for one in outliers}, {s.slide_id for s in slides} - near - far
    print_row(
        f"{len(slides):,}", *(f"{len(found & ids)} of {len(ids):,}" for ids in (*groups, rest))
    )


def main() -> None:
    """Print a table for each experiment."""
    parser = data_parser(__doc__)
    parser.add_argument(
        "experiments", nargs="*", default=["planted", "unplanted", "labels", "growth"]
    )
    parser.add_argument("--part", choices=("tuning", "report"), default="report")
    parser.add_argument("--cohorts", nargs="+", default=[""], help="how their names start")
    parser.add_argument("--keep", type=Path, help="a folder to keep the rescans and archives in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        if "planted" in args.experiments:
            planted(args.data, folder, args.part == "report", args.seed, args.cohorts)
        if "unplanted" in args.experiments:
            unplanted(args.data, folder)
        if "labels" in args.experiments:
            wrong_labels(args.data, folder, args.part == "report", args.seed)
        if "growth" in args.experiments:
            growth(args.data, folder)


if __name__ == "__main__":
    main()
