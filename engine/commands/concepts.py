"""The `concept` commands: teach, find, measure and keep."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.commands import concept_finding
from engine.commands.common import (
    Commands,
    Handler,
    add_command,
    add_new_file_options,
    new_file,
    open_archive,
)
from engine.commands.finding import add_example_flags
from engine.commands.output import (
    SUCCESS,
    emit,
    emit_table,
    exit_status,
    print_notes,
    warn,
    with_progress,
)
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.limits import read_mpp

if TYPE_CHECKING:
    from engine.archive import Archive
    from engine.records.concepts import Accuracy, Concept, Measurement


def register(commands: Commands) -> None:
    """Add `concept` and its own commands."""
    actions = add_command(commands, "concept", concept).add_subparsers(
        title="actions (default: list)", metavar="ACTION"
    )

    def action(name: str, handler: Handler, named: bool = True) -> argparse.ArgumentParser:
        parser = add_command(actions, name, handler, nested=True)
        if named:
            parser.add_argument("name", metavar="NAME", help="the concept's name")
        return parser

    parser = action("teach", teach, named=False)
    parser.add_argument("name", nargs="?", metavar="NAME", help="a new concept, or one to add to")
    add_example_flags(parser)
    parser.add_argument(
        "--annotations",
        nargs="+",
        metavar="DIR",
        help="in place of NAME and examples: folders or files of QuPath, ASAP, ImageScope or "
        "NDP.view annotations, each named after its slide. Each class becomes a concept",
    )

    concept_finding.register(actions)

    parser = action("measure", measure, named=False)
    parser.add_argument(
        "names",
        nargs="+",
        metavar="NAME",
        help="concepts. Measured together, they compete, and no tissue counts twice",
    )
    parser.add_argument(
        "--outlines", type=Path, metavar="DIR", help="write DIR/SLIDE_ID.geojson, for QuPath"
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="FILE",
        help="write the figures and labels to a .csv or .parquet file, replacing any of that name",
    )
    parser.add_argument(
        "--by-patient", action="store_true", help="a row for each patient, not for each slide"
    )
    parser.add_argument(
        "--quick", action="store_true", help="only estimate, from stored vectors, and keep nothing"
    )

    action("list", list_concepts, named=False)
    action("examples", examples)
    parser = action("forget", forget)
    parser.add_argument(
        "example_ids", nargs="+", metavar="EXAMPLE_ID", help="as `concept examples` lists them"
    )
    action("undo", undo)
    parser = action("set", amend)
    parser.add_argument("--name", dest="rename", metavar="NEW", help="a new name")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="the score, 0.05 to 0.95, over which tissue counts (a new concept's: 0.5)",
    )
    parser = action("export", export)
    add_new_file_options(parser, ".zip")
    parser = action("import", receive, named=False)
    parser.add_argument("path", type=Path, metavar="FILE", help="what `concept export` wrote")
    parser.add_argument(
        "--name", metavar="NAME", help="what to call it here (default: its own name)"
    )
    action("remove", remove)


def concept(args: argparse.Namespace) -> int:
    """Teach a tissue type, then find and measure it."""
    return int(getattr(args, "nested_handler", list_concepts)(args))


def teach(args: argparse.Namespace) -> int:
    """Make a concept or add examples to it, or make one of each annotated class."""
    marks = args.like or args.unlike
    if bool(args.annotations) == bool(args.name or marks) or bool(args.name) != bool(marks):
        raise SlideScoutError(
            "Give a NAME with --like or --unlike, or else --annotations DIR alone."
        )
    mpp, archive = read_mpp(args.mpp, "--mpp", picture=True), open_archive(args)
    if not args.annotations:
        return _show(
            args,
            archive,
            [archive.concepts.teach(args.name, args.like, args.unlike, mpp=mpp)],
            tested=True,
        )
    taught = with_progress(archive.concepts.teach_annotations, args.annotations)
    for failure in taught.failures:
        warn(f"error: {failure.error}")
    print_notes(taught.notes)
    _show(args, archive, taught.concepts, tested=True)
    return exit_status(len(taught.concepts), len(taught.failures))


def measure(args: argparse.Namespace) -> int:
    """Measure each concept's share, area and foci on every slide.

    Only slides that are new or out of date are read. An unfamiliar slide, unlike all that the
    concept was taught on, gets a ? for its figures.
    """
    if args.quick and args.outlines:
        raise SlideScoutError("An estimate has no outlines. Leave out --quick or --outlines.")
    if args.export and args.export.suffix.lower() not in (".csv", ".parquet"):
        raise SlideScoutError(f"{args.export}: cannot write this kind. End it in .csv or .parquet.")
    if args.outlines and args.outlines.is_file():
        raise SlideScoutError(f"{args.outlines} is a file. Give --outlines a folder.")
    archive = open_archive(args)
    concepts = archive.concepts
    report = with_progress(concepts.estimate if args.quick else concepts.measure, args.names)
    for failure in report.failures:
        warn(f"error: {failure.error}")
    print_notes(report.notes)
    found = report.measurements
    table = concepts.results.table(found, by_patient=args.by_patient)
    if args.export:
        archive.exchange.write_table(table, args.export)
    if args.outlines:
        concepts.results.write_outlines(args.names, args.outlines)
    header = ("patient" if args.by_patient else "slide", "concept", "share", "mm²", "foci", "")
    if args.by_patient:
        emit_table(args, table, header, list(map(_patient_cells, table)))
    else:
        emit_table(args, map(asdict, found), header, list(map(_slide_cells, found)))
    return exit_status(sum(not one.out_of_date for one in found), len(report.failures))


def list_concepts(args: argparse.Namespace) -> int:
    """List the concepts."""
    archive, lines = open_archive(args), []
    for one in archive.concepts.all():
        measured = archive.concepts.results.by_slide(one.name)
        stale = sum(measurement.out_of_date for measurement in measured)
        lines.append(_fields(one) | {"measured": len(measured) - stale, "out_of_date": stale})
    shown = ("concept", "like", "unlike", "version", "measured", "out_of_date")
    header = ("concept", "examples", "counter-examples", "version", "measured", "out of date")
    return emit_table(args, lines, header, [[line[name] for name in shown] for line in lines])


def examples(args: argparse.Namespace) -> int:
    """List a concept's examples and counter-examples."""
    lines = [
        {
            "example_id": one.example_id,
            "verdict": one.verdict,
            "source": one.source,
            "region": one.place and one.place.id,
        }
        for one in open_archive(args).concepts.get(args.name).examples
    ]
    rows = [[*line.values()] for line in lines]
    return emit_table(args, lines, ("example", "mark", "source", "region"), rows)


