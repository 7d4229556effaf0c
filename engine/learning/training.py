"""Bags and labels in, a model out. Importing this imports PyTorch."""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.arrays import Array
from engine.learning.attention import AttentionNetwork
from engine.learning.bags import Bags
from engine.learning.discriminant import fit_discriminant
from engine.learning.examinations import Examination, plan_examinations
from engine.learning.examples import Examples, gather_examples
from engine.learning.fitting import Lesson, StopGroup, fit_networks
from engine.learning.model import SlideModel, describe_bags
from engine.learning.networks import AttentionMIL, Clam
from engine.learning.ridge import Ridge, fit_ridge
from engine.learning.scores import score_predictions
from engine.learning.selection import PatchSelector
from engine.learning.splits import Split
from engine.learning.temperature import fit_head_weights
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.slides import SlideRecord
from engine.records.training import HeldOut, TrainingReport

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
) -> tuple[SlideModel, TrainingReport, dict[str, tuple[str, float]]]:
    """Train and calibrate. Score on the test slides or, with none, out of fold.

    Last comes each out-of-fold label with its confidence, by slide id. With no `val` it is from
    one network of the five, so the score tends to be a little under the whole model's.
    """
    examples = gather_examples(slides, bags, split, seed, portion(on_progress, 0, 0.15))
    lessons = [Lesson(fold.train, fold.validation) for fold in examples.folds]
    examinations: list[Examination] = []
    if not len(split.test):
        lessons, examinations = plan_examinations(examples, seed)
    group = {number: fold.validation for number, fold in enumerate(examples.folds)}
    groups = [group, *(examination.group for examination in examinations)]
    fitted, *examined = fit_networks(
        AttentionMIL, examples, lessons, groups, seed, portion(on_progress, 0.15, 1)
    )
    labels, networks = examples.labels, tuple(fitted.networks.values())
    ridges = [_ridge(examples, fold.train) for fold in examples.folds]
    validated, heads = _head_logits(examples, group, fitted.networks, ridges)
    allowed = labels.allowed(examples.slides)
    weights = fit_head_weights(heads, examples.codes[validated], allowed[validated])
    trained = np.unique(np.concatenate([fold.train for fold in examples.folds]))
    taught = examples.summaries[trained], examples.codes[trained], len(labels.classes)
    discriminant, ridge = fit_discriminant(*taught), fit_ridge(*taught)
    model = SlideModel(labels, examples.standardiser, networks, discriminant, weights, ridge)

    held_out: HeldOut = "test"
    out_of_fold = {}
    if examinations:
        held_out = "cross-validation" if len(trained) == len(examples.slides) else "val"
        scored = [examples.slides[at] for one in examinations for at in one.scored]
        probabilities = np.concatenate(
            [
                _examine(examples, one, result.networks, ridges)
                for one, result in zip(examinations, examined, strict=True)
            ]
        )
        probabilities = probabilities[[slide.slide_id not in split.unscored for slide in scored]]
        scored = [slide for slide in scored if slide.slide_id not in split.unscored]
        ids = [slide.slide_id for slide in scored]
        out_of_fold = dict(zip(ids, map(labels.likeliest, probabilities), strict=True))
    else:
        scored = [slides[position] for position in split.test]
        logits = describe_bags(model, (bags[position] for position in split.test)).logits
        probabilities = labels.probabilities(logits, scored)
    report = TrainingReport(
        target=split.target,
        seed=seed,
        classes=list(labels.classes),
        trained_slides=len(trained),
        held_out=held_out,
        scores=score_predictions(probabilities, labels.codes(scored)),
        curves=fitted.curves,
        best_epoch=fitted.best_epoch,
        notes=[*([] if labels.allowed(scored).all() else [_SITE_NOTE]), *split.notes],
    )
    return model, report, out_of_fold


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
    fold = examples.folds[0]
    lessons, groups = [Lesson(fold.train, fold.validation)], [{0: fold.validation}]
    (fitted,) = fit_networks(Clam, examples, lessons, groups, seed, portion(on_progress, 0.3, 1))
    return PatchSelector(examples.standardiser, fitted.networks[0])


def _ridge(examples: Examples, positions: Array) -> Ridge:
    classes = len(examples.labels.classes)
    return fit_ridge(examples.summaries[positions], examples.codes[positions], classes)


def _examine(
    examples: Examples,
    examination: Examination,
    networks: Mapping[int, AttentionNetwork],
    ridges: Sequence[Ridge],
) -> Array:
    """The scored slides' probabilities. Even the labels that a site allows come from others."""
    taught = examples.labels.taught_by([examples.slides[at] for at in examination.known])
    apart = [_ridge(examples, examination.train)] * len(ridges)
    tuning, heads = _head_logits(examples, examination.group, networks, apart)
    weights = fit_head_weights(
        heads, examples.codes[tuning], taught.allowed(examples.slides)[tuning]
    )
    asked = dict.fromkeys(networks, examination.scored)
    logits = _head_logits(examples, asked, networks, ridges)[1] @ weights
    return taught.probabilities(logits, [examples.slides[at] for at in examination.scored])


def _head_logits(
    examples: Examples,
    group: StopGroup,
    networks: Mapping[int, AttentionNetwork],
    ridges: Sequence[Ridge],
) -> tuple[Array, Array]:
    """The group's slides in order, and each head's mean logits for them."""
    totals = np.zeros((len(examples.slides), len(examples.labels.classes), 2), np.float32)
    votes = np.zeros(len(examples.slides))
    for number, held in group.items():
        network = networks[number]
        totals[held, :, 0] += [network.attend(examples.bag(position)).logits for position in held]
        totals[held, :, 1] += ridges[number].logits(examples.summaries[held])
        votes[held] += 1
    validated = np.flatnonzero(votes)
    return validated, totals[validated] / votes[validated, None, None]
