"""Which slides a model learns from, is tuned on and is scored on. No patient plays two parts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.learning.labels import label_key, stated
from engine.limits import check_seed
from engine.naming import folded
from engine.notes import Remedy
from engine.records.slides import SlideRecord, spellings
from engine.wording import some_of

FOLDS = 5
_TUNING_FOLDS = 8
_TRAIN, _VALIDATION, _UNUSED, _TEST = range(4)


@dataclass(frozen=True)
class Fold:
    """Positions of the slides that one network learns from, and of those that stop it."""

    train: Array
    validation: Array


@dataclass(frozen=True)
class Split:
    """One fold for each network of the ensemble, and the `test` slides, which none of them sees.

    The `unscored` slides, by id, count in no figure.
    """

    target: str
    folds: tuple[Fold, ...]
    test: Array
    notes: tuple[str, ...] = ()
    unscored: Collection[str] = ()

    @property
    def train(self) -> Array:
        """Positions of the slides that any network learns from."""
        return np.unique(np.concatenate([fold.train for fold in self.folds]))

    @property
    def validation(self) -> Array:
        """Positions of the slides that any network is validated on."""
        return np.unique(np.concatenate([fold.validation for fold in self.folds]))


def split_slides(slides: Sequence[SlideRecord], target: str, seed: int) -> Split:
    """Honour the `split` column. Where it names no validation slides, cross-validate."""
    check_seed(seed)
    parts = _parts(slides)
    labels = np.array([label_key(slide, target) for slide in slides], str)
    train, validation, test = (
        np.flatnonzero((labels != "") & (parts == p)) for p in (_TRAIN, _VALIDATION, _TEST)
    )
    _require_enough([slides[position] for position in train.tolist()], target, slides)
    validation = validation[np.isin(labels[validation], labels[train])]
    notes = _notes(slides, target, parts, train)
    if len(set(labels[validation])) > 1:
        return Split(target, (Fold(train, validation),) * FOLDS, test, notes)
    folds = patient_folds(slides, np.union1d(train, validation), target, seed)
    return Split(target, folds, test, notes)


def with_one_fold(split: Split, slides: Sequence[SlideRecord], seed: int) -> Split:
    """The split for a single network, which must learn every label that it is validated on."""
    fold = split.folds[0]
    taught = {label_key(slides[position], split.target) for position in fold.train}
    if any(label_key(slides[position], split.target) not in taught for position in fold.validation):
        fold = inner_fold(slides, np.union1d(fold.train, fold.validation), split.target, seed)
    return replace(split, folds=(fold,))


def unseen(
    slides: Sequence[SlideRecord], positions: Array, seen: Collection[str]
) -> tuple[Array, list[str]]:
    """Those positions, less the slides whose patients taught the features, and a note on them."""
    kept = positions[[slides[position].slide_id not in seen for position in positions]]
    if len(kept) == len(positions):
        return kept, []
    if not len(kept):
        raise SlideScoutError(
            "No patient is left to score: the fine-tuned encoder or CLAM behind these features "
            "learnt from them all. Add new patients to the split `test`, or make the set again."
        )
    return kept, [
        f"{len(positions) - len(kept):,} slides are not scored, because the fine-tuned encoder or "
        "CLAM behind these features learnt from their patients."
    ]


def scoring_unseen(split: Split, slides: Sequence[SlideRecord], seen: Collection[str]) -> Split:
    """The same split, scored only on patients who did not teach the features."""
    tested = any(slides[position].slide_id not in seen for position in split.test)
    asked = split.test if tested else np.union1d(split.test, split.validation)
    kept, notes = unseen(slides, asked, seen)
    test = np.intersect1d(split.test, kept)
    return replace(split, test=test, notes=(*split.notes, *notes), unscored=seen)


def inner_fold(slides: Sequence[SlideRecord], train: Array, target: str, seed: int) -> Fold:
    """Some of those patients only stop the training. If none can be spared, all do both."""
    tuning = _tuning_slides(slides, train, target, seed)
    return Fold(np.setdiff1d(train, tuning), tuning if len(tuning) else train)


def patient_folds(
    slides: Sequence[SlideRecord], positions: Array, target: str, seed: int, folds: int = FOLDS
) -> tuple[Fold, ...]:
    """Deal the patients of those slides into folds, spreading each label evenly."""
    patients: defaultdict[str, list[int]] = defaultdict(list)
    for position in np.random.default_rng(seed).permutation(positions):
        patients[slides[position].patient_key].append(int(position))
    held: list[list[int]] = [[] for _ in range(folds)]
    counts: list[Counter[str]] = [Counter() for _ in range(folds)]
    for own in sorted(patients.values(), key=len, reverse=True):
        labels = [label_key(slides[position], target) for position in own]
        crowding = [sum(count[label] for label in labels) for count in counts]
        emptiest = int(np.lexsort(([len(fold) for fold in held], crowding))[0])
        held[emptiest] += own
        counts[emptiest].update(labels)
    return tuple(Fold(np.setdiff1d(positions, fold), np.sort(fold)) for fold in held if fold)


def _tuning_slides(
    slides: Sequence[SlideRecord], positions: Array, target: str, seed: int
) -> Array:
    """A few patients of those slides to set aside, such that the rest still teach every label."""

    def labels(chosen: Array) -> set[str]:
        return {label_key(slides[position], target) for position in chosen}

    folds = patient_folds(slides, positions, target, seed, _TUNING_FOLDS)
    spare = [fold.validation for fold in folds if labels(fold.train) == labels(positions)]
    return max(spare, key=lambda chosen: len(labels(chosen)), default=positions[:0])


def testing_slides(slides: Sequence[SlideRecord]) -> set[str]:
    """Ids of the slides that nothing may learn from: the `test` split, and its patients' others."""
    parts = zip(slides, _parts(slides), strict=True)
    return {slide.slide_id for slide, part in parts if part == _TEST}


