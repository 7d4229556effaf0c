"""Two batches share their file names, and a table of bare names is for one of them."""

from pathlib import Path

import pytest

from engine.exchange.matching import match_labels
from engine.exchange.tables import read_label_table
from engine.records.slides import SlideRecord
from engine.slides.identity import content_id
from engine.store.slide_rows import claim_id
from tests.support.cohorts import Features, write_table


@pytest.fixture
def labelled(tmp_path):
    """The files that get a row, and the notes. `given` files come with the table."""

    def match(table, names, archived, others="", given=""):
        files = {name: tmp_path / name for name in f"{archived} {others}".split()}
        for name, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name)
        taken, slides = set(), {}
        for name in archived.split():
            stem = files[name].parent.name if name.endswith(".dcm") else Path(name).stem
            slide_id = claim_id(stem, taken)
            slides[name] = SlideRecord(slide_id, str(files[name]), content_id(files[name]))
        rows = [(name, f"P{name}", "x") for name in names.split()]
        read = read_label_table(write_table(tmp_path / table, *rows))
        run = {slides[name].slide_id: [files[name]] for name in given.split()} or None
        found = match_labels(read, [*slides.values()], tmp_path / "archive", run)
        with_rows = (name for name, slide in slides.items() if slide.slide_id in found.labels)
        return " ".join(with_rows), " ".join(found.notes)

    return match


FAR = "far/away/t.csv"
BOTH = "b1/1.svs b1/2.svs b2/1.svs"
AMBIGUOUS = {
    "both are archived": (FAR, "1 2", BOTH),
    "its own batch is not yet added": (FAR, "A1", "b1/A1.svs", "b2/A1.svs"),
    "its own batch lies deeper": ("t.csv", "1 2", "b1/1.svs b1/2.svs b2/in/1.svs"),
    "and is not yet added": ("t.csv", "1", "b1/1.svs", "b2/in/1.svs"),
    "or on another drive": ("home/t.csv", "1 2", "home/b1/1.svs home/b1/2.svs nas/1.svs"),
    "both come with it": (FAR, "1 2", BOTH, "", BOTH),
    "each file has a folder, as uploads do": (FAR, "1 2", "u/1.svs v/2.svs w/1.svs"),
    "names end in a stain": (FAR, "1_HE 2_HE", "b1/1_HE.svs b1/2_HE.svs b2/1_HE.svs"),
    "both have the folder named": (FAR, "in/1 in/2", "b1/in/1.svs b1/in/2.svs b2/in/1.svs"),
    "a name is another's numbered id": ("b3/t.csv", "1-2", "b1/1.svs b2/1.svs", "b3/1-2.svs"),
    "its batch is named for its masks": ("t.csv", "1", "b1/1.svs", "b2_no_masks/1.svs"),
    "names are long": (
        "t.csv",
        "patient_001_node_0",
        *(f"b{n}/patient_001_node_0.tif" for n in "12"),
    ),
    "DICOM series": (FAR, "1", "b1/1/a.dcm b2/1/b.dcm"),
    "its own series is not yet added": ("b2/t.csv", "1", "b1/1/a.dcm", "b2/1/b.dcm"),
    "its own Zarr is not yet added": ("b2/t.csv", "1", "b1/1.zarr", "b2/1.zarr/0"),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_a_row_that_either_batch_could_own_labels_nothing(labelled, case):
    files, notes = labelled(*AMBIGUOUS[case])
    assert (files, "could mean another slide" in notes) == ("", True)


RESCANNED = "b1/1.svs b1/2.svs b1/3.svs again/1.svs"
PLAIN = {
    "one batch": (FAR, "1 2", "b1/1.svs b1/2.svs", "b2/3.svs", "", "b1/1.svs b1/2.svs"),
    "masks are no batch": (FAR, "1", "images/1.tif", "masks/1.tif", "", "images/1.tif"),
    "it lies beside one": ("b2/t.csv", "1 2", BOTH, "", "", "b2/1.svs"),
    "it comes with one": (FAR, "1 2", BOTH, "", "b2/1.svs", "b2/1.svs"),
    "it gives folders": (FAR, "1 b1/2", BOTH, "", "", "b1/2.svs"),
    "a picture has its id": ("t.csv", "1-2", "b1/1.svs b2/1.svs", "1-2.jpg", "", "b2/1.svs"),
    "it gives ids": (FAR, "1 2 1-2", BOTH, "", "", BOTH),
    "one is rescanned": (FAR, "1 2 3", RESCANNED, "", RESCANNED, "b1/2.svs b1/3.svs"),
    "it lies beside a series": ("b2/t.csv", "1", "b1/1/a.dcm b2/1/b.dcm", "", "", "b2/1/b.dcm"),
    "it comes with a series": (FAR, "1", "b1/1/a.dcm b2/1/b.dcm", "", "b2/1/b.dcm", "b2/1/b.dcm"),
}


@pytest.mark.parametrize("case", PLAIN)
def test_a_row_that_one_batch_owns_labels_that(labelled, case):
    *asked, expected = PLAIN[case]
    assert labelled(*asked)[0] == expected


def test_a_distant_table_waits_for_its_own_batch(tmp_path):
    lab = Features(tmp_path)
    lab.write("b1/1", 0), lab.write("b2/1", 1)
    lab.add("b1")
    table = write_table(tmp_path / FAR, ("1", "P2", "malignant"))
    assert lab.archive.tables.preview(table).matched == 0
    assert "own folder again with the table" in " ".join(lab.archive.apply_labels(table))
    lab.add("b2", table)
    assert lab.owners() == {0: (None, None), 1: ("P2", "malignant")}
