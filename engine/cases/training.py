"""Bags and labels in, a model out. Importing this imports PyTorch."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.cases.attention import AttentionNetwork
from engine.cases.bags import Bags
from engine.cases.discriminant import Discriminant, fit_discriminant
from engine.cases.examples import Examples, gather_examples
from engine.cases.fitting import fit_networks
from engine.cases.model import SlideModel, describe_bags
from engine.cases.networks import AttentionMIL, Clam
from engine.cases.report import HeldOut, TrainingReport, score_predictions
from engine.cases.selection import PatchSelector
from engine.cases.splits import Split
from engine.cases.temperature import fit_head_weights
from engine.progress import OnProgress, ignore_progress, portion
from engine.records import SlideRecord

_TUNED_NOTE = (
    "The held-out slides also set the stopping epoch and the calibration. For an untouched "
    "figure, mark some slides `test` in a `split` column."
)
_SITE_NOTE = (
    "The model is told each slide's site, and chooses among the labels seen there. Without a site "
    "it must choose among them all, and is right less often."
)


def train_model(
    slides: Sequence[SlideRecord],
    bags: Bags,
    split: Split,
    *,
    seed: int = 0,
    on_progress: OnProgress = ignore_progress,
) -> tuple[SlideModel, TrainingReport]:
    """Train, calibrate on the validation slides, and score on the test slides if any."""
    examples = gather_examples(slides, bags, split, seed, portion(on_progress, 0, 0.15))
    fitted = fit_networks(
        AttentionMIL, examples, examples.folds, seed, portion(on_progress, 0.15, 1)
    )
    validated, heads = _held_out_logits(examples, fitted.networks)
    scored = [examples.slides[position] for position in validated]
    labels = examples.labels
    weights = fit_head_weights(heads, labels.codes(scored), labels.allowed(scored))
    trained = np.unique(np.concatenate([fold.train for fold in examples.folds]))
    discriminant = _discriminant(examples, trained)
    model = SlideModel(labels, examples.standardiser, fitted.networks, discriminant, weights)

    held_out: HeldOut = "cross-validation" if len(trained) == len(examples.slides) else "val"
    logits = heads @ weights
    if len(split.test):
        held_out, scored = "test", [slides[position] for position in split.test]
        logits = describe_bags(model, (bags[position] for position in split.test)).logits
    notes = [*split.notes, *([] if held_out == "test" else [_TUNED_NOTE])]
    if not labels.allowed(scored).all():
        notes.insert(0, _SITE_NOTE)
    return model, TrainingReport(
        target=split.target,
        seed=seed,
        classes=list(labels.classes),
        trained_slides=len(trained),
        held_out=held_out,
        scores=score_predictions(labels.probabilities(logits, scored), labels.codes(scored)),
        curves=fitted.curves,
        best_epoch=fitted.best_epoch,
        notes=notes,
    )


def train_selector(
    slides: Sequence[SlideRecord],
    bags: Bags,
    split: Split,
    *,
    seed: int = 0,
    on_progress: OnProgress = ignore_progress,
) -> PatchSelector:
    """Train CLAM on bags of the selector's own features."""
    examples = gather_examples(slides, bags, split, seed, portion(on_progress, 0, 0.3))
    fitted = fit_networks(Clam, examples, examples.folds[:1], seed, portion(on_progress, 0.3, 1))
    return PatchSelector(examples.standardiser, fitted.networks[0])


def _discriminant(examples: Examples, positions: Array) -> Discriminant:
    return fit_discriminant(
        examples.summaries[positions],
        examples.codes[positions],
        len(examples.labels.classes),
        [examples.slides[position].hospital for position in positions],
    )


def _held_out_logits(
    examples: Examples, networks: Sequence[AttentionNetwork]
) -> tuple[Array, Array]:
    """The validation slides, and each head's logits for them from models that never saw them."""
    totals = np.zeros((len(examples.slides), len(examples.labels.classes), 2), np.float32)
    votes = np.zeros(len(examples.slides))
    for fold, network in zip(examples.folds, networks, strict=True):
        held, discriminant = fold.validation, _discriminant(examples, fold.train)
        totals[held, :, 0] += [network.attend(examples.bag(position)).logits for position in held]
        totals[held, :, 1] += discriminant.logits(discriminant.embed(examples.summaries[held]))
        votes[held] += 1
    validated = np.flatnonzero(votes)
    return validated, totals[validated] / votes[validated, None, None]