def stated_side(slide: SlideRecord) -> str:
    """The slide's split, under one name however it is spelt. It is empty where none is stated."""
    name, sides = label_key(slide, "split"), {_TRAIN: "train", _VALIDATION: "val", _TEST: "test"}
    return name and sides.get(_stated_part(slide), name)


def stated_splits(slides: Sequence[SlideRecord]) -> dict[str, str]:
    """`train`, `val`, `unused` or `test`, by id, for the slides whose `split` is given."""
    names = "train", "val", "unused", "test"
    return {s.slide_id: names[_stated_part(s)] for s in slides if label_key(s, "split")}


def _stated_part(slide: SlideRecord) -> int:
    name = label_key(slide, "split")
    if name.startswith(("test", "holdout", "held")):
        return _TEST
    if name.startswith(("val", "dev")):
        return _VALIDATION
    return _TRAIN if not name or name.startswith("train") else _UNUSED


def _parts(slides: Sequence[SlideRecord]) -> Array:
    """Each slide's part: the most guarded one that any slide of its patient has, unless unused."""
    strictest: defaultdict[str, int] = defaultdict(int)
    for slide in slides:
        strictest[slide.patient_key] = max(strictest[slide.patient_key], _stated_part(slide))
    parts = [
        _UNUSED if _stated_part(slide) == _UNUSED else strictest[slide.patient_key]
        for slide in slides
    ]
    return np.array(parts, int)


def _patients_by_label(slides: Sequence[SlideRecord], target: str) -> Counter[str]:
    spelt = spellings(stated(slide, target) for slide in slides)
    pairs = {(spelt[label_key(slide, target)], slide.patient_key) for slide in slides}
    return Counter(label for label, _ in sorted(pairs))


def _require_enough(
    training: Sequence[SlideRecord], target: str, slides: Sequence[SlideRecord]
) -> None:
    patients = _patients_by_label(training, target)
    if sum(count >= 2 for count in patients.values()) >= 2:
        return
    if patients:
        listed = ", ".join(f"{label!r}: {count}" for label, count in patients.most_common(5))
        found = f"the patients to train on are {listed}"
    elif any(stated(slide, target) for slide in slides):
        found = "every labelled patient is in a split other than `train`"
    else:
        others = sorted({name for slide in slides for name in slide.columns} - {"split"})
        found = "no slide has one" + (f" (other columns: {', '.join(others)})" if others else "")
    raise SlideScoutError(
        f"Training needs at least 2 different labels in the column {target!r}, with 2 or more "
        f"patients each, but {found}. Search works without labels.",
        Remedy.ADD_LABELS,
    )


def _notes(
    slides: Sequence[SlideRecord], target: str, parts: Array, train: Array
) -> tuple[str, ...]:
    notes = []
    if moved := sum(_stated_part(slide) != part for slide, part in zip(slides, parts, strict=True)):
        notes.append(f"{moved} slides were held out because their patient is outside `train`.")
    if unknown := [slide.columns["split"] for slide in slides if _stated_part(slide) == _UNUSED]:
        notes.append(
            f"{len(unknown)} slides were neither learnt from nor scored, because their split "
            f"({some_of(sorted(spellings(unknown).values()))}) is not `train`, `val` or `test`."
        )
    training = [slides[position] for position in train]
    if not any(slide.patient for slide in training):
        notes.append("Patients are unknown, so held-out patients could only mean held-out slides.")
    patients = _patients_by_label(training, target)
    if rare := [label for label, count in patients.items() if count == 1]:
        notes.append(f"Learnt from one patient only, so unreliable: {', '.join(rare[:10])}.")
    spelt = spellings(stated(slide, target) for slide in slides)
    if untaught := sorted(spelt[key] for key in spelt.keys() - map(folded, patients)):
        notes.append(f"On no training slide, so never predicted: {', '.join(untaught[:10])}.")
    return tuple(notes)
