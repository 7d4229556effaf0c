"""Who is in the demo, and their slides and label table."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from engine.arrays import Pixels
from engine.demo import fields
from engine.demo.pyramids import write_pyramid
from engine.demo.stains import GLASS, HAEMATOXYLIN_EOSIN, TRICHROME, Stain, recoloured
from engine.demo.subtypes import SUBTYPES
from engine.demo.tissue import MPP, draw_tissue
from engine.files import replacing

SLIDES_FOLDER = "demo-slides"
_PATIENTS_PER_SUBTYPE = 5
_HOSPITALS = ("Hospital A", "Hospital B", "Hospital C")
_SIZES = ((1600, 1200), (1760, 1120), (1520, 1280), (1680, 1160))
_PATIENTS_WITH_SECOND_STAIN = (1, 6, 11, 21)


@dataclass(frozen=True)
class DemoSlide:
    """One section of a patient, whose number seeds the drawing."""

    number: int
    subtype: str
    cut: int = 0
    stain: Stain = HAEMATOXYLIN_EOSIN

    @property
    def patient(self) -> str:
        """The patient's id, such as `colon-01`."""
        return f"{SUBTYPES[self.subtype].site.replace(' ', '-')}-{self.number:02}"

    @property
    def name(self) -> str:
        """The slide's id, such as `colon-01-HE`."""
        return f"{self.patient}-{self.stain.name.replace('&', '')}"

    @property
    def size(self) -> fields.Size:
        """The slide's width and height."""
        return _SIZES[self.number % len(_SIZES)]

    def path_in(self, folder: Path) -> Path:
        """The slide's file."""
        return folder / f"{self.name}.tif"

    def draw(self) -> Pixels:
        """The slide's level 0, the same every time."""
        pixels = draw_tissue(self.subtype, self.size, self.number, cut=self.cut, stain=self.stain)
        return _remount(pixels, np.random.default_rng(self.number)) if self.cut else pixels

    def write(self, folder: Path) -> None:
        """Draw the slide into its file."""
        write_pyramid(self.path_in(folder), self.draw(), MPP)


@dataclass(frozen=True, kw_only=True)
class Rescan(DemoSlide):
    """The `original`'s glass, put the other way round into another scanner, and misfiled."""

    original: DemoSlide

    def draw(self) -> Pixels:
        """The original's pixels, turned and a little warmer."""
        return recoloured(_turned(self.original.draw(), 165), gamma=(0.85, 1.05, 1.15))


# The original is far down every example's hits, and no concept is taught on it.
RESCAN = Rescan(31, "ductal carcinoma", original=DemoSlide(18, "lobular carcinoma"))


def cohort() -> list[DemoSlide]:
    """One H&E slide a patient, and for a few patients the next section in trichrome."""
    subtypes = [subtype for subtype in SUBTYPES for _ in range(_PATIENTS_PER_SUBTYPE)]
    slides = [DemoSlide(number, subtype) for number, subtype in enumerate(subtypes, 1)]
    return slides + [
        replace(slide, cut=1, stain=TRICHROME)
        for slide in slides
        if slide.number in _PATIENTS_WITH_SECOND_STAIN
    ]


def write_label_table(path: Path, slides: list[DemoSlide]) -> None:
    """Write the table as a laboratory would supply it."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["slide_id", "patient", "site", "hospital", "label", "stain"])
        for slide in slides:
            site = SUBTYPES[slide.subtype].site
            hospital = _HOSPITALS[slide.number % len(_HOSPITALS)]
            table.writerow(
                [slide.name, slide.patient, site, hospital, slide.subtype, slide.stain.name]
            )


def _remount(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Stretch and turn a section, as floating it onto new glass does."""
    angle = rng.choice([-1, 1]) * rng.uniform(8, 20)
    return _turned(fields.wobble(rng, pixels, scale=400, reach=4), angle)


def _turned(pixels: Pixels, angle: float) -> Pixels:
    width, height = fields.size_of(pixels)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    margin = min(width, height) // 12
    turn[:, 2] += margin
    size = width + 2 * margin, height + 2 * margin
    return cv2.warpAffine(pixels, turn, size, flags=cv2.INTER_CUBIC, borderValue=(GLASS,) * 3)