def forget(args: argparse.Namespace) -> int:
    """Take examples out of a concept."""
    archive = open_archive(args)
    return _show(args, archive, [archive.concepts.forget(args.name, args.example_ids)])


def undo(args: argparse.Namespace) -> int:
    """Take back the last change to a concept's examples."""
    archive = open_archive(args)
    return _show(args, archive, [archive.concepts.undo(args.name)])


def amend(args: argparse.Namespace) -> int:
    """Change a concept's name or threshold."""
    archive = open_archive(args)
    amended = archive.concepts.amend(args.name, rename=args.rename, threshold=args.threshold)
    return _show(args, archive, [amended])


def export(args: argparse.Namespace) -> int:
    """Write the pictures of a concept's examples to a file, for another archive."""
    path = new_file(args)
    content = open_archive(args).concepts.export(args.name)
    with replacing(path) as partial:
        partial.write_bytes(content)
    emit(args, {"concept": args.name, "path": str(path)}, f"Wrote {path}.")
    return SUCCESS


def receive(args: argparse.Namespace) -> int:
    """Add a concept that another archive exported."""
    archive = open_archive(args)
    return _show(args, archive, [archive.concepts.receive(args.path, args.name)])


def remove(args: argparse.Namespace) -> int:
    """Delete a concept, with its examples and measurements."""
    open_archive(args).concepts.remove(args.name)
    emit(args, {"concept": args.name, "removed": True}, f"Removed {args.name}.")
    return SUCCESS


def _show(
    args: argparse.Namespace,
    archive: "Archive",
    concepts: Sequence["Concept"],
    tested: bool = False,
) -> int:
    for one in concepts:
        accuracy = _accuracy(archive, one) if tested else None
        # Learning leaves out what was drawn from slides that are away.
        fields = _fields(archive.concepts.get(one.name)) | {"notes": one.notes}
        text = "{concept}: {like} like it and {unlike} unlike (version {version}).".format(**fields)
        if tested:
            fields["accuracy"] = accuracy and asdict(accuracy)
        print_notes(one.notes)
        emit(args, fields, f"{text}\n  {accuracy.text}" if accuracy else text)
    return SUCCESS


def _accuracy(archive: "Archive", one: "Concept") -> "Accuracy | None":
    """The examples are kept by now, so a test that cannot be made is no failure to teach."""
    try:
        return with_progress(archive.concepts.accuracy, one.name)
    except SlideScoutError as error:
        print_notes([f"{one.name} was taught, but not tested. {error}"])
        return None


def _fields(one: "Concept") -> dict[str, Any]:
    like, unlike = one.count("like"), one.count("unlike")
    return {
        "concept": one.name,
        "examples": like + unlike,
        "like": like,
        "unlike": unlike,
        "drawn": one.drawn,
        "threshold": one.threshold,
        "version": one.version,
        "notes": one.notes,
    }


def _slide_cells(one: "Measurement") -> tuple[object, ...]:
    if one.unfamiliar:
        return (
            one.slide_id,
            one.concept,
            "?",
            "?",
            "?",
            "unfamiliar: unlike all that it was taught on",
        )
    remark = "out of date" if one.out_of_date else "estimate" * one.estimate
    return one.slide_id, one.concept, f"{one.share:.1%}", _area(one.area_mm2), one.foci, remark


def _patient_cells(row: Any) -> tuple[object, ...]:
    share = "?" if row["share"] is None else f"{row['share']:.1%}"
    remark = f"slides left out: {row['slides_left_out']}" if row["slides_left_out"] else ""
    return row["patient"], row["concept"], share, _area(row["area_mm2"]), row["foci"], remark


def _area(mm2: float | None) -> str | None:
    return None if mm2 is None else f"{mm2:.3f}"
