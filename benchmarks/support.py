"""What the benchmarks share: the real data, scratch archives and Markdown tables."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from engine.archive import Archive
from engine.geometry import iou
from engine.records import IndexReport
from engine.regions.results import Hit, SlideRegion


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
