"""Commands that run the papers' experiments."""

import argparse
from dataclasses import asdict
from pathlib import Path

from engine.commands.common import (
    WEIGHTS,
    Commands,
    add_command,
    add_seed_option,
    add_set_option,
    given_flags,
    open_archive,
)
from engine.commands.output import (
    SUCCESS,
    print_notes,
    table_text,
    with_progress,
)
from engine.commands.runs import report_run
from engine.records.experiments import (
    SLIDE_METHODS,
    AlphaSettings,
    RegionSettings,
    SlideSettings,
    SweepSettings,
    TissueSettings,
)
from engine.records.strides import Advice, check_tolerance

_TARGET = "the label column by which a hit is right (default: label)"


def register(commands: Commands) -> None:
    """Add `evaluate` and `calibrate`."""
    experiments = add_command(commands, "evaluate", evaluate).add_subparsers(
        title="experiments", metavar="regions|tissue|slides", required=True
    )
    _add_region_flags(add_command(experiments, "regions", evaluate_regions, nested=True))
    _add_tissue_flags(add_command(experiments, "tissue", evaluate_tissue, nested=True))
    _add_slide_flags(add_command(experiments, "slides", evaluate_slides, nested=True))
    _add_calibration_flags(add_command(commands, "calibrate", calibrate))


def evaluate(args: argparse.Namespace) -> int:
    """Measure how well search finds the same tissue, similar tissue or similar slides here."""
    return int(args.nested_handler(args))


def evaluate_regions(args: argparse.Namespace) -> int:
    """Compare methods of finding the same tissue, on queries cut from the archive's slides."""
    archive, given = open_archive(args), given_flags(args, "methods", "queries", "count", "seed")
    settings = RegionSettings(**given, trisections=not args.anywhere, quick=args.quick)
    run = with_progress(archive.experiments.regions, settings)
    return report_run(args, archive, run, args.csv)


def evaluate_tissue(args: argparse.Namespace) -> int:
    """Measure how often similar tissue in other patients has the query's label or class."""
    archive = open_archive(args)
    given = given_flags(
        args, "target", "annotations", "embedding_sets", "methods", "count", "side", "seed"
    )
    run = with_progress(archive.experiments.tissue, TissueSettings(**given))
    return report_run(args, archive, run, args.csv)


def evaluate_slides(args: argparse.Namespace) -> int:
    """Compare methods of finding similar slides, on the archive's labels."""
    archive = open_archive(args)
    given = given_flags(
        args, "methods", "protocol", "other_hospitals", "target", "embedding_set", "seed"
    )
    settings = SlideSettings(**given, same_site=not args.any_site, quick=args.quick)
    run = with_progress(archive.experiments.slides, settings)
    return report_run(args, archive, run, args.csv)


def calibrate(args: argparse.Namespace) -> int:
    """Recommend a stride, the spacing of anchors, for this archive.

    It follows from the URICA paper's α: how fast similarity changes as a window moves over tissue.
    """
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


def _add_region_flags(parser: argparse.ArgumentParser) -> None:
    _add_run_flags(parser)
    add = parser.add_argument
    add(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="any of dense, urica, the baselines sift, adjacent, sample and slide, or sets' names "
        "(default: every method that the archive allows)",
    )
    add(
        "--queries",
        metavar="KIND",
        help="rotated (the paper's), altered (also zoom, mirror, colour, blur and JPEG), small, "
        "high-power, photo (as through an eyepiece) or whole (each image, uncut) "
        "(default: rotated, or whole if most slides are small)",
    )
    _add_count(parser, "--count", "how many queries", RegionSettings.count)
    add(
        "--quick",
        action="store_true",
        help="leave out the baselines that first read every slide, unless --methods names them",
    )
    add(
        "--anywhere",
        action="store_true",
        help="cut queries anywhere, and not only, as the paper does, near a slide's trisections",
    )


