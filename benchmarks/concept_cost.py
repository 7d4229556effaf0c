"""What measuring a concept costs beside indexing the same slides, and its memory by slide size."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.support import (
    data_parser,
    print_header,
    print_row,
    run_slidescout,
    scratch_archive,
    whole,
)
from engine.demo.pyramids import write_pyramid

_SLIDE = "mucinous-adenocarcinoma-colon_HE"
_LIKE, _UNLIKE = f"{_SLIDE}@6300,3900,600,600", f"{_SLIDE}@4600,1500,600,600"
_PIECE = 2048


def main() -> None:
    """Print seconds and their ratio to indexing's, then peak memory on ever larger slides."""
    parser = data_parser(__doc__)
    parser.add_argument("--pieces", nargs="*", type=int, default=(2, 6), help="along a side")
    args = parser.parse_args()
    slides = args.data / "slides"
    with scratch_archive() as archive:
        concepts = archive.concepts
        steps: dict[str, Callable[[], object]] = {
            "Index": lambda: whole(archive.index(slides, labels=slides / "labels.csv")),
            "Teach": partial(concepts.teach, "mucin", [_LIKE], [_UNLIKE]),
            "Estimate, learning included": partial(concepts.estimate, "mucin"),
            "Measure, learning included": partial(concepts.measure, "mucin"),
            "Measure again": partial(concepts.measure, "mucin"),
            "Find": partial(concepts.find, "mucin"),
        }
        print_header("Step", "Seconds", "Of indexing")
        seconds = {}
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            seconds[name] = time.perf_counter() - started
            print_row(name, f"{seconds[name]:.2f}", f"{seconds[name] / seconds['Index']:.3f}")
        with archive.pictures.open(_SLIDE) as slide:
            piece = slide.read(3600, 1400, (_PIECE, _PIECE), 1)
    print_header("Tissue, mm²", "Peak memory of `concept measure`, GB")
    for count in args.pieces:
        with tempfile.TemporaryDirectory() as folder, scratch_archive() as archive:
            write_pyramid(path := Path(folder) / "tiled.tif", np.tile(piece, (count, count, 1)), 1)
            whole(archive.index(path))
            archive.concepts.teach("mucin", ["tiled@1500,1800,300,300"])
            cost = run_slidescout("concept", "measure", "mucin", "--archive", archive.path)
            print_row(f"{(count * _PIECE / 1000) ** 2:.0f}", f"{cost.peak_gb:.2f}")


if __name__ == "__main__":
    main()
