"""The labels that a model can predict, and which of them each anatomical site allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from engine.arrays import Array
from engine.naming import folded, is_missing
from engine.records.slides import SlideRecord, spellings

DEFAULT_TARGET = "label"


def stated(slide: SlideRecord, column: str) -> str | None:
    """The slide's value in a label column, unless that is blank or only says "not known"."""
    value = slide.value(column)
    return None if is_missing(value, column) else value


def label_key(slide: SlideRecord, column: str) -> str:
    """That value in the form that is compared. It is empty where none is stated."""
    return folded(stated(slide, column))


@dataclass(frozen=True)
class LabelSpace:
    """The `classes` of the column `target`. `possible` is (sites, classes)."""

    target: str
    classes: tuple[str, ...]
    sites: tuple[str, ...]
    possible: Array

    def codes(self, slides: Sequence[SlideRecord]) -> Array:
        """Each slide's confirmed label as a position in `classes`, or -1."""
        code = {folded(name): position for position, name in enumerate(self.classes)}
        return np.array([code.get(label_key(slide, self.target), -1) for slide in slides], int)

    def allowed(self, slides: Sequence[SlideRecord]) -> Array:
        """Which classes each slide's site allows. An unknown site allows them all."""
        return self.allowed_at([label_key(slide, "site") for slide in slides])

    def allowed_at(self, sites: Sequence[str]) -> Array:
        """The same for folded sites."""
        row = {site: position for position, site in enumerate(self.sites)}
        table = np.vstack([self.possible, np.ones(len(self.classes), bool)])
        return table[[row.get(site, -1) for site in sites]]

    def probabilities(self, logits: Array, slides: Sequence[SlideRecord]) -> Array:
        """Each slide's probability of each class, narrowed to its site."""
        return self.narrowed(logits, self.allowed(slides))

    def narrowed(self, logits: Array, allowed: Array) -> Array:
        """Each slide's probability of each class that it is `allowed`."""
        return softmax(np.where(allowed, logits, -np.inf), axis=1).astype(np.float32)

    def likeliest(self, probabilities: Array) -> tuple[str, float]:
        """The likeliest class of one slide, and its probability."""
        best = int(probabilities.argmax())
        return self.classes[best], float(probabilities[best])

    def taught_by(self, slides: Sequence[SlideRecord]) -> "LabelSpace":
        """The same classes, each possible only where these labelled slides show it to be."""
        seen = {(label_key(slide, "site"), label_key(slide, self.target)) for slide in slides}
        sites = sorted({site for site, _ in seen if site})
        placed = {name for site, name in seen if site}
        names = [folded(name) for name in self.classes]
        possible = [
            [(site, name) in seen or name not in placed for name in names] for site in sites
        ]
        table = np.array(possible, bool).reshape(len(sites), len(names))
        return LabelSpace(self.target, self.classes, tuple(sites), table)


def label_space(slides: Sequence[SlideRecord], target: str) -> LabelSpace:
    """What these labelled slides teach. A label never seen with a site is possible at any."""
    classes = sorted(spellings(stated(slide, target) for slide in slides).values())
    untaught = LabelSpace(target, tuple(classes), (), np.empty((0, len(classes)), bool))
    return untaught.taught_by(slides)
