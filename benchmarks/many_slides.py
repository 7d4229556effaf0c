"""Start-up, slide search and the Archive page at 250 and 25,000 slides of generated features."""

import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from streamlit.testing.v1 import AppTest

from benchmarks.support import print_header, print_row, run_slidescout, scratch_archive
from engine.archive import Archive
from engine.dashboard import archives
from engine.dashboard.navigation import page_path
from engine.records.sets import Member
from engine.records.slides import SlideLabels, SlideRecord
from engine.sets.imported import imported_set
from engine.store.catalog import Entry

_SIZES = (250, 25_000)
_WIDTH, _LABELS = 512, 20
_APP = """
import runpy
from engine.locations import app_folder
runpy.run_path(str(app_folder() / "app.py"))["main"]()
"""


def main() -> None:
    """Print the seconds of each task at each size."""
    small, large = (_measure(size) for size in _SIZES)
    print_header("Seconds", *(f"{size:,} slides" for size in _SIZES), "Ratio")
    for task, seconds in small.items():
        print_row(task, f"{seconds:.2f}", f"{large[task]:.2f}", f"{large[task] / seconds:.1f}")


def _measure(size: int) -> dict[str, float]:
    with scratch_archive() as archive:
        _fill(archive, size)
        archives.set_home(archive.path)
        page = AppTest.from_string(_APP, default_timeout=120).run()
        page.switch_page(str(page_path("archive"))).run()
        if page.exception:
            raise SystemExit(page.exception[0].message)
        corrections = itertools.cycle("01")

        def correct_and_show() -> None:
            archive.edit("slide-7", SlideLabels(label=next(corrections)))
            if page.run().exception:
                raise SystemExit(page.exception[0].message)

        gallery, correcting = _median(page.run), _median(correct_and_show)
        page.query_params["slide"] = "slide-7"
        where = ("--archive", archive.path)
        return {
            "`slides`, from start-up": run_slidescout("slides", *where).seconds,
            "`similar`, from start-up": run_slidescout("similar", "slide-7", *where).seconds,
            "Slide search in a running process": _median(partial(archive.similar, "slide-7")),
            "The Archive page, on the server": gallery,
            "Correcting a label, and showing that page again": correcting,
            "The same on the slide's page, with its prediction": _median(correct_and_show),
        }


def _fill(archive: Archive, size: int) -> None:
    rng = np.random.default_rng(0)
    chosen = imported_set("noise")
    centres, entries = rng.normal(size=(_LABELS, _WIDTH)), []
    for number in range(size):
        name, label = f"slide-{number}", number % _LABELS
        bag = rng.normal(centres[label], 2, (4, _WIDTH)).astype(np.float16)
        slide = SlideRecord(
            name, name, name, has_pixels=False, patient=name, label=str(label), generated=True
        )
        entries.append(
            Entry(slide, {chosen.name: Member(name, archive._store.vectors.write({"bag": bag}), 4)})
        )
    archive._store.catalog.add([chosen], entries)
    archive.train()


def _median(task: Callable[[], object]) -> float:
    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds))


if __name__ == "__main__":
    main()
