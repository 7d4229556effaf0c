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

_SEARCH_FLAGS = ("k", "site", "include_own_patient", "embedding_set")


def register(commands: Commands) -> None:
    """Add `similar` and `similar-patches`."""
    parser = add_command(commands, "similar", similar)
    parser.add_argument("slides", nargs="+", metavar="SLIDE", help="an id, slide or feature file")
    _add_search_options(parser)
    parser.add_argument(
        "--filter",
        choices=("auto", "none", "sr", "ci"),
        default="auto",
        help="how labels narrow the hits; sr and ci need a model",
    )
    parser.add_argument("--same-site", action="store_true", help="search the query's site only")
    parser.add_argument("--patient", metavar="P", help="the query's patient, to be left out")
    parser.add_argument("--label", metavar="L", help="the query's true label, for --filter ci")
    parser.add_argument("--mpp", default="", metavar="X", help="µm/px of a file that states none")
    parser.add_argument("--no-remember", action="store_true", help="keep new files out of the bank")

    parser = add_command(commands, "similar-patches", similar_patches)
    parser.add_argument("patches", nargs="+", metavar="PATCH", help="an image, or SLIDE_ID:INDEX")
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
    marks = {
        "unsure": result.unsure,
        "unlike anything in the bank": result.unusual,
        "a training slide": result.trained_on,
        f"joined the bank as {result.slide_id}": result.joined,
    }
    predicted = predicted_text(result.predicted_label, result.confidence)
    verdict = f"predicted {predicted}" if predicted else "no model is trained"
    heading = "; ".join([verdict, *(mark for mark in marks if marks[mark])])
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
    table = table_text(("slide", "score", "confirmed", "predicted", "marks"), rows)
    return f"{result.query}: {heading}\n{table}\n"


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, default=5, metavar="N", help="hits for each query")
    parser.add_argument("--site", metavar="S", help="the query's site, which limits the search")
    parser.add_argument("--include-own-patient", action="store_true", help="do not leave them out")
    add_set_option(parser)
