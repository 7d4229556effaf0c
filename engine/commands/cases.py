"""The commands of slide search: features, training and queries."""

import argparse
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from engine.commands import bank
from engine.commands.support import (
    SUCCESS,
    Answer,
    Commands,
    add_command,
    answer_each,
    emit,
    open_archive,
    progress_bar,
    report_files,
    table_text,
    warn,
)
from engine.limits import LARGEST_SEED
from engine.progress import OnProgress

if TYPE_CHECKING:
    from engine.cases.results import CaseResult


def register(commands: Commands) -> None:
    """Add the commands of slide search."""
    parser = add_command(commands, "import-features", import_features)
    parser.add_argument("paths", nargs="+", type=Path, metavar="DIR", help=".h5, .pt or .npy files")
    parser.add_argument("--encoder", required=True, metavar="NAME", help="what made the features")
    parser.add_argument("--labels", type=Path, metavar="TABLE", help="a table of labels")

    parser = add_command(commands, "embed-patches", embed_patches)
    _add_encoder_options(parser)
    parser.add_argument(
        "--selection",
        choices=("auto", "on", "off", "retrain"),
        default="auto",
        help="let CLAM choose the patches; auto does if the encoder costs more than CLAM's",
    )
    parser.add_argument("--selector-encoder", metavar="NAME", help="the encoder that CLAM reads")

    parser = add_command(commands, "finetune", finetune)
    _add_encoder_options(parser)
    parser.add_argument("--name", required=True, help="what to call the new encoder")

    parser = add_command(commands, "train", train)
    _add_training_options(parser)
    bank.add_set_option(parser)

    parser = add_command(commands, "similar", similar)
    parser.add_argument("slides", nargs="+", metavar="SLIDE", help="an id, slide or feature file")
    _add_search_options(parser)
    parser.add_argument("--filter", choices=("auto", "none", "sr", "ci"), default="auto")
    parser.add_argument("--same-site", action="store_true", help="search the query's site only")
    parser.add_argument("--patient", metavar="P", help="the query's patient, to be left out")
    parser.add_argument("--label", metavar="L", help="the query's true label, for --filter ci")
    parser.add_argument("--mpp", type=float, metavar="X", help="µm/px of a file that states none")
    parser.add_argument("--no-remember", action="store_true", help="keep new files out of the bank")

    parser = add_command(commands, "similar-patches", similar_patches)
    parser.add_argument("patches", nargs="+", metavar="PATCH", help="an image, or SLIDE_ID:INDEX")
    _add_search_options(parser)

    bank.register(commands)


def import_features(args: argparse.Namespace) -> int:
    """Add slides as ready-made feature bags."""
    cases = open_archive(args, create=True).cases
    with progress_bar() as on_progress:
        report = cases.import_features(
            args.paths, encoder=args.encoder, labels=args.labels, on_progress=on_progress
        )
    return report_files(args, report)


def embed_patches(args: argparse.Namespace) -> int:
    """Encode the slides' patches with an encoder of your choice, for slide search."""
    with progress_bar() as on_progress:
        report = open_archive(args).cases.embed_patches(
            args.encoder,
            weights=args.weights,
            selection=args.selection,
            selector_encoder=args.selector_encoder,
            target=args.target,
            seed=args.seed,
            on_progress=on_progress,
        )
    return report_files(args, report)


def finetune(args: argparse.Namespace) -> int:
    """Fine-tune an encoder on the archive's labels, as a new named encoder."""
    with progress_bar() as on_progress:
        tuned = open_archive(args).cases.finetune(
            args.encoder,
            args.name,
            weights=args.weights,
            target=args.target,
            seed=args.seed,
            on_progress=on_progress,
        )
    for note in tuned.notes:
        warn(f"note: {note}")
    text = (
        f"Fine-tuned on {tuned.patches:,} patches of {tuned.slides:,} slides. Balanced accuracy on "
        f"validation patches: {tuned.accuracy_before:.1%} before, {tuned.accuracy:.1%} after.\n"
        f"Give {tuned.name!r} as the --encoder of `embed-patches` or `index`."
    )
    emit(args, asdict(tuned), text)
    return SUCCESS


def train(args: argparse.Namespace) -> int:
    """Train the slide model on the labelled slides, and predict for all."""
    with progress_bar() as on_progress:
        model = open_archive(args).cases.train(
            target=args.target,
            seed=args.seed,
            embedding_set=args.embedding_set,
            on_progress=on_progress,
        )
    report, scores = model.report, model.report.scores
    for note in report.notes:
        warn(f"note: {note}")
    fields = {"embedding_set": model.embedding_set, **asdict(report), **asdict(scores)}
    fields["held_out_slides"] = fields.pop("slides")
    del fields["scores"]
    text = (
        f"Trained on {report.trained_slides:,} slides of {model.embedding_set}, with "
        f"{len(report.classes)} classes of {report.target!r}.\nHeld-out accuracy "
        f"({report.held_out}, {scores.slides:,} slides): {scores.accuracy:.1%}; "
        f"balanced, {scores.balanced_accuracy:.1%}."
    )
    emit(args, fields, text)
    return SUCCESS


def similar(args: argparse.Namespace) -> int:
    """Find the cases that resemble a slide, and predict its label."""
    cases = open_archive(args).cases
    noted: set[str] = set()

    def ask(slide: str, on_progress: OnProgress) -> Answer:
        result = cases.similar(
            slide,
            k=args.k,
            filter=args.filter,
            same_site=args.same_site,
            site=args.site,
            patient=args.patient,
            label=args.label,
            include_own_patient=args.include_own_patient,
            remember=not args.no_remember,
            mpp=args.mpp,
            embedding_set=args.embedding_set,
            on_progress=on_progress,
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
            k=args.k,
            site=args.site,
            include_own_patient=args.include_own_patient,
            embedding_set=args.embedding_set,
            on_progress=on_progress,
        )
        rows = [(h.patch.slide_id, h.patch.index, f"{h.score:.3f}", h.label) for h in hits]
        text = f"{patch}\n{table_text(('slide', 'patch', 'score', 'label'), rows)}"
        return {"query": patch, "hits": [asdict(hit) for hit in hits]}, text

    return answer_each(args, [(patch, partial(ask, patch)) for patch in args.patches])


def _result_text(result: "CaseResult") -> str:
    marks = {
        "unsure": result.unsure,
        "unlike anything in the bank": result.unusual,
        "a training slide": result.trained_on,
        f"joined the bank as {result.slide_id}": result.joined,
    }
    predicted = bank.predicted_text(result.predicted_label, result.confidence) or "nothing"
    heading = "; ".join([f"predicted {predicted}", *(mark for mark in marks if marks[mark])])
    rows = [
        (
            h.slide_id,
            f"{h.score:.3f}",
            h.label,
            bank.predicted_text(h.predicted_label, h.confidence),
        )
        for h in result.hits
    ]
    table = table_text(("slide", "score", "confirmed", "predicted"), rows)
    return f"{result.query}: {heading}\n{table}\n"


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", default="label", metavar="COLUMN", help="the labels to learn")
    parser.add_argument("--seed", type=_seed, default=0, metavar="N")


def _add_encoder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", required=True, metavar="NAME")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="the encoder's weights")
    _add_training_options(parser)


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, default=5, metavar="N", help="hits for each query")
    parser.add_argument("--site", metavar="S", help="the query's site, which limits the search")
    parser.add_argument("--include-own-patient", action="store_true")
    bank.add_set_option(parser)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) > LARGEST_SEED:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {LARGEST_SEED}")
    return int(text)
