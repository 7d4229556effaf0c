"""Kernel ridge regression from a bag's mean and spread to its label.

Random Fourier features (Rahimi and Recht 2007) stand in for the Gaussian kernel, so the model
holds no slide's vector and does not grow with the archive.
"""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array

_FREQUENCIES = 2048
_PENALTY = 0.05


@dataclass(frozen=True)
class Ridge:
    """`weights` is (twice the frequencies, classes)."""

    frequencies: Array
    weights: Array

    def logits(self, summaries: Array) -> Array:
        """Each class's score, on no scale until it is calibrated."""
        return _waves(summaries @ self.frequencies) @ self.weights


def fit_ridge(summaries: Array, codes: Array, classes: int) -> Ridge:
    """Fit with each class counting equally, and a kernel as wide as the slides are spread."""
    spread = max(float(np.sqrt(summaries.var(axis=0).sum())), 1e-6)
    shape = summaries.shape[1], _FREQUENCIES
    frequencies = np.random.default_rng(0).standard_normal(shape, np.float32) / spread
    counts = np.bincount(codes)
    balance = np.sqrt(len(codes) / np.count_nonzero(counts) / counts[codes])[:, None]
    targets = balance * (np.eye(classes)[codes] - 1 / classes)
    # One solution, by whichever system is smaller.
    width = 2 * _FREQUENCIES
    if len(codes) < width:
        waves = balance * _waves(summaries @ frequencies)
        weights = waves.T @ np.linalg.solve(
            waves @ waves.T + _PENALTY * np.eye(len(codes)), targets
        )
    else:
        products, fitted = _PENALTY * np.eye(width), np.zeros((width, classes))
        for rows in np.array_split(np.arange(len(codes)), len(codes) // width):
            waves = balance[rows] * _waves(summaries[rows] @ frequencies)
            products += waves.T @ waves
            fitted += waves.T @ targets[rows]
        weights = np.linalg.solve(products, fitted)
    return Ridge(frequencies, weights.astype(np.float32))


def _waves(phases: Array) -> Array:
    return np.hstack([np.cos(phases), np.sin(phases)]) / _FREQUENCIES**0.5
