"""Small generated slides, and queries cut from them without the product's own reader."""

import csv
import json
from functools import cache

import cv2
import numpy as np

from engine import Archive
from engine.cli import main
from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.geometry import iou

COHORT = {
    "colon-1": ("adenocarcinoma", "colon", "007"),
    "colon-2": ("adenocarcinoma", "colon", "008"),
    "node-1": ("diffuse lymphoma", "lymph node", "009"),
    "node-2": ("diffuse lymphoma", "lymph node", "010"),
    "breast-1": ("ductal carcinoma", "breast", "011"),
}


@cache
def pixels_of(name, side=1100):
    return draw_tissue(COHORT[name][0], (side, side), seed=list(COHORT).index(name))


def write_slide(folder, name, side=500):
    folder.mkdir(parents=True, exist_ok=True)
    write_pyramid(folder / f"{name}.tif", pixels_of(name, side), 2.0)
    return folder / f"{name}.tif"


def write_cohort(folder, side=500):
    for name in COHORT:
        write_slide(folder, name, side)
    with (folder / "labels.csv").open("w", newline="") as file:
        rows = [(name, *values) for name, values in COHORT.items()]
        csv.writer(file).writerows([("slide_id", "label", "site", "patient"), *rows])
    return folder


def feature_archive(folder):
    """Twelve slides imported as features, with two label columns that the features tell apart."""
    archive, rng = Archive.open(folder / "archive"), np.random.default_rng(0)
    features = archive.path / "features"
    features.mkdir()
    rows = ["slide_id,patient,label,grade"]
    for number in range(12):
        np.save(
            features / f"case-{number}.npy", rng.normal(number % 2 * 3, 1, (6, 8)) + np.arange(8)
        )
        rows.append(f"case-{number},P{number},{('benign,low', 'malignant,high')[number % 2]}")
    (features / "labels.csv").write_text("\n".join(rows))
    archive.import_features(features, encoder="made-up", labels=features / "labels.csv")
    return archive


def cut(pixels, region, zoom=1.0):
    """The image whose corners are the region's, at `zoom` pixels to one of the slide's."""
    size = (round(region.width * zoom), round(region.height * zoom))
    frame = np.float32([[0, 0], [size[0], 0], size]) - 0.5
    warp = cv2.getAffineTransform(np.float32(region.corners[:3]) - 0.5, frame)
    smooth = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom) if zoom < 1 else pixels
    return cv2.warpAffine(smooth, warp, size, flags=cv2.INTER_CUBIC, borderValue=(255,) * 3)


def assert_found(result, slide_id, region, least=0.97):
    hit = result.hits[0]
    assert (hit.slide_id, hit.same_tissue) == (slide_id, True)
    assert iou(hit.region, region) > least
    assert np.abs(np.subtract(hit.region.corners, region.corners)).max() < 0.05 * region.width


def run_json(capsys, *arguments):
    """A command's exit status, its JSON lines and its standard error."""
    status = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err
