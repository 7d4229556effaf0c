"""The slide model: from a bag to fixed-length vectors and a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Array
from engine.learning.attention import AttentionNetwork
from engine.learning.bags import Standardiser, weighted_sum
from engine.learning.discriminant import Discriminant, summarise
from engine.learning.labels import LabelSpace
from engine.learning.ridge import Ridge


@dataclass(frozen=True)
class Descriptions:
    """What the bank holds of slides, one row each.

    `pooled` is the paper's Z, the attention-weighted sum of the encoder's features, or their mean
    without a model. `embedding` is what `auto` compares. Without a model, it and `logits` have no
    columns.
    """

    pooled: Array
    embedding: Array
    logits: Array

    def take(self, rows: Sequence[int] | Array) -> "Descriptions":
        """Those slides' rows."""
        return Descriptions(self.pooled[rows], self.embedding[rows], self.logits[rows])


@dataclass(frozen=True)
class SlideModel:
    """An ensemble of AttentionMIL networks and a ridge regression, mixed by `head_weights`.

    A model stored by release 1 has no `ridge`: its discriminant votes in that place.
    """

    labels: LabelSpace
    standardiser: Standardiser
    networks: tuple[AttentionNetwork, ...]
    discriminant: Discriminant
    head_weights: Array
    ridge: Ridge | None

    def describe(self, bag: Array) -> Descriptions:
        """One slide's vectors and calibrated logits."""
        patches = self.standardiser.apply(bag)
        attended = [network.attend(patches) for network in self.networks]
        attention = np.mean([one.attention[0] for one in attended], axis=0)
        summary = summarise(patches)
        embedding = self.discriminant.embed(summary)
        heads = [
            np.mean([one.logits for one in attended], axis=0),
            self.ridge.logits(summary) if self.ridge else self.discriminant.logits(embedding),
        ]
        logits = self.head_weights @ np.array(heads)
        return Descriptions(weighted_sum(bag, attention)[None], embedding[None], logits[None])

    def attention(self, bag: Array) -> Array:
        """Each patch's share of the slide's vector."""
        patches = self.standardiser.apply(bag)
        return np.mean([network.attend(patches).attention[0] for network in self.networks], axis=0)

    def as_in_paper(self) -> "SlideModel":
        """CLEAR-WSI's own model: one AttentionMIL network gives both Z and the label."""
        return replace(self, networks=self.networks[:1], head_weights=np.array([1, 0], np.float32))


def describe_bags(model: SlideModel | None, bags: Iterable[Array]) -> Descriptions:
    """Describe one bag or more; with no model, by their means."""
    return joined([model.describe(bag) if model else _mean_pooled(bag) for bag in bags])


def joined(parts: Sequence[Descriptions]) -> Descriptions:
    """The rows of all the parts, in order."""
    return Descriptions(
        np.concatenate([part.pooled for part in parts]),
        np.concatenate([part.embedding for part in parts]),
        np.concatenate([part.logits for part in parts]),
    )


def _mean_pooled(bag: Array) -> Descriptions:
    nothing = np.zeros((1, 0), np.float32)
    mean = weighted_sum(bag, np.full(len(bag), 1 / len(bag)))
    return Descriptions(mean[None], nothing, nothing)
