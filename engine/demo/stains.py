"""Turning a drawn section into colour, by the Beer-Lambert law."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.demo.section import Material, Section

Colour = tuple[int, int, int]
GLASS = 244


@dataclass(frozen=True)
class Stain:
    """The colour that nuclei and each material take at their usual density."""

    name: str
    nuclei: Colour
    materials: Mapping[Material, Colour]


HAEMATOXYLIN_EOSIN = Stain(
    "H&E",
    nuclei=(105, 80, 160),
    materials={
        Material.COLLAGEN: (224, 160, 200),
        Material.MUSCLE: (210, 128, 178),
        Material.EPITHELIUM: (186, 122, 180),
        Material.LYMPHOID: (210, 168, 208),
        Material.MUCIN: (216, 204, 228),
        Material.BLOOD: (200, 78, 124),
    },
)
TRICHROME = Stain(
    "trichrome",
    nuclei=(125, 85, 125),
    materials={
        Material.COLLAGEN: (128, 160, 208),
        Material.MUSCLE: (190, 98, 128),
        Material.EPITHELIUM: (190, 124, 158),
        Material.LYMPHOID: (200, 174, 200),
        Material.MUCIN: (204, 216, 232),
        Material.BLOOD: (200, 56, 70),
    },
)


def apply_stain(section: Section, stain: Stain) -> Pixels:
    """Colour the section; strength and hue differ from slide to slide, as between laboratories."""
    rng = section.detail
    counterstain = rng.uniform(0.8, 1.2) * rng.uniform(0.88, 1.12, 3)
    nuclear = rng.uniform(0.85, 1.15) * rng.uniform(0.93, 1.07, 3)
    palette = np.stack([_absorbance(stain.materials[material]) for material in Material])
    thickness = (1 + 0.05 * section.grain(260) + 0.1 * section.grain(1.6)) * section.outline
    absorbed = np.take((palette * counterstain).astype(np.float32), section.material, axis=0)
    absorbed *= (section.density * thickness)[..., None]
    chromatin = np.minimum(section.nuclei, 1.5) * thickness
    absorbed += cv2.merge([chromatin * float(part) for part in _absorbance(stain.nuclei) * nuclear])
    light = cv2.GaussianBlur(cv2.exp(-np.maximum(absorbed, 0)), (3, 3), 0.45)
    return cv2.convertScaleAbs(light, alpha=GLASS)


def recoloured(pixels: Pixels, gamma: tuple[float, float, float]) -> Pixels:
    """Raise each colour channel to its power, as another scanner or screen does."""
    return np.rint(255 * (pixels / 255) ** gamma).astype(np.uint8)


def _absorbance(colour: Colour) -> Array:
    return -np.log(np.array(colour) / GLASS)
