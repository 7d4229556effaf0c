"""A trained gated attention network, run in NumPy so that a search never imports PyTorch."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from engine.arrays import Array


@dataclass(frozen=True)
class Attended:
    """`attention` is (branches, patches) and sums to one; `hidden` is (branches, hidden width)."""

    attention: Array
    hidden: Array
    logits: Array


@dataclass(frozen=True)
class AttentionNetwork:
    """AttentionMIL has one attention branch for all classes; CLAM has one for each class."""

    hidden_weight: Array
    hidden_bias: Array
    gate_weight: Array
    gate_bias: Array
    score_weight: Array
    classifier_weight: Array
    classifier_bias: Array

    def attend(self, patches: Array) -> Attended:
        """Weigh and classify one standardised bag."""
        hidden = np.maximum(patches @ self.hidden_weight.T + self.hidden_bias, 0)
        content, gate = np.split(hidden @ self.gate_weight.T + self.gate_bias, 2, axis=1)
        attention = softmax(self.score_weight @ (np.tanh(content) * expit(gate)).T, axis=1)
        pooled = attention @ hidden
        logits = (pooled * self.classifier_weight).sum(axis=1) + self.classifier_bias
        return Attended(attention, pooled, logits)
