"""The commands that search with a whole slide or one patch."""

import argparse
from dataclasses import asdict
from functools import partial
from pathlib import Path

from engine.commands.common import Commands, add_command, add_set_option, given_flags, open_archive
from engine.commands.output import Answer, answer_each, predicted_text, table_text, warn
from engine.limits import read_mpp
from engine.progress import OnProgress
from engine.records.cases import CaseResult, doubts_text
from engine.records.slides import ASSUMED_MPP

_SEARCH_FLAGS = ("k", "site", "include_own_patient", "embedding_set")


def register(commands: Commands) -> None:
    """Add `similar` and `similar-patches`."""
    parser = add_command(commands, "similar", similar)
    add = parser.add_argument
    add("slides", nargs="+", metavar="SLIDE", help="a slide's id, a slide file or a feature file")
    _add_search_options(parser)
    add(
        "--filter",
        choices=("auto", "none", "sr", "ci"),
        default="auto",
        help="auto favours the likely labels; none ignores labels; sr keeps slides that are "
        "predicted as the query is, and ci those predicted as its true label. sr and ci need "
        "`train` (default: auto)",
    )
    add("--same-site", action="store_true", help="search only the site that the query has")
    add("--patient", metavar="P", help="the query's patient, whose slides are left out")
    add("--label", metavar="L", help="the query's true label, for --filter ci (default: its own)")
    add(
        "--mpp",
        default="",
        metavar="X",
        help=f"the µm/px of a file that states none (default: {ASSUMED_MPP:g} is assumed)",
    )
    add(
        "--no-remember",
        action="store_true",
        help="keep a new file out of the archive and its memory bank, which it otherwise joins",
    )

    parser = add_command(commands, "similar-patches", similar_patches)
    parser.add_argument(
        "patches",
        nargs="+",
        metavar="PATCH",
        help="an image at the set's scale, or SLIDE_ID:N for a slide's patch N, counted from 0",
    )
    _add_search_options(parser)


def similar(args: argparse.Namespace) -> int:
    """Find the cases that resemble a slide, and predict its label."""
    archive = open_archive(args)
    mpp = read_mpp(args.mpp, "--mpp")
    given = given_flags(args, *_SEARCH_FLAGS, "filter", "same_site", "patient", "label")
    noted: set[str] = set()

    def ask(slide: str, on_progress: OnProgress) -> Answer:
        result = archive.similar(
            slide, **given, remember=not args.no_remember, mpp=mpp, on_progress=on_progress
        )
        for note in result.notes:
            if note not in noted:
                warn(f"note: {slide}: {note}")
        noted.update(result.notes)
        return asdict(result), _result_text(result)

    queries = [(slide, partial(ask, slide)) for slide in args.slides]
    return answer_each(args, queries, predicted_label=None, confidence=None)


def similar_patches(args: argparse.Namespace) -> int:
    """Find the slides that hold a patch like this one."""
    patches = open_archive(args).cases.patches

    def ask(patch: str, on_progress: OnProgress) -> Answer:
        slide_id, _, index = patch.rpartition(":")
        hits = patches.similar(
            (slide_id, int(index)) if slide_id and index.isdecimal() else Path(patch),
            **given_flags(args, *_SEARCH_FLAGS),
            on_progress=on_progress,
        )
        rows = [(h.patch.slide_id, h.patch.index, f"{h.score:.3f}", h.label) for h in hits]
        text = f"{patch}\n{table_text(('slide', 'patch', 'score', 'label'), rows)}"
        return {"query": patch, "hits": [asdict(hit) for hit in hits]}, text

    return answer_each(args, [(patch, partial(ask, patch)) for patch in args.patches])


def _result_text(result: CaseResult) -> str:
    remarks = {
        "unsure": result.unsure,
        "unusual: unlike anything in the bank": result.unusual,
        "a training slide": result.trained_on,
        f"joined the bank as {result.slide_id}": result.joined,
    }
    predicted = predicted_text(result.predicted_label, result.confidence)
    verdict = f"predicted {predicted}" if predicted else "no model is trained"
    heading = "; ".join([verdict, *(text for text, holds in remarks.items() if holds)])
    rows = [
        (
            h.slide_id,
            f"{h.score:.3f}",
            h.label,
            predicted_text(h.predicted_label, h.confidence),
            doubts_text(h.unusual, h.unsure),
        )
        for h in result.hits
    ]
    table = table_text(("slide", "score", "confirmed", "predicted", "doubts"), rows)
    return f"{result.query}: {heading}\n{table}\n"


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", type=int, default=5, metavar="N", help="how many hits (default: %(default)s)")
    add("--site", metavar="S", help="the query's site: only its slides are searched")
    add("--include-own-patient", action="store_true", help="search the query's own patient too")
    add_set_option(parser)
