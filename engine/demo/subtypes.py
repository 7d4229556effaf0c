"""The six patterns of the cohort. Each borrows a diagnosis's name and its look at low power."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.demo import structures as draw
from engine.demo.section import Material, Nucleus, Section
from engine.demo.structures import Glands

_CRYPTS = Glands(spacing=56, radius=24, length=70, wall=17, goblets=0.7)
_MALIGNANT_GLANDS = Glands(spacing=88, radius=36, length=130, wall=17, lining=9, wobble=8)
_ACINI = Glands(spacing=23, radius=10.5, length=10, wall=6, wobble=1)
_DUCTAL_NESTS = Glands(spacing=84, radius=33, length=100, wall=27, wobble=9)


@dataclass(frozen=True)
class Subtype:
    """A pattern's site, and how to draw it."""

    site: str
    draw: Callable[[Section], None]


def _stroma(section: Section, layers: Array, looseness: float) -> Array:
    """Fill the section with collagen that follows `layers`, and return its flow."""
    flow = layers + 26 * section.noise(150) + 3 * section.noise(30)
    draw.fibres(section, section.outline, flow, Material.COLLAGEN, looseness)
    return flow


def _hyperplastic_polyp(section: Section) -> None:
    depth = section.depth + 55 * section.patches(380)
    mucosa = 0.5 * float(section.depth.max())
    flow = _stroma(section, depth, looseness=0.9)
    draw.fat(section, (depth > mucosa + 90) & (section.patches(170) > 0.6))
    draw.vessels(section, depth > mucosa + 55, flow, 85, 13)
    draw.fibres(section, np.abs(depth - mucosa - 22) < 13, depth, Material.MUSCLE, 0.3)
    draw.lymphocytes(section, (depth < mucosa + 9) * (0.3 + 0.07 * section.noise(60)))
    draw.glands(section, (depth < mucosa - 8) & section.outline, depth, _CRYPTS, turn=np.pi / 2)
    draw.follicles(section, (np.abs(depth - mucosa) < 45) * np.float32(0.6), 330, 62)
    draw.tears(section, flow)


def _adenocarcinoma(section: Section) -> None:
    tumour = section.patches(480)
    flow = _stroma(section, 150 * tumour, looseness=0.3)
    wall = (tumour < -0.6) & (np.abs(section.noise(95)) > 0.12) & section.outline
    draw.fibres(section, wall, flow, Material.MUSCLE, 0.25)
    draw.fat(section, tumour < -1.6)
    draw.vessels(section, tumour < -0.3, flow, 150, 12)
    draw.lymphocytes(section, (tumour > -0.7) * np.clip(0.1 + 0.2 * section.patches(130), 0.04, 1))
    draw.glands(section, tumour > -0.45, flow, _MALIGNANT_GLANDS)
    draw.tears(section, flow)


def _breast(section: Section) -> tuple[Array, Array]:
    """Draw fat, collagen and lobules; return where a tumour belongs, and the collagen's flow."""
    tumour = section.patches(420) * 0.6 + section.depth / (0.3 * section.depth.max() + 1) - 0.75
    flow = _stroma(section, 130 * tumour, looseness=0.45)
    lobules = section.noise(85) - np.abs(tumour - 0.1)
    septa = np.abs(section.noise(190)) < 0.2
    draw.fat(section, (tumour + 0.3 * section.noise(45) < -0.1) & ~septa & (lobules < 0.1))
    draw.vessels(section, tumour < 0.6, flow, 190, 10)
    draw.glands(section, lobules > 0.75, flow, _ACINI)
    return tumour, flow


def _ductal_carcinoma(section: Section) -> None:
    tumour, flow = _breast(section)
    draw.lymphocytes(section, (tumour > 0.3) * np.clip(0.22 * section.patches(120), 0.03, 1))
    draw.cords(section, (tumour > 0.45) * np.float32(0.08), flow)
    draw.nests(section, (tumour > 0.45) * np.float32(0.85), flow, _DUCTAL_NESTS)
    draw.tears(section, flow)


def _lobular_carcinoma(section: Section) -> None:
    tumour, flow = _breast(section)
    draw.cords(section, np.clip(tumour - 0.15, 0, 0.5) * (1 + 0.5 * section.noise(70)), flow)
    draw.glands(section, (tumour > 0.7) * np.float32(0.5), flow, Glands(230, 19, 70, 8, 4))
    draw.tears(section, flow)


def _node(section: Section) -> tuple[Array, Array]:
    """Draw a capsule in fat; return the depth under the capsule, and the collagen's flow."""
    depth = section.depth - np.maximum(45 + 60 * section.noise(420), 14)
    flow = _stroma(section, 2 * depth, looseness=0.35)
    draw.fat(section, depth < -42)
    return depth, flow


def _follicular_hyperplasia(section: Section) -> None:
    depth, flow = _node(section)
    sinuses = np.clip(np.abs(section.patches(170)) * 3.5 + 0.3, 0, 1)
    draw.lymphocytes(
        section, np.clip(depth / 8, 0, 1) * sinuses * (0.68 + 0.08 * section.noise(40))
    )
    draw.vessels(section, depth > 20, flow, 80, 5)
    draw.follicles(section, (depth > 65) * np.float32(0.8), 175, 66)
    draw.tears(section, flow)


def _diffuse_lymphoma(section: Section) -> None:
    depth, flow = _node(section)
    bands = np.abs(section.patches(380)) + 0.03 * section.grain(5) < 0.07 + 0.09 * section.noise(
        200
    )
    sheet = (depth + 9 * section.grain(9) > 0) & ~bands
    draw.lymphocytes(section, np.clip(depth / 100 + 0.4, 0, 0.25))
    section.paint(
        sheet, Material.LYMPHOID, 1.25 + 0.3 * section.grain(3) + 0.15 * section.noise(60)
    )
    section.sow(sheet * (0.8 + 0.13 * section.patches(150)), 4.4, Nucleus(2.1, 1.75, 0.85, 0.22))
    draw.macrophages(section, sheet, 21)
    draw.vessels(section, sheet, flow, 110, 7)
    draw.tears(section, flow)


SUBTYPES = {
    "hyperplastic polyp": Subtype("colon", _hyperplastic_polyp),
    "adenocarcinoma": Subtype("colon", _adenocarcinoma),
    "ductal carcinoma": Subtype("breast", _ductal_carcinoma),
    "lobular carcinoma": Subtype("breast", _lobular_carcinoma),
    "follicular hyperplasia": Subtype("lymph node", _follicular_hyperplasia),
    "diffuse lymphoma": Subtype("lymph node", _diffuse_lymphoma),
}
