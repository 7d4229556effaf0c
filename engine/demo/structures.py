"""The parts of which tissue is made, each painted over what is there. Sizes are in 2 µm pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array
from engine.demo import fields
from engine.demo.section import Material, Nucleus, Section

LYMPHOCYTE = Nucleus(1.55, 1.35, 1.25)
SPINDLE = Nucleus(3.2, 0.8, 0.85, 0.22)
COLUMNAR = Nucleus(2.6, 1.1, 0.72)
TUMOUR = Nucleus(2.3, 1.75, 0.7, 0.24)
_GOBLET = Nucleus(3.4, 2.4, 1.0)


@dataclass(frozen=True)
class Glands:
    """How glands grow: `wall` is the epithelium's thickness and `lining` that of its nuclei."""

    spacing: float
    radius: float
    length: float
    wall: float
    lining: float = 2.2
    goblets: float = 0.0
    wobble: float = 1.5


def fibres(
    section: Section, where: Array, flow: Array, material: Material, looseness: float
) -> None:
    """Wavy bundles along the level lines of `flow`, with clefts and spindle nuclei."""
    rng = section.detail
    canvas = np.full(where.shape, 120, np.uint8)
    slack = looseness * np.clip(1 + 0.7 * section.noise(70), 0.1, 3) * where
    for chance, spacing, value, width in (
        (where, 20, 165, 3),
        (where, 10, 70, 1),
        (where, 10, 200, 1),
        (slack, 9, 10, 1),
        (slack, 34, 0, 2),
    ):
        starts = fields.scatter(rng, chance, spacing, jitter=1)
        lengths = rng.uniform(6, 20 + 10 * width, len(starts))
        turn = rng.normal(0, 0.22, len(starts))
        fields.stroke(canvas, fields.trace(flow, starts, lengths, turn), value, width)
    density = fields.wobble(rng, canvas, 7, 0.9) * ((1 + 0.13 * section.noise(50)) / 128)
    section.paint(where, material, density)
    section.sow(where * (0.5 + 0.25 * section.noise(90)), 10, SPINDLE, flow)


def fat(section: Section, where: Array) -> None:
    """Empty cells with thin walls, which thin out at the region's edge."""
    centres = fields.scatter(section.layout, where, 27, jitter=0.5)
    depth = fields.bodies(
        section.layout, section.size, np.stack([centres, centres], axis=1), 23, gap=0
    )
    depth = fields.blur(fields.wobble(section.layout, depth, 22, 2), 1.1)
    if section.cut:  # Or the next section's fat would pass for a second scan of this one's.
        depth = fields.wobble(section.detail, depth, 14, 3)
    solid = np.clip(1.85 - depth + 0.2 * section.grain(12), 0, 1)
    section.density *= solid
    section.nuclei *= solid


def lymphocytes(section: Section, crowding: Array) -> None:
    """Small dark cells: scattered where `crowding` is near 0 and a sheet where it reaches 1."""
    sheet = crowding + 0.15 * section.grain(4) > 0.5
    section.paint(sheet, Material.LYMPHOID, np.clip(1 + 0.4 * section.grain(2.5), 0, 2))
    section.sow(crowding * (sheet | (section.density > 0.1)), 3.6, LYMPHOCYTE)


def follicles(section: Section, where: Array, spacing: float, radius: float) -> None:
    """Pale germinal centres inside dark mantles."""
    depth = _grow(section, where, section.depth, Glands(spacing, radius, radius, 0, wobble=4))
    depth += 3 * section.grain(7)
    mantle = np.clip(depth / 30 + 0.7, 0, 1)
    section.paint(depth > -8, Material.LYMPHOID, 0.5 + 0.75 * mantle)
    section.sow(mantle * np.where(depth > -8, 1, np.float32(0.3)), 3.2, LYMPHOCYTE)
    centre = depth + 4 * section.noise(radius) > 0.3 * radius
    section.paint(centre, Material.LYMPHOID, 0.9 + 0.25 * section.grain(3))
    section.sow(centre * np.float32(0.9), 4.8, Nucleus(2.0, 1.6, 0.65, 0.25))
    macrophages(section, centre, 24)


def macrophages(section: Section, where: Array, spacing: float) -> None:
    """Pale holes in a sheet of cells."""
    points = fields.scatter(section.detail, where * np.float32(0.6), spacing, jitter=1)
    holes = 1 - 0.8 * np.minimum(section.spots(points, Nucleus(4, 3.2, 1.2, 0.25)), 1)
    section.nuclei *= holes
    section.density *= holes


