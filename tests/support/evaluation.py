"""Small cohorts whose right answers are known, for the evaluation tests."""

import csv

import numpy as np

from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.evaluation.slide_baselines.cohort import Case
from engine.records.runs import Place, Trial
from engine.records.slides import SlideRecord

AWKWARD_LABEL = "=SUM(1) <b>*x*</b>"
SUBTYPES = {"adenocarcinoma": "adenocarcinoma", "diffuse lymphoma": AWKWARD_LABEL}


def write_slides(folder):
    """Four patients, two to a label, at 2 µm/px. Returns their table."""
    folder.mkdir(parents=True)
    rows = []
    for number in range(4):
        subtype = list(SUBTYPES)[number % 2]
        write_pyramid(folder / f"s{number}.tif", draw_tissue(subtype, (1000, 960), number), 2.0)
        site = ("colon", "node")[number % 2]
        rows.append((f"s{number}", f"p{number}", site, "H", SUBTYPES[subtype], ""))
    return write_table(folder.parent / "labels.csv", rows)


def write_bags(folder):
    """64 bags of 32 patients and four TCGA projects. The hospital shows more than the label does.

    Within a site, the first half of the features tells the label and the second the hospital.
    Each label comes mostly from one hospital.
    """
    folder.mkdir(parents=True)
    rng, rows = np.random.default_rng(0), []
    labels, hospitals = rng.normal(size=(4, 32)), 2.5 * rng.normal(size=(2, 32))
    for number in range(64):
        patient = number // 2
        label, turn = patient % 4, patient // 4
        hospital = label % 2 if turn % 4 else 1 - label % 2
        centre = np.concatenate([labels[label], hospitals[hospital]])
        np.save(folder / f"b{number:02}.npy", centre + 0.3 * rng.normal(size=(12, 64)))
        part = ("train", "train", "val", "test", "train", "train", "val", "test")[turn]
        code = ("LUAD", "LUSC", "GBM", "LGG")[label]
        rows.append((f"b{number:02}", f"p{patient}", "", f"H{hospital}", code, part))
    return write_table(folder.parent / "bags.csv", rows)


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        header = ("slide_id", "patient", "site", "hospital", "label", "split")
        csv.writer(file).writerows([header, *rows])
    return path


def case(name, label, bag, boxes=None):
    return Case(SlideRecord(name, name, name), label, lambda: (np.asarray(bag, "f4"), boxes))


def trial(number, patient, site="lung", label="a", method="m", **scores):
    return Trial(method, Place(f"s{number}", label), patient, site, scores)


def overall(figures, metric):
    """Each method's overall value of a metric."""
    return {f.method: f.value for f in figures if (f.split_by, f.metric) == ("overall", metric)}
