"""A section being drawn: what lies at each pixel, before any stain."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from engine.arrays import Array
from engine.demo import fields


class Material(IntEnum):
    """What a stain can tell apart."""

    COLLAGEN = 0
    MUSCLE = 1
    EPITHELIUM = 2
    LYMPHOID = 3
    MUCIN = 4
    BLOOD = 5


@dataclass(frozen=True)
class Nucleus:
    """A kind of nucleus: its radii in pixels, its darkness, and how much its size varies."""

    long: float
    short: float
    darkness: float
    variation: float = 0.15


class Section:
    """Sections of one seed share a `layout`; each `cut` through it has its own fine `detail`."""

    def __init__(self, size: fields.Size, seed: int, cut: int) -> None:
        self.size, self.cut = size, cut
        self.layout = np.random.default_rng([seed, 0])
        self.detail = np.random.default_rng([seed, 1 + cut])
        self.material = np.zeros(size[::-1], np.uint8)
        self.density = np.zeros(size[::-1], np.float32)
        self.nuclei = np.zeros(size[::-1], np.float32)
        self.outline = self._draw_outline()
        self.depth = fields.blur(fields.depth_in(self.outline), 8)

    def noise(self, scale: float) -> Array:
        """A smooth field that neighbouring sections share."""
        return fields.noise(self.layout, self.size, scale)

    def grain(self, scale: float) -> Array:
        """A smooth field of this section alone."""
        return fields.noise(self.detail, self.size, scale)

    def patches(self, scale: float) -> Array:
        """A shared field with ragged level lines, to be cut at a threshold into regions."""
        field = self.noise(scale) + 0.35 * self.noise(scale / 3) + 0.12 * self.noise(scale / 10)
        return (field - field.mean()) / (field.std() + 1e-6)

    def paint(self, where: Array, material: Material, density: Array | float) -> None:
        """Replace whatever lies under the mask, nuclei included."""
        np.copyto(self.material, np.uint8(material), where=where)
        np.copyto(self.density, density, where=where)
        np.copyto(self.nuclei, 0, where=where)

    def clear(self, where: Array) -> None:
        """Leave bare glass under the mask."""
        self.paint(where, Material.COLLAGEN, 0.0)

    def spots(self, points: Array, kind: Nucleus, axes: Array | None = None) -> Array:
        """An image of ellipses of one kind, along the given unit vectors or else any way."""
        count = len(points)
        if axes is None:
            angles = self.detail.uniform(0, np.pi, count)
            axes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        sizes = 1 + kind.variation * self.detail.uniform(-1.7, 1.7, (count, 1))
        darkness = kind.darkness * self.detail.uniform(0.55, 1.3, count)
        return fields.ellipses(self.size, points, axes, sizes * (kind.long, kind.short), darkness)

    def sow(self, chance: Array, spacing: float, kind: Nucleus, flow: Array | None = None) -> None:
        """Add nuclei with the given chance, lying along the level lines of `flow` if any."""
        points = fields.scatter(self.detail, chance, spacing)
        axes = None if flow is None else fields.along_contours(flow, points)
        self.nuclei += self.spots(points, kind, axes)

    def _draw_outline(self) -> Array:
        width, height = self.size
        x = np.abs(np.linspace(-1, 1, width, dtype=np.float32))
        y = np.abs(np.linspace(-1, 1, height, dtype=np.float32))[:, None]
        squareness = float(self.layout.uniform(1.9, 2.6))
        reach = np.sqrt(x**squareness + y**squareness)
        ragged = 0.1 * self.patches(min(self.size) / 2.5) + 0.005 * self.noise(9)
        # The last term keeps the section clear of the image's border.
        inside = reach + ragged + 0.45 * np.maximum(x**24, y**24) < 0.9
        _, pieces = cv2.connectedComponents(inside.astype(np.uint8))
        return inside & (pieces == pieces[height // 2, width // 2])
