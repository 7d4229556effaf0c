"""Commands that run the papers' experiments."""

import argparse
from dataclasses import asdict
from pathlib import Path

from engine.commands.common import Commands, add_command, add_set_option, given_flags, open_archive
from engine.commands.output import (
    SUCCESS,
    print_notes,
    table_text,
    with_progress,
)
from engine.commands.runs import report_run
from engine.records.experiments import (
    AlphaSettings,
    RegionSettings,
    SlideSettings,
    SweepSettings,
    TissueSettings,
)
from engine.records.strides import Advice, check_tolerance


def register(commands: Commands) -> None:
    """Add `evaluate` and `calibrate`."""
    experiments = add_command(commands, "evaluate", evaluate).add_subparsers(
        title="experiments", metavar="regions|tissue|slides", required=True
    )
    parser = add_command(experiments, "regions", evaluate_regions, nested=True)
    _add_run_flags(parser)
    parser.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="of dense, urica, sift, adjacent, sample and slide, or sets' names",
    )
    parser.add_argument(
        "--queries",
        metavar="KIND",
        help="rotated (the paper's), altered, small, high-power, photo or whole",
    )
    parser.add_argument("--count", type=int, metavar="N", help="how many queries; 60 by default")
    parser.add_argument("--quick", action="store_true", help="leave out the slow baselines")
    parser.add_argument("--anywhere", action="store_true", help="not only near the trisections")

    _add_tissue_flags(add_command(experiments, "tissue", evaluate_tissue, nested=True))

    parser = add_command(experiments, "slides", evaluate_slides, nested=True)
    _add_run_flags(parser)
    parser.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="of mean, yottixel, sish, retccl, hshr, urica, clear, clear-sr, clear-ci-oracle, auto",
    )
    parser.add_argument(
        "--protocol",
        metavar="NAME",
        help="split, the default if there are test slides, or leave-one-out",
    )
    parser.add_argument("--any-site", action="store_true", help="search beyond the query's site")
    parser.add_argument("--other-hospitals", action="store_true", help="leave out its hospital")
    parser.add_argument("--quick", action="store_true", help="fewer networks and queries")
    parser.add_argument("--target", metavar="COLUMN", help="the label column; label by default")
    add_set_option(parser)

    parser = add_command(commands, "calibrate", calibrate)
    _add_run_flags(parser)
    parser.add_argument("--encoder", metavar="NAME", help="the archive's by default")
    parser.add_argument("--weights", metavar="FILE", help="the encoder's weights")
    parser.add_argument("--scales", nargs="+", type=float, metavar="MPP", help="0.5 1 2 4")
    parser.add_argument("--samples", type=int, metavar="N", help="at each scale; 100 by default")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1.0,
        metavar="X",
        help="1 gives the paper's stride at its α",
    )
    parser.add_argument(
        "--sweep",
        nargs="*",
        type=int,
        metavar="PX",
        help="measure search at these strides, or at some about the recommended one",
    )
    parser.add_argument("--sweep-slides", type=int, metavar="N", help="8 by default")
    parser.add_argument("--sweep-queries", type=int, metavar="N", help="16 by default")
    parser.set_defaults(sweep_slides=SweepSettings.slides, sweep_queries=SweepSettings.count)
    parser.add_argument("--apply", action="store_true", help="index at the recommended stride")


def evaluate(args: argparse.Namespace) -> int:
    """Measure region, tissue or slide search on this archive."""
    return int(args.nested_handler(args))


def evaluate_regions(args: argparse.Namespace) -> int:
    """Compare region methods on queries cut from the archive's slides."""

    archive, given = open_archive(args), given_flags(args, "methods", "queries", "count", "seed")
    settings = RegionSettings(**given, trisections=not args.anywhere, quick=args.quick)
    run = with_progress(archive.experiments.regions, settings)
    return report_run(args, archive, run, args.csv)


def evaluate_tissue(args: argparse.Namespace) -> int:
    """Measure similar tissue in other patients, on the archive's labels or on annotations."""

    archive = open_archive(args)
    given = given_flags(
        args, "target", "annotations", "embedding_sets", "methods", "count", "side", "seed"
    )
    run = with_progress(archive.experiments.tissue, TissueSettings(**given))
    return report_run(args, archive, run, args.csv)


def evaluate_slides(args: argparse.Namespace) -> int:
    """Compare slide methods on the archive's labels."""

    archive = open_archive(args)
    given = given_flags(
        args, "methods", "protocol", "other_hospitals", "target", "embedding_set", "seed"
    )
    settings = SlideSettings(**given, same_site=not args.any_site, quick=args.quick)
    run = with_progress(archive.experiments.slides, settings)
    return report_run(args, archive, run, args.csv)


def calibrate(args: argparse.Namespace) -> int:
    """Estimate α on this archive, and recommend a stride."""

    archive = open_archive(args)
    strides = archive.experiments.strides
    check_tolerance(args.tolerance)
    settings = AlphaSettings(**given_flags(args, "encoder", "weights", "scales", "samples", "seed"))
    run = with_progress(strides.calibrate, settings)
    advice = strides.advise(run, args.tolerance)
    cost = asdict(advice.recommended)
    report_run(args, archive, run, args.csv, {f"recommended_{name}": cost[name] for name in cost})
    if not args.json:
        print(_advice_text(advice))
    if args.sweep is not None:
        tried = args.sweep or advice.strides_to_try
        sweep = SweepSettings(tried, args.sweep_slides, args.sweep_queries, args.seed)
        report_run(args, archive, with_progress(strides.sweep, sweep), None)
    if args.apply:
        print_notes(with_progress(strides.apply, advice.recommended.stride).notes)
    return SUCCESS


def _add_tissue_flags(parser: argparse.ArgumentParser) -> None:
    _add_run_flags(parser)
    classes = parser.add_mutually_exclusive_group()
    classes.add_argument("--target", metavar="COLUMN", help="the label column; label by default")
    classes.add_argument(
        "--annotations", metavar="DIR", help="take classes from files named after their slides"
    )
    parser.add_argument(
        "--set",
        dest="embedding_sets",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the embedding set, or several to compare",
    )
    parser.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="of chance, whole-image, looks, by-label, next-unmarked and next-marked",
    )
    parser.add_argument("--count", type=int, metavar="N", help="how many queries; 100 by default")
    parser.add_argument("--side", type=float, metavar="MICRONS", help="the size of a query")


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="0 by default")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the result table")


def _advice_text(advice: Advice) -> str:
    rows = [
        [name, cost.stride, f"{cost.anchors:,}", f"{cost.megabytes:,.1f}", f"{cost.seconds:,.0f}"]
        for name, cost in (("now", advice.current), ("recommended", advice.recommended))
    ]
    table = table_text(["", "stride", "anchors", "megabytes", "seconds to encode"], rows)
    heading = f"At α = {advice.alpha:.3g} and tolerance {advice.tolerance:g}, by estimate:"
    return f"\n{heading}\n{table}\n{advice.caveat}\n"
