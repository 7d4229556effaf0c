"""Similar tissue in other patients: `evaluate tissue` on real tiles and on annotated regions.

Queries come from one half of the patients, and hits from every other patient. Choose methods and
constants on `--half choose` alone.
"""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.labelled_sets import KATHER_MPP, KATHER_SIDE, build, half_of
from benchmarks.support import data_parser, print_header, print_row, scratch_archive
from engine.archive import Archive
from engine.records.experiments import TISSUE_METHODS, TissueSettings
from engine.records.runs import OVERALL, WEAK_RIGHT, Figure, Run, Trial, figures_of

_TILES = ("glas", "ebhi", "kather")
_ANNOTATED = ("luad", "pieced")
_METRICS = ("precision@5", "precision@10", "mAP@10")
_SIDES = {"luad": 128, "pieced": 2 * KATHER_SIDE * KATHER_MPP}


def main() -> None:
    """Print, for each data set, every method's figures, and what an absent class is told."""
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=(*_TILES, *_ANNOTATED))
    parser.add_argument("--half", choices=("choose", "report"), default="choose")
    parser.add_argument("--archives", type=Path, help="keep archives here, each named as its set")
    parser.add_argument("--encoder", help="by default, the archive's own or the usual one")
    parser.add_argument("--methods", nargs="+", choices=TISSUE_METHODS, default=())
    parser.add_argument("--count", type=int, default=500, help="the most queries for a set")
    parser.add_argument("--absent", type=int, default=20, help="the most for an absent class")
    args = parser.parse_args()
    for name in args.sets or (*_TILES, *_ANNOTATED):
        with scratch_archive(args.archives and args.archives / name) as archive:
            annotations = build(archive, name, args.data, args.encoder)
            patients = half_of([slide.patient_or_id for slide in archive.slides()], args.half)
            settings = TissueSettings(
                annotations=str(annotations) if annotations else None,
                methods=args.methods,
                count=args.count,
                side=_SIDES.get(name),
                patients=patients,
                seed=args.seed,
            )
            run = archive.experiments.tissue(settings)
            generated = " (generated)" if run.generated else ""
            print(f"\n## {name}{generated}, the half to {args.half}: {run.title}")
            _print_run(archive, run)
            if name in _TILES and args.absent:
                _print_absent_classes(archive, patients, args)


def _print_run(archive: Archive, run: Run) -> None:
    figures, trials = archive.experiments.runs.figures(run), archive.experiments.runs.trials(run)
    methods = run.settings["methods"]
    overall = {(f.method, f.metric): f for f in figures if f.split_by == OVERALL}
    by_class = {(f.subset, f.method): f for f in figures_of(figures, "subtype", _METRICS[0])}
    classes = sorted({name for name, _ in by_class})
    print_header("Method", *_METRICS, f"{_METRICS[0]}, classes weighted equally", "Right, yet weak")
    for method in methods:
        cells = [_with_interval(overall[method, metric]) for metric in _METRICS]
        balanced = np.mean([by_class[name, method].value for name in classes])
        own = [trial for trial in trials if trial.method == method]
        print_row(method, *cells, f"{balanced:.3f}", _weak_share(own))
    print_header(f"{_METRICS[0]} of", "Queries", *methods)
    for name in classes:
        cells = [f"{by_class[name, method].value:.2f}" for method in methods]
        print_row(name, by_class[name, methods[0]].queries, *cells)


def _with_interval(figure: Figure) -> str:
    interval = "" if figure.low is None else f" ({figure.low:.2f} to {figure.high:.2f})"
    return f"{figure.value:.3f}{interval}"


def _weak_share(trials: Sequence[Trial]) -> str:
    """Of all right hits together, where the run's own figure is a mean over queries."""
    scores = [trial.scores for trial in trials if WEAK_RIGHT in trial.scores]
    weak, right = ([one[name] for one in scores] for name in (WEAK_RIGHT, "precision@10"))
    return f"{np.average(weak, weights=right):.3f}" if scores else ""


def _print_absent_classes(
    archive: Archive, patients: Sequence[str], args: argparse.Namespace
) -> None:
    """Search for each class in a copy of the archive that has none of it."""
    slides, told = archive.slides(), list[bool]()
    print_header("Class absent from the archive", "Queries", "All hits weak")
    for label in sorted({slide.label for slide in slides if slide.label}):
        own = [slide for slide in slides if slide.label == label]
        asked = [slide for slide in own if slide.patient_or_id in patients]
        rows = np.random.default_rng(args.seed).permutation(len(asked))[: args.absent]
        if not asked:
            continue
        with tempfile.TemporaryDirectory() as folder:
            copy = Archive.open(shutil.copytree(archive.path, Path(folder) / "archive"))
            copy.remove([slide.slide_id for slide in own])
            weak = [
                copy.search(one.path, mpp=one.mpp, exclude_patient=one.patient).nothing_alike
                for one in (asked[row] for row in rows)
            ]
        told += weak
        print_row(label, len(weak), f"{np.mean(weak):.2f}")
    print_row("All", len(told), f"{np.mean(told):.2f}")


if __name__ == "__main__":
    main()
