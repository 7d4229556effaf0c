"""The `concept` commands: teach, find, measure and keep."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.commands import concept_finding
from engine.commands.common import Commands, add_command, open_archive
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

_EXAMPLE = "an image, SLIDE_ID[@X,Y,WIDTH,HEIGHT[,ANGLE]] or a hit's id; may be repeated"


def register(commands: Commands) -> None:
    """Add `concept` and its own commands."""
    actions = add_command(commands, "concept", concept).add_subparsers(metavar="ACTION")

    def action(name: str, handler: Any, named: bool = True) -> argparse.ArgumentParser:
        parser = add_command(actions, name, handler, nested=True)
        if named:
            parser.add_argument("name", metavar="NAME", help="the concept's name")
        return parser

    parser = action("teach", teach, named=False)
    parser.add_argument("name", nargs="?", metavar="NAME", help="a new concept, or one to add to")
    for flag, meaning in (("--like", _EXAMPLE), ("--unlike", "the same, of what it is not")):
        parser.add_argument(flag, action="append", default=[], metavar="EXAMPLE", help=meaning)
    parser.add_argument("--mpp", default="", metavar="X", help="the images' µm/px, if known")
    parser.add_argument(
        "--annotations",
        nargs="+",
        metavar="DIR",
        help="QuPath, ASAP, ImageScope or NDPA files, named after their slides",
    )

    concept_finding.register(actions)

    parser = action("measure", measure, named=False)
    parser.add_argument("names", nargs="+", metavar="NAME", help="concepts, which compete")
    parser.add_argument("--outlines", type=Path, metavar="DIR", help="write DIR/SLIDE_ID.geojson")
    parser.add_argument("--export", type=Path, metavar="FILE", help="write a .csv or .parquet file")
    parser.add_argument("--by-patient", action="store_true", help="a row a patient, not a slide")
    parser.add_argument("--quick", action="store_true", help="only estimate, from stored vectors")

    action("list", list_concepts, named=False)
    action("examples", examples)
    parser = action("forget", forget)
    parser.add_argument(
        "example_ids", nargs="+", metavar="EXAMPLE_ID", help="as `examples` lists it"
    )
    action("undo", undo)
    parser = action("set", amend)
    parser.add_argument("--name", dest="rename", metavar="NEW", help="a new name")
    parser.add_argument(
        "--threshold", type=float, metavar="X", help="the least score that counts (0.5)"
    )
    parser = action("export", export)
    parser.add_argument("path", type=Path, metavar="FILE", help="a .zip file")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    parser = action("import", receive, named=False)
    parser.add_argument("path", type=Path, metavar="FILE", help="what `concept export` wrote")
    parser.add_argument("--name", metavar="NAME", help="by default, its own")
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
    """Measure concepts on every slide that is new or out of date."""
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
    header = ("concept", "like", "unlike", "version", "measured", "out_of_date")
    rows = [[line[name] for name in header] for line in lines]
    return emit_table(args, lines, [name.replace("_", " ") for name in header], rows)


def examples(args: argparse.Namespace) -> int:
    """List a concept's examples."""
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
    return emit_table(args, lines, ("example", "verdict", "source", "region"), rows)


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
    """Write a concept's examples to a file, for another archive."""
    if args.path.exists() and not args.overwrite:
        raise SlideScoutError(f"{args.path} exists. Choose another name, or add --overwrite.")
    content = open_archive(args).concepts.export(args.name)
    with replacing(args.path) as partial:
        partial.write_bytes(content)
    emit(args, {"concept": args.name, "path": str(args.path)}, f"Wrote {args.path}.")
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
        return one.slide_id, one.concept, "?", "?", "?", "unlike all that it was taught on"
    remark = "out of date" if one.out_of_date else "estimate" * one.estimate
    return one.slide_id, one.concept, f"{one.share:.1%}", _area(one.area_mm2), one.foci, remark


def _patient_cells(row: Any) -> tuple[object, ...]:
    share = "?" if row["share"] is None else f"{row['share']:.1%}"
    remark = f"slides left out: {row['slides_left_out']}" if row["slides_left_out"] else ""
    return row["patient"], row["concept"], share, _area(row["area_mm2"]), row["foci"], remark


def _area(mm2: float | None) -> str | None:
    return None if mm2 is None else f"{mm2:.3f}"
