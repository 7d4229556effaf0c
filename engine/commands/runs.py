"""Commands that list, show and export what experiments and reader studies measured."""

import argparse
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.output import SUCCESS, emit, emit_table, print_notes, warn
from engine.errors import SlideScoutError
from engine.records.runs import Figure, Run, result_rows, run_rows, trial_rows
from engine.records.studies import NO_CASES_LEFT

if TYPE_CHECKING:
    from engine.archive import Archive


_NOT_PRINTED = ("Acc_MV", "NDCG@1", "mSim@3", "mIoU@3", "precision@3")
"""Left to --json and --csv, so that a table fits a terminal."""


def register(commands: Commands) -> None:
    """Add `runs` and `studies`."""
    parser = add_command(commands, "runs", runs)
    parser.add_argument("run_id", nargs="?", metavar="RUN", help="a run's id, to show its results")
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="write that run's result table here"
    )
    parser.add_argument(
        "--queries-csv", type=Path, metavar="FILE", help="write its queries' scores here"
    )
    parser.add_argument("--delete", action="store_true", help="delete that run")

    parser = add_command(commands, "studies", studies)
    parser.add_argument(
        "study_id", nargs="?", metavar="STUDY", help="a study's id, to show its results"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write that study's ratings here")


def runs(args: argparse.Namespace) -> int:
    """List the runs of `evaluate` and `calibrate`, or show, export or delete one."""
    archive = open_archive(args)
    stored = archive.experiments.runs
    if args.run_id is None:
        if args.csv or args.queries_csv or args.delete:
            raise SlideScoutError("Name a run. `slidescout runs` lists them.")
        for run in stored.latest(emptied=True):
            emit(args, vars(run), f"{run.run_id}  {_day(run.finished_at)}  {run.kind}: {run.title}")
        return SUCCESS
    run = stored.get(args.run_id)
    if args.queries_csv:
        archive.exchange.write_table(trial_rows(stored.trials(run)), args.queries_csv)
    report_run(args, archive, run, args.csv)
    if args.delete:
        stored.delete(run)
        warn(f"note: Run {run.run_id} is deleted.")
    return SUCCESS


def studies(args: argparse.Namespace) -> int:
    """List reader studies, or show or export one. They are made and rated in the dashboard."""
    archive = open_archive(args)
    stored = archive.experiments.studies
    known = {study.study_id: study for study in stored.latest()}
    if args.study_id is None and args.csv is None:
        for study in known.values():
            emit(args, vars(study), f"{study.study_id}  {_day(study.created_at)}  {study.title}")
        return SUCCESS
    if args.study_id not in known:
        raise SlideScoutError("Name one of the archive's studies. `slidescout studies` lists them.")
    state = stored.state(known[args.study_id])
    figures = stored.figures(state)
    _print_table(args, figures, result_rows(figures))
    counted = f"{len(state.ratings):,} ratings of {len(state.cases):,} cases."
    print_notes([counted if state.cases else NO_CASES_LEFT])
    if args.csv:
        archive.exchange.write_table(state.rows(), args.csv)
    return SUCCESS


def report_run(
    args: argparse.Namespace,
    archive: "Archive",
    run: Run,
    csv: Path | None,
    extra: dict[str, Any] | None = None,
) -> int:
    """Print a run's result table, with `extra` in each JSON line, and its notes."""
    figures = archive.experiments.runs.figures(run)
    rows = [row | (extra or {}) for row in run_rows(run, figures)]
    _print_table(args, figures, rows)
    generated = ["These slides are generated: the figures say nothing of real tissue."]
    print_notes([*run.notes, *(generated if run.generated else ())])
    warn(f"note: This is run {run.run_id}: {run.title}.")
    if csv:
        archive.exchange.write_table(rows, csv)
    return SUCCESS


def _print_table(
    args: argparse.Namespace, figures: Sequence[Figure], rows: Sequence[dict[str, Any]]
) -> None:
    metrics = dict.fromkeys(f.metric for f in figures if not f.metric.startswith(_NOT_PRINTED))
    names = ("split_by", "subset", "method", "queries")
    cells = [[*map(row.get, names), *(_cell(row, name) for name in metrics)] for row in rows]
    if rows:
        emit_table(args, rows, [*names, *metrics], cells)


def _cell(row: dict[str, Any], metric: str) -> str | None:
    if metric not in row:
        return None
    return f"{row[metric]:,.0f}" if metric == "anchors" else f"{row[metric]:.3f}"


def _day(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M")
