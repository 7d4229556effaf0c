"""Choosing columns, trying a table, undoing it, and labels from folders."""

from dataclasses import replace

import numpy as np
import pytest

from engine import Archive, SlideLabels
from engine.cli import main
from engine.errors import SlideScoutError
from engine.ingest.folder_labels import folder_table

HOSPITALS = "slide_id,patient,site,label\na,P1,GI,x\nb,P2,HN,y\n"


def write_bags(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / f"{name}.npy", np.random.default_rng(seed).normal(size=(4, 8)))
    return root


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text)
        return tmp_path / "t.csv"

    return write


@pytest.fixture
def bags(tmp_path):
    return write_bags(tmp_path / "bags", "a", "b")


@pytest.fixture
def archive(tmp_path):
    return Archive.open(tmp_path / "archive")


def values(archive, *columns):
    return [tuple(map(slide.value, columns)) for slide in archive.slides()]


def test_a_choice_is_remembered_for_the_same_headers_until_it_is_undone(
    archive, bags, table, capsys
):
    def run(*words):
        status = main([*map(str, words), "--archive", str(archive.path)])
        return status, "".join(capsys.readouterr())

    status, said = run("import-features", bags, "--encoder", "e", "--labels", table(HOSPITALS))
    assert (status, "--column ROLE=HEADER" in said) == (0, True)
    assert values(archive, "site", "hospital", "site_2") == [(None, None, "GI"), (None, None, "HN")]
    assert run("label", table(HOSPITALS), "--column", "hospital=site")[0] == 0
    assert "hospital is 'site'" in run("label", table("label,site,patient,slide_id\nx,OL,P1,a"))[1]
    assert values(archive, "site", "hospital") == [(None, "OL"), (None, "HN")]
    assert archive.tables.preview(table("slide_id,site\na,Lung")).columns["site"] == "site"
    chosen = archive.tables.preview(table(HOSPITALS), columns={"site": "site"}).columns
    assert (chosen["site"], chosen.get("hospital")) == ("site", None)

    assert [run("label", "--undo")[0] for _ in range(2)] == [0, 0]
    assert values(archive, "hospital", "label") == [(None, "x"), (None, "y")]
    assert "hospital" not in archive.tables.preview(table(HOSPITALS)).columns
    assert "give each role once" in run("label", table(HOSPITALS), "--column", "site")[1]
    assert "no table" in run("import-features", bags, "--encoder", "e", "--column", "site=s")[1]


def test_a_preview_counts_the_slides_and_changes_nothing(archive, bags, table):
    files = archive.tables.files(bags, features=True)
    path, before = table("Nr,Befund\nb,x\nc,y\n"), archive.revision()
    unchosen = archive.tables.preview(path, files=files)
    assert (unchosen.header, unchosen.rows) == (("Nr", "Befund"), (("b", "x"), ("c", "y")))
    assert unchosen.problem.startswith("t.csv: No column names the slides")
    chosen = archive.tables.preview(path, columns={"slide": "Nr", "label": "Befund"}, files=files)
    assert (chosen.matched, chosen.slides, chosen.problem) == (1, 2, None)
    assert archive.revision() == before
    archive.import_features(bags, encoder="e", labels=table(HOSPITALS))
    notes = archive.tables.preview(table("slide,label\na,z\n")).notes
    assert "will change (1): a's label from 'x' to 'z'" in notes[0]
    assert archive.slide("a").label == "x"


def test_tables_are_undone_last_first_and_edits_stay(archive, bags, table):
    archive.import_features(bags, encoder="e", labels=table(HOSPITALS))
    first = archive.slides()
    archive.apply_labels(table("slide,patient,label,grade,mpp\na,P1,z,1,0.5\nb,P2,u,2,\nb,P2,v,2,"))
    assert (archive.tables.last().slides, len(archive.slide("b").warnings)) == (2, 1)
    archive.edit("a", SlideLabels(label="by hand"))
    archive.undo_labels()
    assert archive.slides() == [replace(first[0], label="by hand"), first[1]]
    archive.undo_labels()
    assert values(archive, "patient", "label") == [(None, "by hand"), (None, None)]
    with pytest.raises(SlideScoutError, match="No table is left"):
        archive.undo_labels()
    archive.import_features(bags, encoder="e", labels=table(HOSPITALS))
    assert values(archive, "patient", "label") == [("P1", "by hand"), ("P2", "y")]