def _add_tissue_flags(parser: argparse.ArgumentParser) -> None:
    _add_run_flags(parser)
    classes = parser.add_mutually_exclusive_group()
    classes.add_argument("--target", metavar="COLUMN", help=_TARGET)
    classes.add_argument(
        "--annotations",
        metavar="DIR",
        help="judge hits by the classes in these annotation files, each named after its slide",
    )
    add = parser.add_argument
    add(
        "--set",
        dest="embedding_sets",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="a set, or several to compare (default: the one that finds similar tissue)",
    )
    add(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="any of chance, whole-image (one vector an image), looks (the search as it starts), "
        "by-label (as `search --by`), next-unmarked (the next ten hits) and next-marked (the same "
        "after ten marks) (default: all that apply)",
    )
    _add_count(parser, "--count", "how many queries", TissueSettings.count)
    add(
        "--side",
        type=float,
        metavar="MICRONS",
        help="the side of a square query (default: 448; less, or whole images, on small slides)",
    )


def _add_slide_flags(parser: argparse.ArgumentParser) -> None:
    _add_run_flags(parser)
    add = parser.add_argument
    add(
        "--methods",
        nargs="+",
        metavar="NAME",
        help=f"any of {', '.join(SLIDE_METHODS)}; `similar` uses auto "
        "(default: all that the archive allows)",
    )
    add(
        "--protocol",
        metavar="NAME",
        help="split, in which test slides search among val slides, or leave-one-out, by patient "
        "(default: split, if there are test slides)",
    )
    add("--any-site", action="store_true", help="search every site, and not only the query's")
    add("--other-hospitals", action="store_true", help="leave out the query's hospital")
    add("--quick", action="store_true", help="train one network, not five, and ask 500 at most")
    add("--target", metavar="COLUMN", help=_TARGET)
    add_set_option(parser)


def _add_calibration_flags(parser: argparse.ArgumentParser) -> None:
    _add_run_flags(parser)
    add, scales = parser.add_argument, " ".join(f"{mpp:g}" for mpp in AlphaSettings.scales)
    add(
        "--encoder",
        metavar="NAME",
        help="the encoder to estimate α for (default: the one that finds similar tissue)",
    )
    add("--weights", metavar="FILE", help=WEIGHTS)
    add("--scales", nargs="+", type=float, metavar="MPP", help=f"in µm/px (default: {scales})")
    _add_count(parser, "--samples", "how many samples at each scale", AlphaSettings.samples)
    add(
        "--tolerance",
        type=float,
        default=1.0,
        metavar="X",
        help="larger allows a wider stride (default: 1, which gives the paper's stride at its α)",
    )
    add(
        "--sweep",
        nargs="*",
        type=int,
        metavar="PX",
        help="also measure search at these strides. With no PX, a few are chosen for you",
    )
    _add_count(parser, "--sweep-slides", "how many slides a sweep uses", SweepSettings.slides)
    _add_count(parser, "--sweep-queries", "how many queries a sweep asks", SweepSettings.count)
    add(
        "--apply",
        action="store_true",
        help="index at the recommended stride, and search that set from now on",
    )


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    add_seed_option(parser)
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the result table here")


def _add_count(parser: argparse.ArgumentParser, flag: str, meaning: str, usual: int) -> None:
    parser.add_argument(
        flag, type=int, default=usual, metavar="N", help=f"{meaning} (default: {usual})"
    )


def _advice_text(advice: Advice) -> str:
    rows = [
        [name, cost.stride, f"{cost.anchors:,}", f"{cost.megabytes:,.1f}", f"{cost.seconds:,.0f}"]
        for name, cost in (("now", advice.current), ("recommended", advice.recommended))
    ]
    table = table_text(["", "stride", "anchors", "megabytes", "seconds to encode"], rows)
    heading = f"At α = {advice.alpha:.3g} and tolerance {advice.tolerance:g}, by estimate:"
    return f"\n{heading}\n{table}\n{advice.caveat}\n"
