"""The encoders worth trying for similar tissue, and how long one would take on this machine."""

import time
from dataclasses import dataclass
from functools import cache

import numpy as np

from engine.encoders.table import EncoderSpec

_SHARE_OF_BEST_PACE = 0.5
"""Attention over whole tiles, margins, and the steps between products take the rest."""


@dataclass(frozen=True)
class Offer:
    """An encoder's usual name, the size of its weights, and whether it learnt on tissue."""

    title: str
    megabytes: int
    pathology: bool = True


OFFERED = {
    "resnet18": Offer("ResNet-18", 47, pathology=False),
    "resnet18-ciga": Offer("Ciga's ResNet-18", 46),
    "lunit-dino": Offer("Lunit DINO", 87),
    "kaiko": Offer("Kaiko", 87),
    "dinov2-small": Offer("DINOv2 small", 88, pathology=False),
    "phikon": Offer("Phikon", 346),
    "hibou-b": Offer("Hibou-B", 343),
    "h0-mini": Offer("H0-mini", 343),
    "uni": Offer("UNI", 1213),
    "virchow2": Offer("Virchow2", 2525),
    "uni2-h": Offer("UNI2-h", 2726),
    "prov-gigapath": Offer("Prov-GigaPath", 4540),
    "midnight": Offer("Midnight", 4546),
    "h-optimus-0": Offer("H-optimus-0", 4539),
}
"""By the table's names, quickest first."""


def cpu_seconds(spec: EncoderSpec, patches: float) -> float:
    """Estimate the time that the pixels of so many 224 px patches take."""
    return patches * spec.cost / (_SHARE_OF_BEST_PACE * best_pace())


@cache
def best_pace() -> float:
    """Billions of multiply-adds a second in matrix products, which are most of the work."""
    side, seconds = 384, []
    matrix = np.ones((side, side), np.float32)
    for _ in range(40):  # Short, so that one of them has the processor to itself.
        started = time.perf_counter()
        np.matmul(matrix, matrix)
        seconds.append(time.perf_counter() - started)
    return side**3 / 1e9 / min(seconds)
