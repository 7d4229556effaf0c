"""Generated slides whose tissue types have known outlines."""

import json
from functools import cache

import numpy as np
import shapely

from engine import Archive
from engine.demo import structures as draw
from engine.demo.pyramids import write_pyramid
from engine.demo.section import Material, Section
from engine.demo.stains import GLASS, HAEMATOXYLIN_EOSIN, apply_stain

SIZE, MPP = (560, 432), 2.0
TISSUE = shapely.box(40, 40, 520, 392)
RING = shapely.box(72, 72, 360, 360) - shapely.box(160, 160, 272, 272)
LAYOUTS = {
    "a": {"Lymphoid": shapely.box(40, 40, 200, 392), "Glands": shapely.box(360, 40, 520, 392)},
    "b": {"Lymphoid": shapely.box(40, 40, 520, 160), "Glands": shapely.box(40, 270, 520, 392)},
    "c": {"Lymphoid": shapely.box(300, 40, 520, 220), "Glands": shapely.box(40, 220, 260, 392)},
    "ring": {"Lymphoid": RING},
    "two": {"Lymphoid": shapely.box(70, 70, 200, 200) | shapely.box(310, 190, 490, 370)},
    "none": {"Glands": shapely.box(40, 40, 280, 392)},
}
TAUGHT = ("a", "b", "c")


def mask_of(shape):
    ys, xs = np.indices(SIZE[::-1]) + 0.5
    return shapely.contains_xy(shape, xs, ys)


def areas_of(name):
    drawn = LAYOUTS[name]
    return drawn | {"Stroma": TISSUE - shapely.union_all(list(drawn.values()))}


@cache
def mosaic(name):
    pixels = np.full((*SIZE[::-1], 3), GLASS, np.uint8)
    for kind, shape in areas_of(name).items():
        section, where = Section(SIZE, list(LAYOUTS).index(name), 0), mask_of(shape)
        section.outline[:] = True
        flow = 90 * section.noise(150)
        draw.fibres(section, section.outline, flow, Material.COLLAGEN, 0.2)
        if kind == "Lymphoid":
            draw.lymphocytes(section, np.full(SIZE[::-1], 0.8, np.float32))
        if kind == "Glands":
            draw.glands(section, section.outline, flow, draw.Glands(48, 22, 40, 15, goblets=0.7))
        pixels[where] = apply_stain(section, HAEMATOXYLIN_EOSIN)[where]
    return pixels


def write_classes(path, shapes):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"classification": {"name": name}} if name else {},
        }
        for name, shape in shapes.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def mosaic_archive(folder, names=tuple(LAYOUTS)):
    """`ring` and `two` are one patient's. Annotations of `TAUGHT` are in `folder/annotations`."""
    (slides := folder / "slides").mkdir(parents=True)
    rows = ["slide_id,patient,label"]
    for name in names:
        write_pyramid(slides / f"{name}.tif", mosaic(name), MPP)
        label = "quiet" if name == "none" else "inflamed"
        rows.append(f"{name},P-{'ring' if name == 'two' else name},{label}")
        if name in TAUGHT:
            write_classes(folder / "annotations" / f"{name}.geojson", areas_of(name))
    (slides / "labels.csv").write_text("\n".join(rows))
    archive = Archive.open(folder / "archive")
    archive.index(slides, labels=slides / "labels.csv")
    return archive
