from dataclasses import replace
from pathlib import Path

import pytest

from engine.exchange.matching import match_labels
from engine.exchange.tables import read_label_table
from engine.exchange.tcga import labels_from_name, site_of_project
from engine.records.slides import SlideLabels, SlideRecord
from engine.store.slide_rows import claim_id

TUMOUR = "TCGA-AB-0001-01Z-00-DX1.d8189fdc-c669"
NORMAL = "TCGA-AB-0001-11A-01-TS1.5eceecd9-a9e2"


def named(slide_id, path, patient=None, *, key):
    return SlideRecord(slide_id, path, key, patient=patient)


@pytest.fixture
def match(tmp_path):
    def match_text(text, *slides):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        records = [named(Path(s).stem, s, key=s) if isinstance(s, str) else s for s in slides]
        taken = set()
        records = [replace(s, slide_id=claim_id(s.slide_id, taken)) for s in records]
        keys = {record.slide_id: record.content_id for record in records}
        found = match_labels(read_label_table(tmp_path / "labels.csv"), records, tmp_path)
        return replace(found, labels={keys[name]: one for name, one in found.labels.items()})

    return match_text


def labels_of(result):
    return {key: labels.label for key, labels in result.labels.items()}


@pytest.mark.parametrize(
    "name", ["Sé 1.10", "sé 1.10.SVS", "Sé 1.10.tif", "./a/Sé 1.10.svs", r"D:\old\a\Sé 1.10"]
)
def test_ids_match_with_or_without_extension_folders_and_case(match, name):
    decomposed = "/scans/a/Se\u0301 1.10.svs"
    result = match(f"slide,label\n{name},x\n", decomposed, "/scans/a/Sé 1.1.svs")
    assert labels_of(result) == {decomposed: "x"}


def test_namesakes_are_told_apart_by_folder_extension_and_case(match):
    paths = ["/s/a/x.tif", "/s/b/x.tif", "/s/y.svs", "/s/y.ome.tif", "/s/z.svs", "/s/Z.svs"]
    result = match("slide,label\na/x,0\nC:/b/x.tif,1\ny.svs,2\ny.ome.tif,3\nz,4\nZ,5\n", *paths)
    assert labels_of(result) == {path: str(n) for n, path in enumerate(paths)}
    assert result.notes == ()


def test_a_name_that_fits_two_slides_labels_neither(match):
    slides = named("x", "/s/a/x.tif", key=1), named("x-2", "/s/b/x.tif", key=2)
    result = match("slide,label\nx,one\n", *slides)
    assert result.labels == {}
    assert "could mean another slide" in result.notes[0]
    assert labels_of(match("slide,label\nx,one\nx-2,two\n", *slides)) == {1: "one", 2: "two"}


def test_the_row_of_an_absent_namesake_is_not_applied(match):
    result = match("slide,label\na/x.tif,one\nb/x.tif,two\n", "/s/b/x.tif")
    assert labels_of(result) == {"/s/b/x.tif": "two"}
    assert [note.endswith("(1): a/x.tif in row 2.") for note in result.notes] == [True]
    assert "another folder" in match("slide,label\na/x.tif,one\n", "/s/b/x.tif").notes[0]


def test_any_of_a_rows_names_finds_the_slide_unless_they_disagree(match):
    text = "slide_id,filename,label\n1,a.svs,x\nb,c.svs,y\n"
    assert labels_of(match(text, "/s/a.svs", "/s/b.svs", "/s/c.svs")) == {"/s/a.svs": "x"}


def test_conflicting_values_are_left_alone_and_reported(match):
    result = match("slide,label,patient,stain\na,x,p,\na.svs,y,p,HE\n", "/s/a.svs")
    assert result.labels["/s/a.svs"] == SlideLabels(patient="p", columns={"stain": "HE"})
    assert "a, label: 'x' in row 2 or 'y' in row 3" in result.notes[0]


def test_lost_zeros_do_not_match_but_are_pointed_out(match):
    result = match("slide,label\n7,x\n", "/s/007.tif")
    assert result.labels == {}
    assert "7 in row 2 and slide 007" in result.notes[-1]


