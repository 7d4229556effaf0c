"""A label belongs to the content that it was given for, for slide files and feature files alike."""

import os
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from engine import Archive, SlideLabels
from tests.support.cohorts import Features, Scans, owners, write_table


@pytest.fixture(params=[Scans, Features])
def lab(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture
def features(tmp_path):
    return Features(tmp_path)


@pytest.mark.parametrize(
    ("table", "name"), [("b2/labels.csv", "1"), ("second.csv", "b2/1{}"), ("second.csv", "1{}")]
)
def test_a_second_batch_with_the_same_names_gets_its_own_labels(lab, table, name):
    lab.write("b1/1", 0), lab.write("b2/1", 1)
    lab.add("b1", write_table(lab.root / "b1/labels.csv", ("1", "P1", "benign")))
    lab.add("b2", write_table(lab.root / table, (name.format(lab.suffix), "P2", "malignant")))
    assert lab.owners() == {0: ("P1", "benign"), 1: ("P2", "malignant")}


def test_a_batchs_own_table_serves_even_if_its_row_is_the_others_too(features):
    for number, batch in enumerate(("b1", "b2")):
        features.write(f"{batch}/1", number)
        features.add(batch, write_table(features.root / batch / "labels.csv", ("1", "", "benign")))
    assert features.owners() == {0: (None, "benign"), 1: (None, "benign")}


def test_one_table_for_two_batches_labels_no_later_namesake(features):
    table = write_table(features.root / "labels.csv", ("1", "P1", "benign"))
    features.write("b1/1", 0), features.write("b2/1", 1)
    features.add("b1", table)
    assert "could mean another slide" in " ".join(features.add("b2", table).notes)
    assert features.owners() == {0: ("P1", "benign"), 1: (None, None)}


@pytest.mark.parametrize(("table", "name"), [("b2/labels.csv", "1"), ("all.csv", "b2/1.npy")])
def test_the_row_of_a_file_outside_the_archive_labels_no_namesake(features, table, name):
    features.write("b1/1", 0), features.write("b2/1", 1)
    features.add("b1")
    notes = features.archive.apply_labels(write_table(features.root / table, (name, "P2", "x")))
    assert "could mean another slide" in " ".join(notes)
    assert features.owners() == {0: (None, None)}


def test_a_table_that_came_with_other_files_changes_no_namesake(features):
    features.write("b1/1", 0), features.write("b2/2", 1)
    features.add("b1")
    features.add("b2", write_table(features.root / "t.csv", ("1", "P2", "x"), ("2", "P3", "y")))
    assert features.owners() == {0: (None, None), 1: ("P3", "y")}


def test_a_file_saved_over_another_inherits_nothing(lab):
    table = write_table(lab.root / "in/labels.csv", ("a", "P1", "benign"))
    path = lab.write("in/a", 0)
    lab.add("in", table)
    lab.write("in/a", 1)
    assert "has taken the place of a" in " ".join(lab.add("in", table).notes)
    assert lab.owners() == {0: ("P1", "benign"), 1: (None, None)}
    assert lab.archive.slide("a").path != path == lab.archive.slide("a-2").path

    lab.add("in", write_table(table, ("a", "P2", "malignant")))
    assert lab.owners() == {0: ("P1", "benign"), 1: ("P2", "malignant")}


def test_a_file_saved_over_another_takes_no_patient_from_its_name(features):
    name = "in/TCGA-AB-0001-01Z-00-DX1"
    for number in range(2):
        features.write(name, number)
        features.add("in")
    (features.root / "t.csv").write_text("case_id,label\nTCGA-AB-0001,LUAD\n")
    features.archive.apply_labels(features.root / "t.csv")
    assert features.owners() == {0: ("TCGA-AB-0001", "LUAD"), 1: (None, None)}


def test_a_scan_that_is_only_saved_anew_stays_the_same_slide(tmp_path):
    lab = Scans(tmp_path)
    path = lab.write("in/a", 0)
    lab.add("in", write_table(tmp_path / "t.csv", ("a", "P1", "benign")))
    Image.open(path).copy().save(path, quality=70)
    assert [(file.slide_id, file.status) for file in lab.add("in").files] == [("a", "indexed")]
    assert [(slide.path, slide.patient) for slide in lab.archive.slides()] == [(path, "P1")]
    assert len(list((lab.archive.path / "vectors").iterdir())) == 2


def test_swapped_names_swap_no_patients(lab):
    table = write_table(lab.root / "t.csv", ("a", "P1", "benign"), ("b", "P2", "malignant"))
    first, second = lab.write("in/a", 0), lab.write("in/b", 1)
    for path in (first, second):
        os.utime(path, (1e9, 1e9))  # As when both come from one zip.
    lab.add("in", table)
    lab.archive.cases.bank.export(lab.root / "own.csv", vectors=False)
    second.rename(aside := lab.root / "aside"), first.rename(second), aside.rename(first)
    right = {0: ("P1", "benign"), 1: ("P2", "malignant")}
    lab.add("in", table)
    assert (lab.owners(), lab.archive.slide("a").path) == (right, second)
    for applied in (table, lab.root / "own.csv"):
        lab.archive.apply_labels(applied)
        assert lab.owners() == right


def test_the_archives_own_table_can_be_edited_after_any_renaming(features):
    path = features.write("in/a", 0)
    features.write("in/b", 1)
    features.add("in")
    content = features.archive.slide("a").content_id
    path.rename(features.root / "in/c.npy"), (features.root / "in/b.npy").rename(path)
    features.add("in")
    (features.root / "t.csv").write_text(f"slide_id,content_id,label\na,{content},x\n")
    features.archive.apply_labels(features.root / "t.csv")
    assert features.owners() == {0: (None, "x"), 1: (None, None)}
    assert features.archive.slide("a").columns == {}


@pytest.mark.parametrize("how", ["edit", "confirm", "table", "index", "clear"])
def test_the_old_table_undoes_no_correction(features, how):
    archive, old = features.archive, write_table(features.root / "old.csv", ("a", "P1", "benign"))
    new = write_table(features.root / "new.csv", ("a", "P1", "malignant"))
    features.write("in/a", 0)
    features.add("in", old)
    {
        "edit": lambda: archive.edit("a", SlideLabels(label="malignant")),
        "confirm": lambda: archive.cases.bank.confirm("a", "malignant"),
        "table": lambda: archive.apply_labels(new),
        "index": lambda: features.add("in", new),
        "clear": lambda: archive.edit("a", SlideLabels(label="")),
    }[how]()
    assert "Corrections that were kept" in " ".join(features.add("in", old).notes)
    corrected = None if how == "clear" else "malignant"
    assert archive.slide("a").label == corrected
    archive.apply_labels(old)
    assert archive.slide("a").label == ("benign" if how in ("table", "index") else corrected)


@pytest.mark.parametrize("copy", ["X - Copy", "Copy of X", "A/X (1)"])
def test_a_copy_does_not_take_the_originals_name_or_labels(lab, copy):
    lab.write("in/X", 0), lab.write(f"in/{copy}", 0)
    lab.add("in", write_table(lab.root / "t.csv", ("X", "P1", "benign")))
    assert [(s.slide_id, s.path.stem, s.label) for s in lab.archive.slides()] == [
        ("X", "X", "benign")
    ]


@pytest.mark.parametrize("together", [True, False])
def test_one_file_under_two_patients_is_a_conflict_until_it_is_settled(features, together):
    rows = ("a", "P1", "benign"), ("bb", "P2", "malignant")
    features.write("in/a", 0)
    if not together:
        features.add("in", write_table(features.root / "t.csv", rows[0]))
    features.write("in/bb", 0)
    features.add("in", write_table(features.root / "t.csv", *rows[not together :]))
    slide = Archive.open(features.archive.path).slide("a")
    assert (slide.patient, slide.label) == ((None, None) if together else rows[0][1:])
    assert "patient as 'P1' and as 'P2'" in slide.warnings[0]
    features.archive.edit("a", SlideLabels(patient="P1", label="benign"))
    features.add("in", features.root / "t.csv")
    assert features.archive.slide("a").warnings == ()


def test_features_join_no_namesake_of_another_patient(tmp_path):
    scans, features = Scans(tmp_path), Features(tmp_path)
    scans.write("b1/1", 0), features.write("b2/1", 1)
    scans.add("b1", write_table(tmp_path / "b1.csv", ("1", "P1", "benign")))
    features.add("b2", write_table(tmp_path / "b2.csv", ("1", "P2", "malignant")))
    assert owners(scans.archive) == {"1": ("P1", "benign"), "1-2": ("P2", "malignant")}


def test_case_and_spacing_make_no_second_patient_or_label(features):
    rows = [("a", "P12", "Benign"), ("b", "p12", "benign"), ("c", "Ｐ12 ", "BENIGN")]
    for number, name in enumerate("abcd"):
        features.write(f"in/{name}", number)
    features.add("in", write_table(features.root / "t.csv", *rows, ("d", "P13", "Other")))
    assert [hit.slide_id for hit in features.archive.similar("b").hits] == ["d"]
    features.archive.edit("d", SlideLabels(label=" bEnign", site="N/A"))
    assert {(slide.label, slide.site) for slide in features.archive.slides()} == {("Benign", None)}


def test_a_copy_serves_once_the_original_has_gone(features):
    first = features.write("in/a", 0)
    shutil.copy(first, features.root / "in/copy.npy")
    features.add("in")
    first.unlink()
    features.add("in")
    assert np.load(features.archive.slide("a").path).shape == (6, 8)


FIRST = {0: ("PA", "benign"), 1: ("PB", "benign")}


@pytest.fixture
def batch(features):
    features.write("b1/1", 0), features.write("b1/2", 1)
    rows = ("1", *FIRST[0]), ("2", *FIRST[1])
    features.add("b1", write_table(features.root / "b1/labels.csv", *rows))
    return features


def label(lab, table, *rows):
    return " ".join(lab.archive.apply_labels(write_table(lab.root / table, *rows)))


@pytest.mark.parametrize(
    ("table", "patient"), [("b2/t.csv", "PD"), ("b2/t.csv", ""), ("t.csv", "PD"), ("t/t.csv", "PD")]
)
def test_the_row_of_a_file_that_a_batch_lacks_changes_no_other_batch(batch, table, patient):
    rows = ("1", "PC", "malignant"), ("2", patient, "malignant")
    batch.write("b2/1", 2)
    notes = batch.add("b2", write_table(batch.root / table, *rows)).notes
    assert "could mean another slide" in " ".join(notes)
    assert "2 in row 3" in label(batch, table, *rows)
    assert batch.owners() == FIRST | {2: ("PC", "malignant")}


@pytest.mark.parametrize(("file", "table"), [("b2/slides/1", "b2/t.csv"), ("b2/1", "t.csv")])
def test_a_table_applied_before_its_batch_changes_no_patient(batch, file, table):
    batch.write(file, 2)
    assert "to correct a patient" in label(batch, table, ("1", "PC", "malignant"))
    assert batch.owners() == FIRST


@pytest.mark.parametrize(
    ("table", "name", "others"),
    [
        ("b1/fix.csv", "1", []),
        ("fix.csv", "1", []),
        ("far/fix.csv", "b1/1.npy", []),
        ("far/fix.csv", "1", [("2", "PB", "")]),
    ],
)
def test_a_table_that_can_mean_no_other_slide_corrects_a_patient(batch, table, name, others):
    label(batch, table, (name, "PZ", ""), *others)
    assert batch.owners() == FIRST | {0: ("PZ", "benign")}


@pytest.mark.parametrize("patient", ["PA", "PZ"])
def test_the_row_of_a_changed_file_does_not_label_its_earlier_content(batch, patient):
    batch.write("b1/1", 2)
    assert "has changed" in label(batch, "b1/labels.csv", ("1", patient, "malignant"))
    assert batch.owners() == FIRST


def test_a_row_for_another_format_and_patient_is_for_another_slide(tmp_path):
    lab = Scans(tmp_path)
    lab.write("b1/1", 0)
    lab.add("b1", write_table(tmp_path / "b1/t.csv", ("1.svs", "PA", "benign")))
    label(lab, "b1/t.csv", ("1.svs", "PX", "malignant"))
    assert lab.owners() == {0: ("PA", "benign")}


def test_a_whole_path_that_two_slides_have_had_is_skipped_for_that_reason(batch):
    path = batch.write("b1/1", 2)
    batch.add("b1")
    assert "had that path before" in label(batch, "t.csv", (path, "PA", "adenoma"))


@pytest.mark.parametrize("other", ["PC", ""])
def test_the_patient_tells_namesakes_apart(batch, other):
    batch.write("b2/1", 2)
    batch.add("b2", write_table(batch.root / "b2/t.csv", ("1", other, "")))
    label(batch, "fix.csv", ("1", "PA", "adenoma"))
    assert batch.owners() == FIRST | {0: ("PA", "adenoma"), 2: (other or None, None)}


def test_a_table_respells_nothing(batch):
    (batch.root / "t.csv").write_text("patient,label\npa,foo\n")
    batch.archive.apply_labels(batch.root / "t.csv")
    assert batch.owners()[0] == ("PA", "foo")
    label(batch, "b1/t.csv", ("1", "pb", ""), ("2", "", "FOO"))
    assert batch.owners() == {0: ("PB", "foo"), 1: ("PB", "foo")}


@pytest.mark.parametrize(
    ("name", "patient"),
    [("1", "PA"), *((name, None) for name in ("1", "a1", "1_HE", "slide_012", "S24-17"))],
)
@pytest.mark.parametrize("kinds", [(Scans, Features), (Features, Scans)])
def test_pixels_and_features_join_on_more_than_a_running_number(tmp_path, kinds, name, patient):
    first, second = (kind(tmp_path) for kind in kinds)
    first.write(f"b1/{name}", 0), second.write(f"b2/{name}", 1)
    first.add("b1", write_table(tmp_path / "b1/t.csv", (name, "PA", "benign")))
    report = second.add("b2", patient and write_table(tmp_path / "b2/t.csv", (name, patient, "")))
    joins = bool(patient) or name == "S24-17"
    assert report.notes[0].startswith("Joined" if joins else "Not joined")
    label(second, "b2/t.csv", (name, "PB", "malignant"))
    apart = {} if joins else {f"{name}-2": ("PB", "malignant")}
    assert owners(second.archive) == {name: ("PA", "benign"), **apart}


def test_a_table_labels_features_that_have_gained_their_pixels(tmp_path):
    scans, features = Scans(tmp_path), Features(tmp_path)
    scans.write("slides/a", 0), features.write("bags/a", 1)
    features.add("bags", slides=tmp_path / "slides")
    features.add("bags", write_table(tmp_path / "t.csv", ("a", "P1", "benign")))
    assert owners(features.archive) == {"a": ("P1", "benign")}


@pytest.mark.parametrize("kinds", [(Scans, Features), (Features, Scans)])
def test_features_join_no_slide_that_is_too_small_for_their_patches(tmp_path, kinds):
    Scans(tmp_path).write("in/a", 0)
    with h5py.File(tmp_path / "in/a.h5", "w") as file:
        file["features"], file["coords"] = np.eye(2), [[0, 0], [512, 0]]
    for kind in kinds:
        kind(tmp_path).add("in")
    assert list(owners(Archive.open(tmp_path / "archive"))) == ["a", "a-2"]
