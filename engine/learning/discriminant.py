"""A linear discriminant on each bag's mean and spread: the space in which slides are compared."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array

_SHRINKAGE = 0.3


@dataclass(frozen=True)
class Discriminant:
    """`whitening` shrinks what varies within a label; `centroids` are the classes after it."""

    centre: Array
    whitening: Array
    centroids: Array

    def embed(self, summaries: Array) -> Array:
        """Bag summaries in the whitened space."""
        return (summaries - self.centre) @ self.whitening

    def logits(self, embedded: Array) -> Array:
        """Nearness to each class, with all classes taken as equally likely."""
        return embedded @ self.centroids.T - 0.5 * np.square(self.centroids).sum(axis=1)


def summarise(patches: Array) -> Array:
    """The mean and the deviation of each feature of a standardised bag."""
    return np.concatenate([patches.mean(axis=0), patches.std(axis=0)])


def class_means(values: Array, codes: Array, classes: int) -> Array:
    """The mean row of each class, or zeros for a class that has none."""
    members = np.eye(classes, dtype=np.float32)[codes]
    return members.T @ values / np.maximum(members.sum(axis=0), 1)[:, None]


def fit_discriminant(summaries: Array, codes: Array, classes: int) -> Discriminant:
    """Fit in closed form."""
    centre = summaries.mean(axis=0)
    means = class_means(summaries - centre, codes, classes)
    residuals = (summaries - centre - means[codes]).astype(np.float64)
    noise = residuals.T @ residuals / len(residuals)
    variances, directions = np.linalg.eigh(noise)
    floor = max(_SHRINKAGE * float(variances.mean()), 1e-6)
    whitening = (directions / np.sqrt(np.maximum(variances, 0) + floor)).astype(np.float32)
    return Discriminant(centre, whitening, means @ whitening)
