"""Drawing one section of tissue on glass."""

from engine.arrays import Pixels
from engine.demo.section import Section
from engine.demo.stains import HAEMATOXYLIN_EOSIN, Stain, apply_stain
from engine.demo.subtypes import SUBTYPES

MPP = 2.0


def draw_tissue(
    subtype: str,
    size: tuple[int, int],
    seed: int,
    *,
    cut: int = 0,
    stain: Stain = HAEMATOXYLIN_EOSIN,
) -> Pixels:
    """Draw one of `SUBTYPES` at 2 µm/px; another `cut` has the same glands and other nuclei."""
    section = Section(size, seed, cut)
    SUBTYPES[subtype].draw(section)
    return apply_stain(section, stain)
