"""What the benchmarks share: the real data, scratch archives and Markdown tables."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from engine.archive import Archive
from engine.geometry import iou
from engine.records.regions import Hit, SlideRegion
from engine.records.slides import IndexReport, SlideRecord


def data_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--data` and `--seed`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the real data")
    parser.add_argument("--seed", type=int, default=0)
    return parser


@contextmanager
def scratch_archive(kept: Path | None = None) -> Iterator[Archive]:
    """An archive in the `kept` folder, or in one that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        yield Archive.open(kept or folder)


def records(archive: Archive) -> list[SlideRecord]:
    """The slides as the engine's own functions take them."""
    return list(archive._store.catalog.snapshot().slides.values())


def whole(report: IndexReport) -> None:
    """Stop if any slide failed, since figures on a part of the data would mislead."""
    if errors := [result.error for result in report.files if result.error]:
        raise SystemExit(errors[0])


def index_atlas(archive: Archive, data: Path, method: str = "dense") -> None:
    """Index the Pathology Atlas slides, with 1 µm/px for those that state no scale."""
    slides = data / "slides"
    whole(archive.index(slides, labels=slides / "labels.csv", mpp=1, method=method))


def first_iou(hits: Sequence[Hit], truth: SlideRegion) -> float:
    """IoU of the first hit with the true place."""
    on_slide = bool(hits) and hits[0].slide_id == truth.slide_id
    return iou(hits[0].region, truth.region) if on_slide else 0.0


def print_header(*names: str) -> None:
    """Begin a Markdown table."""
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


@dataclass(frozen=True)
class Cost:
    """The wall clock and the peak resident memory of one process."""

    seconds: float
    peak_gb: float


def run_measured(*command: object) -> Cost:
    """Run a command to its end, watching its memory and that of its children."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(True))))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return Cost(time.perf_counter() - started, peak / 1e9)


def run_slidescout(*arguments: object) -> Cost:
    """Run the command line in a process of its own, as a user would."""
    return run_measured(sys.executable, "-m", "engine", *arguments)
