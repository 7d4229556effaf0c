"""From a concept to its model, which is learnt once for each version."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from engine.concepts.background import draw_background
from engine.concepts.features import Features
from engine.concepts.model import Model, learn
from engine.concepts.pixel_features import PixelFeatures
from engine.concepts.stored_features import StoredFeatures
from engine.concepts.versions import in_order, patients_of, version_of
from engine.errors import SlideScoutError
from engine.naming import short_digest
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records.concepts import FEWEST_PATIENTS, Accuracy, Example
from engine.sets.opened import OpenSets
from engine.store.concepts import ConceptRow, ConceptTables

_RESAMPLES = 2000


class Learner:
    """Concepts are learnt on the set that finds similar tissue."""

    def __init__(self, open_sets: OpenSets, tables: ConceptTables) -> None:
        self._open_sets, self.tables = open_sets, tables
        self._unpacked = lru_cache(32)(Model.unpacked)

    def stored_features(self) -> StoredFeatures:
        """Those that find and estimate, with no slide opened."""
        return StoredFeatures(self._open_sets.similar(), self.tables)

    def finest_features(self) -> Features:
        """Those that measure. Imported features have nothing finer than themselves."""
        searched = self._open_sets.similar()
        return (PixelFeatures if searched.kind.from_pixels else StoredFeatures)(
            searched, self.tables
        )

    def redraw(self, name: str) -> ConceptRow:
        """The concept with counter-examples from the archive that suit its examples now."""
        features, concept = self.stored_features(), self.tables.named(name)
        drawn = draw_background(features, concept)
        if set(drawn) != {one for one in concept.examples if one.source == "archive"}:
            self.tables.draw(concept, drawn, features.searched.snapshot.slides)
        return self.tables.named(name)

    def ready(self, name: str) -> ConceptRow:
        """The concept, with counter-examples again if they have gone with their slides."""
        concept = self.tables.named(name)
        crossed = any(one.verdict == "unlike" for one in concept.examples)
        return concept if crossed else self.redraw(name)

    def learnable(self, name: str) -> ConceptRow:
        """The same for learning from pixels. No slide that nobody marked may hold that up."""
        concept, features = self.ready(name), self.finest_features()
        if not features.searched.kind.from_pixels or self.has_learnt(features, concept):
            return concept
        drawn = {e: e.place.slide_id for e in concept.examples if e.source == "archive" and e.place}
        away = set(filter(features.pictures.why_unreadable, set(drawn.values())))
        # With none at hand, the error will name a file that is missing.
        if away and (left := [one for one, slide_id in drawn.items() if slide_id not in away]):
            self.tables.draw(concept, left, features.searched.snapshot.slides)
        return self.tables.named(name)

    def has_learnt(self, features: Features, concept: ConceptRow) -> bool:
        """Whether `model` would come at once."""
        return self.tables.model(concept, _recipe(features, concept)) is not None

    def model(
        self, features: Features, concept: ConceptRow, on_progress: OnProgress = ignore_progress
    ) -> Model:
        """Its `held_out` and `areas` follow the order of `teaching`."""
        examples, slides = teaching(features, concept), features.searched.snapshot.slides
        patients, recipe = patients_of(examples, slides), _recipe(features, concept)
        if (packed := self.tables.model(concept, recipe)) is None:
            samples = []
            for one in features.samples(examples):
                samples.append(one)
                on_progress(Progress(len(samples) / len(examples), f"Learning {concept.name}"))
            shown = {e.verdict for e, one in zip(examples, samples, strict=True) if len(one.rows)}
            _require_both(concept.name, "like" in shown, "unlike" in shown)
            packed = learn(features, examples, samples, patients, concept.threshold).packed()
            taught = {one.place.slide_id for one in examples if one.place}
            self.tables.keep_model(
                concept, features.name, recipe, packed, {n: slides[n] for n in taught}
            )
        return self._unpacked(packed)

    def accuracy(
        self,
        features: Features,
        concept: ConceptRow,
        on_progress: OnProgress,
        may_learn: bool = True,
    ) -> Accuracy | None:
        """Against the user's own counter-examples, if they come from enough patients."""
        examples, slides = teaching(features, concept), features.searched.snapshot.slides
        patients = np.array(patients_of(examples, slides))
        verdicts = np.array([one.verdict for one in examples])
        given = np.array([one.source != "archive" for one in examples], bool)
        liked, unliked = verdicts == "like", verdicts == "unlike"
        against_archive = len(set(patients[unliked & given])) < FEWEST_PATIENTS
        unliked &= given | against_archive
        by_slide = any(one.place and not slides[one.place.slide_id].patient for one in examples)
        fewest = min(len(set(patients[side])) for side in (liked, unliked))
        if fewest < FEWEST_PATIENTS:
            return Accuracy(fewest, by_slide=by_slide)
        if not (may_learn or self.has_learnt(features, concept)):
            return None
        model = self.model(features, concept, on_progress)
        owner = np.unique(patients, return_inverse=True)[1]
        right = np.where(liked, model.held_out, 1 - model.held_out)
        rates, resampled = [], []
        chance = np.random.default_rng(0)
        for side in (liked, unliked):
            hits, area = (np.bincount(owner, model.areas * side * part) for part in (right, 1))
            hits, area = hits[area > 0], area[area > 0]
            rates.append(float(hits.sum() / area.sum()))
            # Unlike drawing patients again, this gives an interval for as few as three.
            weights = chance.exponential(size=(_RESAMPLES, len(area)))
            resampled.append(weights @ hits / (weights @ area))
        low, high = np.quantile(np.mean(resampled, axis=0), [0.025, 0.975]).tolist()
        counted = len(set(patients[(liked | unliked) & given]))
        known = Accuracy(counted, rates[0], rates[1], (low, high))
        return replace(known, against_archive=against_archive, by_slide=by_slide)


def teaching(features: Features, concept: ConceptRow) -> Sequence[Example]:
    """The examples in an order that does not depend on when each was given, slide by slide."""
    for example in concept.examples:
        if example.place and example.source != "archive":
            features.searched.position(example.place.slide_id)
    return in_order(filter(features.sees, concept.examples))


def _recipe(features: Features, concept: ConceptRow) -> str:
    told = features.recipe, version_of(concept, features.searched.snapshot.slides)
    return short_digest(repr(told).encode())


def _require_both(name: str, liked: bool, unliked: bool) -> None:
    if not liked:
        raise SlideScoutError(f"The concept {name!r} has no example. Mark some tissue as it.")
    if not unliked:
        raise SlideScoutError(
            f"The archive has no other tissue to tell {name!r} from. Mark some that it is not."
        )
