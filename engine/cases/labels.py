"""The labels that a model can predict, and which of them each anatomical site allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from engine.arrays import Array
from engine.naming import folded
from engine.records import SlideRecord

UNSURE_BELOW = 0.7


@dataclass(frozen=True)
class Prediction:
    """A model's opinion of one slide, which is never stored among its confirmed labels."""

    label: str
    confidence: float


@dataclass(frozen=True)
class LabelSpace:
    """The `classes` of the column `target`. `possible` is (sites, classes)."""

    target: str
    classes: tuple[str, ...]
    sites: tuple[str, ...]
    possible: Array

    def codes(self, slides: Sequence[SlideRecord]) -> Array:
        """Each slide's confirmed label as a position in `classes`, or -1."""
        code = {name: position for position, name in enumerate(self.classes)}
        return np.array([code.get(slide.value(self.target) or "", -1) for slide in slides], int)

    def allowed(self, slides: Sequence[SlideRecord]) -> Array:
        """Which classes each slide's site allows. An unknown site allows them all."""
        row = {site: position for position, site in enumerate(self.sites)}
        table = np.vstack([self.possible, np.ones(len(self.classes), bool)])
        return table[[row.get(folded(slide.site), -1) for slide in slides]]

    def probabilities(self, logits: Array, slides: Sequence[SlideRecord]) -> Array:
        """Each slide's probability of each class, narrowed to its site."""
        return softmax(np.where(self.allowed(slides), logits, -np.inf), axis=1).astype(np.float32)

    def prediction(self, probabilities: Array) -> Prediction:
        """The likeliest class of one slide."""
        best = int(probabilities.argmax())
        return Prediction(self.classes[best], float(probabilities[best]))


def label_space(slides: Sequence[SlideRecord], target: str) -> LabelSpace:
    """What these labelled slides teach. A label never seen with a site is possible at any."""
    seen = {(folded(slide.site), slide.value(target) or "") for slide in slides}
    classes = sorted({name for _, name in seen})
    sites = sorted({site for site, _ in seen if site})
    placed = {name for site, name in seen if site}
    possible = [[(site, name) in seen or name not in placed for name in classes] for site in sites]
    table = np.array(possible, bool).reshape(len(sites), len(classes))
    return LabelSpace(target, tuple(classes), tuple(sites), table)
