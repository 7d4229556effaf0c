"""The commands that prepare slide search: its features and its model."""

import argparse
from dataclasses import asdict
from pathlib import Path

from engine.commands.common import (
    ENCODER,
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
    emit,
    print_notes,
    report_files,
    with_progress,
)
from engine.commands.tables import add_label_options, label_options


def register(commands: Commands) -> None:
    """Add `import-features`, `embed-patches`, `finetune` and `train`."""
    parser = add_command(commands, "import-features", import_features)
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="folders of .h5, .pt or .npy files, each named after its slide, or the files",
    )
    parser.add_argument(
        "--encoder",
        required=True,
        metavar="NAME",
        help="any name for the encoder that made them. Only features of one name are compared",
    )
    parser.add_argument(
        "--slides",
        type=Path,
        metavar="FOLDER",
        help="attach the slides of the same names, to see the tissue. Nothing is encoded",
    )
    add_label_options(parser)

    parser = add_command(commands, "embed-patches", embed_patches)
    _add_encoder_options(parser)
    parser.add_argument(
        "--selection",
        choices=("auto", "on", "off", "retrain"),
        default="auto",
        help="whether CLAM, a model trained on the labels, chooses the patches to encode. auto: if "
        "that saves time and enough slides are labelled; retrain: with a new CLAM (default: auto)",
    )
    parser.add_argument(
        "--selector-encoder",
        metavar="NAME",
        help="the encoder whose features CLAM reads (default: resnet50-truncated)",
    )

    parser = add_command(commands, "finetune", finetune)
    _add_encoder_options(parser)
    parser.add_argument("--name", required=True, help="what to call the new encoder")

    parser = add_command(commands, "train", train)
    _add_training_options(parser)
    add_set_option(parser)


def import_features(args: argparse.Namespace) -> int:
    """Add slides as feature files, such as those of TRIDENT, CLAM, STAMP or Slideflow."""
    archive = open_archive(args, create=True)
    given = given_flags(args, "encoder", "slides") | label_options(args)
    report = with_progress(archive.import_features, args.paths, **given)
    return report_files(args, report, done="imported")


def embed_patches(args: argparse.Namespace) -> int:
    """Encode the slides' patches with an encoder of your choice, to find similar slides."""
    given = given_flags(args, "weights", "selection", "selector_encoder", "target", "seed")
    report = with_progress(open_archive(args).cases.embed_patches, args.encoder, **given)
    return report_files(args, report)


def finetune(args: argparse.Namespace) -> int:
    """Fine-tune an encoder on the archive's labels, as a new named encoder."""
    given = given_flags(args, "weights", "target", "seed")
    tuned = with_progress(open_archive(args).cases.finetune, args.encoder, args.name, **given)
    print_notes(tuned.notes)
    text = (
        f"Fine-tuned on {tuned.patches:,} patches of {tuned.slides:,} slides. Balanced accuracy on "
        f"held-out patients: {tuned.accuracy_before:.1%} before, {tuned.accuracy:.1%} after.\n"
        f"Give {tuned.name!r} as the --encoder of `embed-patches` or `index`."
    )
    emit(args, asdict(tuned), text)
    return SUCCESS


def train(args: argparse.Namespace) -> int:
    """Train the slide model on the labelled slides, and predict every slide's label."""
    given = given_flags(args, "target", "seed", "embedding_set")
    model = with_progress(open_archive(args).train, **given)
    print_notes(model.notes)
    text = (
        f"Trained on {model.trained_slides:,} slides of {model.embedding_set}, with "
        f"{len(model.classes)} classes of {model.target!r}.\nHeld-out accuracy "
        f"({model.held_out}, {model.held_out_slides:,} slides): {model.accuracy:.1%}; "
        f"balanced, {model.balanced_accuracy:.1%}."
    )
    emit(args, asdict(model), text)
    return SUCCESS


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        default="label",
        metavar="COLUMN",
        help="the label column to learn (default: %(default)s)",
    )
    add_seed_option(parser)


def _add_encoder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", required=True, metavar="NAME", help=ENCODER)
    parser.add_argument("--weights", type=Path, metavar="FILE", help=WEIGHTS)
    _add_training_options(parser)
