"""Generated feature bags whose labels are known, for the tests of slide search."""

import csv

import numpy as np

from engine.records.slides import SlideRecord

WIDTH = 16
SITES = {"adenoma": "colon", "carcinoma": "colon", "glioma": "brain", "meningioma": "brain"}
LABELS = list(SITES)


def bag(label, seed, patches=12):
    """Noise, with one feature raised for the label."""
    features = np.random.default_rng(seed).normal(size=(patches, WIDTH))
    features[:, LABELS.index(label)] += 3
    return features.astype(np.float32)


def needle_bag(positive, seed, patches=40, width=WIDTH):
    """Only the first two patches tell the label; the rest vary far more from slide to slide."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(patches, width)) + random.normal(size=width)
    features[:2, :4] += 7 if positive else 0
    return features.astype(np.float32)


def record(name, label=None, split=None, **fields):
    columns = {"split": split} if split else {}
    return SlideRecord(name, name, name, label=label, columns=columns, **fields)


def write_cohort(folder):
    """Twelve slides of each label, two to a patient: 6 `train`, 2 `val`, 2 `test`, 2 unlabelled."""
    (folder / "features").mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["slide_id", "patient", "site", "label", "split", "behaviour"])
        for code, label in enumerate(LABELS):
            for number, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"] * 2 + [""] * 2):
                name = f"{label}{number}"
                np.save(folder / "features" / f"{name}.npy", bag(label, 100 * code + number))
                behaviour = "malignant" if label in ("carcinoma", "glioma") else "benign"
                known = (label, split, behaviour) if split else ("", "", "")
                table.writerow([name, f"{label}-{number // 2}", SITES[label], *known])
    return folder
