"""What commands print: results, notes and progress, and their exit status."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TextIO, TypeVar

from tqdm import tqdm

from engine.commands.remedies import REMEDIES
from engine.errors import SlideScoutError
from engine.notes import worded
from engine.progress import OnProgress, Progress
from engine.records.slides import IndexReport

Answer = tuple[dict[str, Any], str]
"""A query's result, as JSON fields and as text."""

Call = ParamSpec("Call")
Result = TypeVar("Result")

SUCCESS, PARTLY_FAILED, FAILED = 0, 1, 2
_LOG_SECONDS = 5


def emit(args: argparse.Namespace, fields: Mapping[str, Any], text: str) -> None:
    """Print one result: `fields` as a JSON line with `--json`, else `text`."""
    _write(json.dumps(fields, allow_nan=False) if args.json else text, sys.stdout)


def emit_table(
    args: argparse.Namespace,
    lines: Iterable[Mapping[str, Any]],
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
) -> int:
    """Print a list: its `lines` with `--json`, else its `rows` as a table."""
    for fields in lines if args.json else [{}]:
        emit(args, fields, "" if args.json else table_text(header, rows))
    return SUCCESS


def warn(message: str) -> None:
    """Print a note or an error to standard error."""
    _write(message, sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    tqdm.write(worded(text, REMEDIES), file=stream)


def print_notes(notes: Iterable[str]) -> None:
    """Print advice to standard error."""
    for note in notes:
        warn(f"note: {note}")


def exit_status(done: int, failed: int) -> int:
    """0 if nothing failed, 1 if some inputs failed, 2 if nothing could be done."""
    if not failed:
        return SUCCESS
    return PARTLY_FAILED if done else FAILED


def table_text(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Rows as aligned columns, with a dash for a missing value."""
    cells = [list(header), *(["-" if v is None else str(v) for v in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Show progress and time left on standard error: a bar, or in a log a line now and then."""
    started = logged = time.monotonic()
    with tqdm(
        total=1.0,
        bar_format="{percentage:3.0f}%|{bar:20}| {remaining} left  {desc}",
        disable=not sys.stderr.isatty(),
        leave=False,
        smoothing=0,
        miniters=0,
        delay=0.5,
    ) as bar:

        def show(progress: Progress) -> None:
            nonlocal logged
            done, now = min(progress.fraction, 1.0), time.monotonic()
            if not bar.disable:
                bar.set_description_str(progress.message, refresh=False)
                bar.update(done - bar.n)
            elif done > 0 and now - logged > _LOG_SECONDS:
                logged, left = now, tqdm.format_interval((now - started) * (1 - done) / done)
                warn(f"{done:4.0%}  {left} left  {progress.message}")

        yield show


def with_progress(task: Callable[Call, Result], *args: Call.args, **kwargs: Call.kwargs) -> Result:
    """Make a call that takes `on_progress`, under a progress bar."""
    with progress_bar() as on_progress:
        kwargs["on_progress"] = on_progress
        return task(*args, **kwargs)


def answer_each(
    args: argparse.Namespace,
    queries: Sequence[tuple[str, Callable[[OnProgress], Answer]]],
    **no_answer: float | None,
) -> int:
    """Ask each named query, print its answer or its error, and return the exit status."""
    failed = 0
    for name, ask in queries:
        try:
            with progress_bar() as on_progress:
                fields, text = ask(on_progress)
        except SlideScoutError as error:
            failed += 1
            warn(f"error: {error}")
            if args.json:
                emit(args, {"query": name, **no_answer, "hits": [], "error": str(error)}, "")
        else:
            emit(args, fields, text)
    return exit_status(len(queries) - failed, failed)


def report_files(args: argparse.Namespace, report: IndexReport, done: str = "indexed") -> int:
    """Print what became of each file, with `done` for a success, and return the exit status."""
    for result in report.files:
        if result.status == "failed":
            shown = f" How it was read: {result.picture}" if result.picture else ""
            warn(f"error: {result.error}{shown}")
        if args.json or result.status != "failed":
            status = done if result.status == "indexed" else result.status
            emit(args, vars(result), f"{status:9}  {result.slide_id}  ({result.anchors:,} vectors)")
        for warning in result.warnings:
            warn(f"warning: {result.slide_id}: {warning}")
    print_notes(report.notes)
    failed = sum(result.status == "failed" for result in report.files)
    return exit_status(len(report.files) - failed, failed)


def predicted_text(label: str | None, confidence: float | None) -> str | None:
    """A prediction with its confidence."""
    return f"{label} ({confidence:.0%})" if label else None
