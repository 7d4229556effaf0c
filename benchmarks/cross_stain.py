"""Matching across scanners and stains, scored by published landmarks where there are any."""

import itertools
from pathlib import Path

import numpy as np

from benchmarks.support import (
    data_parser,
    index_atlas,
    print_header,
    print_row,
    records,
    scratch_archive,
    whole,
)
from engine.archive import Archive
from engine.evaluation.region_queries import region_queries
from engine.geometry import Region
from engine.records.regions import SlideRegion
from engine.regions.stains import match_region
from engine.slides.opening import open_slide

_SIDES = (224, 448)
_TOLERANCE = 0.03


def main() -> None:
    """Print the three tables."""
    parser = data_parser(__doc__)
    parser.add_argument("--archive", type=Path, help="reuse an archive of the atlas slides")
    parser.add_argument("--queries", type=int, default=25, help="for each pair of sections")
    args = parser.parse_args()
    _landmarks(args.data, args.queries, args.seed)
    with scratch_archive(args.archive) as archive:
        index_atlas(archive, args.data)
        _stain_pairs(archive, args.queries // 2, args.seed)
        _scanners(archive, args.data)


def _landmarks(data: Path, count: int, seed: int) -> None:
    print_header("Pair", "H&E section indexed", "Centres within 3%", "Trusted", "Trusted and wrong")
    for folder, with_source in itertools.product(sorted(data.glob("serial/birl_*")), (False, True)):
        first, second = sorted(folder.glob("*.jpg"), key=lambda path: not path.stem.endswith("HE"))
        starts, ends = (
            np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)[:, 1:]
            for path in (first, second)
        )
        rng = np.random.default_rng(seed)
        right, trusted = [], []
        with scratch_archive() as archive, open_slide(first) as source:
            whole(archive.index([first, second] if with_source else [second]))
            target = archive._store.catalog.snapshot().slide(second.stem)
            for row in rng.permutation(min(len(starts), len(ends)))[:count]:
                side = int(rng.integers(*_SIDES))
                region = Region(starts[row, 0], starts[row, 1], side, side, rng.uniform(-180, 180))
                found = archive.search(
                    source.read_region(region, (side, side)), in_slide=second.stem
                )
                error = np.hypot(*(ends[row] - (found.hits[0].region.x, found.hits[0].region.y)))
                right.append(error <= _TOLERANCE * np.hypot(target.width, target.height))
                trusted.append(any("has its structure" in note for note in found.notes))
        wrong = np.sum(np.array(trusted) & ~np.array(right))
        shares = (f"{sum(flags)} of {len(flags)}" for flags in (right, trusted))
        print_row(folder.name, "yes" if with_source else "no", *shares, wrong)


def _stain_pairs(archive: Archive, count: int, seed: int) -> None:
    """These have no landmarks, so a match is carried back, and should land where it began."""
    print_header("From", "To", "Trusted", "Back within 3%", "Trusted on another patient's slide")
    slides = records(archive)
    for first, second in itertools.combinations(slides, 2):
        if first.patient != second.patient or first.columns["stain"] == second.columns["stain"]:
            continue
        strangers = itertools.cycle(slide for slide in slides if slide.patient != first.patient)
        trusted = returned = false = 0
        for query in region_queries(archive._store, [first], "small", count, seed):
            false += match_region(archive._store, first, query.region, next(strangers)).trusted
            (there,) = archive.regions.other_stains(SlideRegion(first.slide_id, query.region))
            if there.region is not None:
                back = match_region(archive._store, second, there.region, first).likeliest
                error = (
                    np.hypot(back.x - query.region.x, back.y - query.region.y) if back else np.inf
                )
                trusted += 1
                returned += error <= _TOLERANCE * np.hypot(first.width, first.height)
        counts = f"{trusted} of {count}", f"{returned} of {trusted}", f"{false} of {count}"
        print_row(first.slide_id, second.slide_id, *counts)


def _scanners(archive: Archive, data: Path) -> None:
    print_header("Scanner indexed", "Other scanners found first", "Marked as the same tissue")
    images = sorted(data.glob("serial/multiscanner_scc/*.png"))
    for indexed in images:
        whole(archive.index(indexed))
        hits = [archive.search(image).hits[0] for image in images if image != indexed]
        found = [hit for hit in hits if hit.slide_id == indexed.stem]
        print_row(indexed.stem, f"{len(found)} of {len(hits)}", sum(h.same_tissue for h in found))
        archive.remove(indexed.stem)


if __name__ == "__main__":
    main()
