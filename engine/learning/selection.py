"""CLAM's patch selection: only the patches that it attends to go to the main encoder."""

import math
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.learning.attention import AttentionNetwork
from engine.learning.bags import Standardiser

THRESHOLD = 1.0
"""The paper's τ, as a multiple of uniform attention, so that it holds for any number of patches."""
FEWEST_KEPT = 4
SMALLEST_SHARE = 0.1


@dataclass(frozen=True)
class PatchSelector:
    """A trained CLAM network, with one attention branch for each class."""

    standardiser: Standardiser
    network: AttentionNetwork

    def select(self, bag: Array) -> Array:
        """Positions of the patches to keep, by the attention of the class that CLAM predicts."""
        attended = self.network.attend(self.standardiser.apply(bag))
        attention = attended.attention[attended.logits.argmax()]
        above = int((attention >= THRESHOLD / len(bag)).sum())
        kept = max(above, FEWEST_KEPT, math.ceil(SMALLEST_SHARE * len(bag)))
        return np.sort(np.argsort(-attention, kind="stable")[:kept])