def glands(section: Section, where: Array, flow: Array, kind: Glands, turn: float = 0.0) -> None:
    """Tubes in cross or long section: basal nuclei, pale cytoplasm and a lumen."""
    depth = _grow(section, where, flow, kind, turn)
    inside = depth > 0
    retracted = ~inside & (depth > section.noise(25) * 1.3 - 1)
    section.density[retracted] *= 0.35
    section.paint(inside, Material.EPITHELIUM, 1 + 0.16 * section.grain(2.5) - depth * 0.012)
    lining = (depth > 1.8) & (depth < 1.8 + kind.lining + 0.15 * kind.lining * section.noise(40))
    points = fields.scatter(section.detail, lining, 2.3 + 0.11 * kind.lining)
    section.nuclei += section.spots(points, COLUMNAR, _across(depth, points))
    if kind.goblets:
        points = fields.scatter(section.detail, (depth > 8) * np.float32(kind.goblets), 6.5)
        goblets = section.spots(points, _GOBLET, _across(depth, points)) > 0.45
        section.paint(goblets, Material.MUCIN, 1.0)
    wall = kind.wall + 1.1 * section.grain(5) + 0.5 * kind.wobble * section.noise(24)
    section.paint(depth > wall, Material.MUCIN, np.clip(0.3 * section.grain(6), 0, 1))
    debris = (depth > wall + 4) & (section.noise(60) > 0)
    section.paint(debris, Material.MUSCLE, np.clip(0.5 + 0.3 * section.grain(3), 0, 1))
    section.sow(debris * np.float32(0.3), 4, Nucleus(1.0, 0.9, 1.0))


def nests(section: Section, where: Array, flow: Array, kind: Glands) -> None:
    """Solid islands of tumour, the largest with holes and a dead core deeper than `wall`."""
    depth = _grow(section, where, flow, kind) + section.grain(6)
    inside = depth > 0
    section.density[depth > section.noise(30) * 1.5 - 1] *= 0.3
    section.paint(inside, Material.EPITHELIUM, 0.95 + 0.2 * section.grain(3))
    section.sow((depth > 1) * np.float32(0.92), 5, TUMOUR)
    section.clear((depth > 7) & (section.noise(10) > 1.45))
    section.clear(depth > kind.wall)
    section.paint(depth > kind.wall + 2, Material.MUSCLE, 0.8 + 0.3 * section.grain(3))


def cords(section: Section, chance: Array, flow: Array) -> None:
    """Tumour cells in single file between the fibres."""
    starts = fields.scatter(section.detail, chance, 11, jitter=1)
    files = fields.trace(flow, starts, np.full(len(starts), 18.0)).reshape(-1, 2)
    files += section.detail.normal(0, 0.5, files.shape)
    section.paint(section.spots(files, Nucleus(2.8, 2.5, 1)) > 0.4, Material.EPITHELIUM, 0.8)
    section.nuclei += section.spots(files, Nucleus(1.8, 1.55, 0.85))


def vessels(section: Section, where: Array, flow: Array, spacing: float, radius: float) -> None:
    """Muscular walls around a lumen that is partly full of blood."""
    kind = Glands(spacing, radius, 3 * radius, 0.35 * radius)
    depth = _grow(section, where * np.float32(0.6), flow, kind)
    section.paint(depth > 0, Material.MUSCLE, 0.9 + 0.25 * section.grain(2.5))
    section.sow((depth > 0) * np.float32(0.7), 5.5, SPINDLE, depth)
    section.clear(depth > kind.wall)
    blood = depth > kind.wall + 1 + 2.5 * np.abs(section.noise(14))
    section.paint(blood, Material.BLOOD, np.clip(0.9 + 0.4 * section.grain(2), 0, 2))


def tears(section: Section, flow: Array) -> None:
    """The cracks that cutting leaves, which follow the grain of the tissue."""
    starts = fields.scatter(section.detail, section.outline * np.float32(0.6), 170, jitter=1)
    lengths = section.detail.uniform(30, 170, len(starts))
    canvas = np.zeros(section.outline.shape, np.uint8)
    fields.stroke(canvas, fields.trace(flow, starts, lengths), 255, 3)
    opening = fields.blur(fields.wobble(section.detail, canvas, 12, 2), 4)
    opening *= 1 + 0.4 * section.grain(50) + 0.2 * section.grain(4)
    remaining = np.clip((125 - opening) / 35, 0, 1)
    section.density *= remaining
    section.nuclei *= remaining


def _grow(section: Section, where: Array, flow: Array, kind: Glands, turn: float = 0.0) -> Array:
    rng = section.layout
    starts = fields.scatter(rng, where, kind.spacing, jitter=0.33)
    lengths = kind.length * rng.uniform(0, 1, len(starts)) ** 2
    spines = fields.trace(flow, starts, lengths, turn + rng.normal(0, 0.25, len(starts)))
    # Bodies are smooth, so they are grown at half size for a quarter of the work.
    half = ((section.size[0] + 1) // 2, (section.size[1] + 1) // 2)
    depth = fields.bodies(rng, half, spines / 2, kind.radius / 2, gap=2.5)
    depth = fields.wobble(rng, depth, 4.5 + 2 * kind.wobble + kind.radius / 4, kind.wobble / 2)
    return cv2.resize(2 * fields.blur(depth, 0.5 + kind.radius / 20), section.size)


def _across(depth: Array, points: Array) -> Array:
    return fields.along_contours(depth, points)[:, ::-1] * (1, -1)
