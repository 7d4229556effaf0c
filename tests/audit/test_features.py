import shutil

import numpy as np
import pytest

from engine import Archive, SlideLabels, SlideScoutError
from engine.audit.outliers import find_outliers
from engine.progress import ignore_progress
from tests.support.cases import LABELS, bag, record, write_cohort


def imported(folder, *rows):
    with (folder / "labels.csv").open("a") as table:
        table.writelines(f"{row}\n" for row in rows)
    archive = Archive.open(folder / "archive")
    archive.import_features(folder / "features", encoder="toy", labels=folder / "labels.csv")
    return archive


def test_a_clean_cohort_has_no_finding_and_an_empty_one_is_refused(tmp_path):
    assert imported(write_cohort(tmp_path)).audit.run().summary == "0 open findings in 48 slides."
    with pytest.raises(SlideScoutError, match="no slides to audit"):
        Archive.open(tmp_path / "empty").audit.run()


def test_each_fault_of_a_feature_cohort_is_found(tmp_path):
    features = write_cohort(tmp_path) / "features"
    shutil.copy(features / "glioma0.npy", features / "glioma0-copy.npy")
    np.save(features / "resaved.npy", np.load(features / "adenoma0.npy")[:3:-1].astype(np.float16))
    np.save(features / "misfit.npy", bag("carcinoma", 999))
    np.save(features / "stray.npy", bag("meningioma", 998))
    archive = imported(
        tmp_path,
        "glioma0-copy,someone-else,brain,glioma,train,malignant",
        "resaved,adenoma-4,colon,adenoma,test,benign",
        "misfit,p,brain,glioma,train,malignant",
        "stray,meningioma-0,brain,meningioma,test,benign",
    )
    findings = archive.audit.run().findings
    assert [(one.kind, one.slides, one.columns) for one in findings] == [
        ("label_conflict", ("adenoma0", "resaved"), ("patient",)),
        ("label_conflict", ("glioma0",), ("patient",)),
        ("split_leak", ("adenoma0", "resaved"), ("split",)),
        ("split_leak", ("meningioma0", "meningioma1", "stray"), ("split",)),
        ("same_tissue", ("adenoma0", "resaved"), ()),
        ("same_tissue", ("glioma0",), ()),
        ("outlier", ("misfit",), ("label",)),
    ]
    assert "'glioma-0' and 'someone-else'" in findings[1].message
    assert [archive.slide(name).label for name in findings[-1].examples] == ["glioma", "carcinoma"]
    archive.edit("misfit", SlideLabels(label="carcinoma"))
    archive.edit("glioma0", SlideLabels(patient="glioma-0"))
    assert archive.audit.findings() == [findings[n] for n in (0, 2, 3, 4, 5)]


def outliers(labels, vectors):
    slides = [record(f"s{number}", label) for number, label in enumerate(labels)]
    found, notes = find_outliers(slides, np.array(vectors), "label", ignore_progress)
    return [(one.slide_id, one.resembles) for one in found], notes


def test_outliers_need_labels_that_the_features_tell_apart():
    labels = LABELS[:2] * 6
    vectors = [bag(label, seed).mean(axis=0) for seed, label in enumerate(labels)]
    assert outliers([*labels, LABELS[1]], [*vectors, bag(LABELS[0], 99).mean(axis=0)]) == (
        [("s12", LABELS[0])],
        [],
    )
    noise = np.random.default_rng(0).normal(size=(120, 64))
    assert len(outliers(labels * 10, noise)[0]) < 3
    assert outliers(labels, np.ones((12, 8))) == ([], [])
    assert "5 patients each" in outliers(labels[:8], vectors[:8])[1][0]
    assert "2 of 3 values" in outliers([*labels, "rare"], [*vectors, vectors[0]])[1][0]