def test_nothing_of_a_removed_slide_is_kept_for_undoing(archive, bags, table):
    text = "slide,patient,label\na,Ottoline,first-finding\nb,Ottoline,y\n"
    archive.import_features(bags, encoder="e", labels=table(text))
    archive.apply_labels(table("slide,patient,label\nbags/a,Ottoline,z\nbags/b,P2,w\n"))
    assert values(archive, "patient") == [("Ottoline",), ("P2",)]
    archive.remove("a")
    held = b"".join(path.read_bytes() for path in archive.path.rglob("*") if path.is_file())
    assert (b"Ottoline" in held, b"first-finding" in held) == (False, False)
    archive.undo_labels()
    assert values(archive, "patient", "label") == [(None, "y")]


def test_folders_label_only_when_asked(archive, tmp_path):
    root = write_bags(tmp_path / "in", "benign/a", "tumour/b", "tumour/old/c", "d")
    archive.import_features(root, encoder="e")
    assert values(archive, "label") == [(None,)] * 4
    notes = archive.import_features(root, encoder="e", folders_as="label").notes
    assert values(archive, "label") == [("benign",), ("tumour",), (None,), (None,)]
    assert "Folders as the label (2): benign (1); tumour (1)." in notes
    assert any("higher or deeper" in note and "(2)" in note for note in notes)
    with pytest.raises(SlideScoutError, match="not both"):
        archive.import_features(root, encoder="e", folders_as="label", labels="t.csv")


def test_a_pattern_names_each_folder_down_to_the_slides_own(tmp_path):
    files = [tmp_path / "Training/g/N/P1/1.svs", tmp_path / "test/g/IC/P2/1.svs"]
    rows = folder_table(files, [tmp_path], "split/-/label/patient").rows
    assert [row.labels for row in rows] == [
        SlideLabels(patient="P1", label="N", columns={"split": "train"}),
        SlideLabels(patient="P2", label="IC", columns={"split": "test"}),
    ]
    rows = folder_table(files, [file.parent for file in files], "Grade").rows
    assert [row.labels.columns for row in rows] == [{"grade": "P1"}, {"grade": "P2"}]
    with pytest.raises(SlideScoutError, match="does not say what the folders are"):
        folder_table(files, [tmp_path], "label/label")


@pytest.mark.parametrize("header", ["slide,patient,label", "patient,stain,label"])
@pytest.mark.parametrize(
    ("other", "is_added", "where"),
    [("b2", False, "."), ("b2", True, "."), ("b2", True, "far"), ("b2/in", False, "b2")],
)
def test_another_batchs_rows_label_no_slide_that_has_no_patient(
    archive, tmp_path, header, other, is_added, where
):
    write_bags(tmp_path, "b1/1", "b1/2", "b1/S24-00317", f"{other}/1")
    for batch in ("b1", other)[: 1 + is_added]:
        archive.import_features(tmp_path / batch, encoder="e")
    (path := tmp_path / where / "t.csv").parent.mkdir(exist_ok=True)
    path.write_text(f"{header}\n1,PC,x\n2,PD,x\nS24-00317,PE,own\n")
    assert "could mean another slide" in " ".join(archive.apply_labels(path))
    assert {s.slide_id: s.label for s in archive.slides() if s.label} == {"S24-00317": "own"}


@pytest.mark.parametrize(
    ("own", "other"),
    [("out/features", "patches"), ("20x_256px_overlap/uni", "20x_256px_overlap/conch")],
)
def test_a_pipelines_other_files_are_no_other_batch(archive, tmp_path, table, own, other):
    write_bags(tmp_path, f"{own}/1", f"{other}/1")
    (tmp_path / "1.jpg").write_bytes(b"a thumbnail")
    archive.import_features(tmp_path / own, encoder="e")
    archive.apply_labels(table("slide,patient,label\n1,P1,x\n"))
    assert values(archive, "patient", "label") == [("P1", "x")]


def test_a_batchs_table_of_patients_labels_no_earlier_slide_of_that_name(archive, tmp_path, table):
    write_bags(tmp_path, "b1/1", "b2/2")
    archive.import_features(tmp_path / "b1", encoder="e")
    archive.import_features(tmp_path / "b2", encoder="e", labels=table("patient,label\n1,x\n2,y"))
    assert values(archive, "label") == [(None,), ("y",)]