def test_a_table_of_patients_labels_all_their_slides(match):
    slides = [named(n, f"/s/{n}.svs", p, key=n) for n, p in [("p", "p"), ("b", "p"), ("c", "q")]]
    assert labels_of(match("case_id,label\np,x\n", *slides)) == {"p": "x", "b": "x"}
    assert match("case_id,label\nc,x\n", *slides).labels == {}


def test_tcga_slides_are_found_by_any_part_of_their_barcode(match):
    paths = [f"/gdc/{TUMOUR}.svs", f"/gdc/{NORMAL}.svs"]
    by_patient = match("case_id,label\nTCGA-AB-0001,LUAD\n", *paths)
    assert labels_of(by_patient) == {paths[0]: "LUAD", paths[1]: "Normal"}
    by_slide = match("slide,label\nTCGA-AB-0001,any\nTCGA-AB-0001-01Z-00-DX1.svs,own\n", *paths)
    assert labels_of(by_slide) == {paths[0]: "own", paths[1]: "any"}


@pytest.mark.parametrize("first", ["x", "x-scene1"])
def test_a_row_that_names_a_file_labels_each_of_its_scenes(match, first):
    scenes = [named(name, "/s/x.czi", key=n) for n, name in enumerate([first, "x-scene2"])]
    for name in ("x", "x.czi", "s/x.czi"):
        result = match(f"slide,label\n{name},a\n", *scenes)
        assert (labels_of(result), result.notes) == ({0: "a", 1: "a"}, ())
    assert labels_of(match("slide,label\nx-scene2,b\n", *scenes)) == {1: "b"}
    result = match("slide,label\nx.czi,a\nx-scene2,b\n", *scenes)
    assert (labels_of(result), result.notes) == ({0: "a", 1: "b"}, ())
    both = f"slide_id,path,label\n{first},/s/x.czi,a\nx-scene2,/s/x.czi,b\n"
    assert labels_of(match(both, *scenes)) == {0: "a", 1: "b"}


def test_large_cohorts_match_and_get_short_notes(match):
    count = 25_000
    rows = "".join(f"case{n}/slide.svs,{n}\n" for n in range(count))
    paths = [f"/s/case{2 * n}/slide.svs" for n in range(count)]
    result = match(f"path,label\n{rows}", *(named(f"s{n}", p, key=p) for n, p in enumerate(paths)))
    assert labels_of(result) == {f"/s/case{n}/slide.svs": str(n) for n in range(0, count, 2)}
    assert [("(12,500)" in note, len(note) < 220) for note in result.notes] == [(True, True)] * 2


def test_a_barcode_gives_patient_hospital_and_tissue():
    assert labels_from_name(f"{TUMOUR}.svs") == SlideLabels(
        patient="TCGA-AB-0001",
        hospital="AB",
        columns={"tissue_type": "Tumor", "preparation": "FFPE"},
    )
    assert labels_from_name(NORMAL).columns == {"tissue_type": "Normal", "preparation": "Frozen"}
    assert labels_from_name("TCGA-AB-00012") is None
    assert [site_of_project(code) for code in ("TCGA-THYM", "kirc", "x")] == [
        "Hematopoietic",
        "Urinary",
        None,
    ]


def test_barcodes_and_projects_agree_with_the_public_cohort(shared_data):
    for row in read_label_table(shared_data / "tcga" / "labels.csv").rows:
        named = labels_from_name(row.names[0])
        assert (named.patient, named.hospital) == (row.labels.patient, row.labels.hospital)
        assert site_of_project(row.labels.label) == row.labels.site


def test_a_column_that_would_have_matched_is_pointed_out(match):
    result = match("sample_id,patient,label\np-T01,p,x\n", named("a", "/s/a.svs", "p", key=1))
    assert (result.labels, "unset the slide" in result.notes[-1]) == ({}, True)
    result = match("Accession,patient,label\na,p,x\n", "/s/a.svs")
    assert (result.labels, "accession names slides" in result.notes[-1]) == ({}, True)
