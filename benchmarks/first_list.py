"""How soon a list appears: the first, after ten marks, and a long one."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from benchmarks.support import data_parser
from engine import Archive


def main() -> None:
    """Print the seconds to index the atlas, and the median seconds of each kind of search."""
    args = data_parser(__doc__).parse_args()
    slides, outside = args.data / "slides", sorted((args.data / "glas").glob("*.jpg"))[::4]
    with tempfile.TemporaryDirectory() as folder:
        Archive.open(Path(folder) / "warm").index(outside[0])
        archive = Archive.open(Path(folder) / "archive")
        index = partial(archive.index, slides, labels=slides / "labels.csv", mpp=1)
        _print("Index", [index])
        inside = [_some_tissue(slide.path) for slide in archive.slides()]
        archive.search(inside[0])
        _print("A picture from the archive", (partial(archive.search, one) for one in inside))
        _print("A picture from outside", (partial(archive.search, one) for one in outside))
        size = sum(path.stat().st_size for path in archive.path.rglob("*") if path.is_file())
        print(f"| The archive, MB | {size / 1e6:.1f} |")
        ids = [[hit.id for hit in archive.search(one, k=11).hits] for one in inside]
        marked = (partial(archive.search, x[0], like=x[1::2], unlike=x[2::2]) for x in ids)
        _print("After ten marks", marked)
        _print("1,000 hits", (partial(archive.search, one, k=1000) for one in inside[:3]))


def _some_tissue(path: Path) -> np.ndarray:
    """The darkest of some squares of 512 px."""
    with openslide.OpenSlide(path) as slide:
        corners = np.random.default_rng(0).integers(np.subtract(slide.dimensions, 512), size=(9, 2))
        squares = [slide.read_region((x, y), 0, (512, 512)).convert("RGB") for x, y in corners]
    return min(map(np.asarray, squares), key=lambda square: float(square.mean()))


def _print(name: str, calls: Iterable[Callable[[], object]]) -> None:
    seconds = []
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    print(f"| {name} | {statistics.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main()
