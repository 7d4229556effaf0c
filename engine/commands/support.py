"""What every command shares: its common flags, its output and its progress bar."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tqdm import tqdm

from engine.errors import SlideScoutError
from engine.locations import default_archive
from engine.progress import OnProgress, Progress
from engine.records import IndexReport

if TYPE_CHECKING:
    from engine.archive import Archive

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[[argparse.Namespace], int]
Answer = tuple[dict[str, Any], str]
"""A query's result, as JSON fields and as text."""

SUCCESS, PARTLY_FAILED, FAILED = 0, 1, 2
_LOG_SECONDS = 5


def add_command(commands: Commands, name: str, handler: Handler) -> argparse.ArgumentParser:
    """Add a command that takes `--archive` and `--json`. The handler's docstring is its help."""
    parser = commands.add_parser(name, help=handler.__doc__, description=handler.__doc__)
    parser.add_argument("--archive", type=Path, metavar="DIR", help="the archive's folder")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.set_defaults(handler=handler)
    return parser


def open_archive(args: argparse.Namespace, *, create: bool = False) -> "Archive":
    """The archive that the command names. Only commands that add slides may `create` one."""
    from engine.archive import Archive  # Here, so that --help is instant.

    if args.archive is None:
        return Archive.open(default_archive())
    return Archive.open(args.archive, create=create)


def emit(args: argparse.Namespace, fields: Mapping[str, Any], text: str) -> None:
    """Print one result: `fields` as a JSON line with `--json`, else `text`."""
    tqdm.write(json.dumps(fields, allow_nan=False) if args.json else text, file=sys.stdout)


def warn(message: str) -> None:
    """Print a note or an error to standard error."""
    tqdm.write(message, file=sys.stderr)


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


def report_files(args: argparse.Namespace, report: IndexReport) -> int:
    """Print what became of each file, and return the exit status."""
    for result in report.files:
        if result.status == "failed":
            warn(f"error: {result.error}")
        if args.json or result.status != "failed":
            emit(args, vars(result), f"{result.status:9}  {result.slide_id}  ({result.anchors:,})")
        for warning in result.warnings:
            warn(f"warning: {result.slide_id}: {warning}")
    for note in report.notes:
        warn(f"note: {note}")
    failed = sum(result.status == "failed" for result in report.files)
    return exit_status(len(report.files) - failed, failed)
