import zipfile
from collections import Counter

import openpyxl
import pytest
import xlwt

from engine.errors import SlideScoutError
from engine.exchange import delimited, sheets
from engine.exchange.tables import read_label_table
from engine.limits import MAX_TABLE_ROWS
from engine.records.slides import SlideLabels


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **columns):
        path = tmp_path / "labels.csv"
        path.write_bytes(text.encode(encoding))
        return read_label_table(path, columns)

    return read_text


def by_name(table):
    return {row.names[0]: row.labels for row in table.rows}


def workbook(**rows_by_sheet):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in rows_by_sheet.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize(
    "text",
    [
        "slide_id,patient,label,mpp\n007,1.10,no,0.25\n12e3,1.1,yes,\n",
        "Slide ID;Case ID;Diagnosis;MPP\r\n007;1.10;no;0,25\r\n12e3;1.1;yes;n/a",
        "WSI Filename\tPatient Id\tWSI label\tµm/px\r007\t1.10\tno\t0.25 µm\r12e3\t1.1\tyes\r",
        'slide,patient,label,Pixel size (µm)\n="007", 1.10 ,"no","0,25"\n12e3,1.1,yes,\n',
        "Cohort 3, final;;;\n;;;\nSLIDE;PATIENT;LABEL;MPP\n\n007;1.10;no;,25\n;;;\n12e3;1.1;yes;\n",
        "slide,patient,label,mpp\n007,1.10,no,0.25,\nSlide,Patient,Label,MPP\n12e3,1.1,yes,,\n",
        "sep=|\nslide|patient|label|mpp\n007|1.10|no|2.5E-01\n12e3|1.1|yes|\n",
        ",slide,patient,label,mpp,\n0,007\u200b,1.10,no\xa0,０.２５,ask\n1,12e3,1.1,yes,,\n",
        "slide,patient,label,mpp\n007,1.10,no,0.25\nslide,patient,label,mpp\n12e3,1.1,yes,\n",
    ],
)
def test_every_way_of_saving_gives_the_same_text(read, text):
    table = read(text)
    assert by_name(table) == {
        "007": SlideLabels(patient="1.10", label="no", mpp=0.25),
        "12e3": SlideLabels(patient="1.1", label="yes"),
    }
    assert table.notes == ()


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")],
)
def test_unicode_is_read_exactly(read, encoding, mark):
    table = read(f'{mark}"slide_id",patient,label\r\na1,Łukasz Işık,肺腺癌\r\n', encoding)
    assert by_name(table) == {"a1": SlideLabels(patient="Łukasz Işık", label="肺腺癌")}
    assert table.notes == ()


@pytest.mark.parametrize(
    ("encoding", "patient", "cause"),
    [
        ("cp1250", "Łukasz", "row 3: is not UTF-8"),
        ("cp1254", "Işık", "row 3: is not UTF-8"),
        ("cp1252", "Émile", "row 3: is not UTF-8"),
        ("gbk", "张伟", "row 3: is not UTF-8"),
        ("utf-16-le", "Ann", "zero bytes"),
        ("utf-32", "Ann", "zero bytes"),
    ],
)
def test_other_encodings_are_refused(read, encoding, patient, cause):
    with pytest.raises(SlideScoutError, match=f"{cause}.*xlsx or as CSV UTF-8"):
        read(f"patient,slide\r\nBob,a\r\n{patient},b\r\n", encoding)


@pytest.mark.parametrize("heading", ["type", "Category", "target"])
def test_a_vague_header_is_not_the_diagnosis(read, heading):
    table = read(f"slide,{heading}\na,biopsy\n")
    assert by_name(table) == {"a": SlideLabels(columns={heading.lower(): "biopsy"})}
    assert "No column gives a diagnosis" in table.notes[0]


def test_camelyon16_s_header_alone_does_not_make_type_the_diagnosis(read):
    labels = by_name(read("image,type,class\na.tif,biopsy,benign\n"))["a.tif"]
    assert labels == SlideLabels(label="benign", columns={"type": "biopsy"})


@pytest.mark.parametrize("cell", ["NA", "n/a", "#N/A", "NaN", "-", "?", "[Not Available]", "'--"])
def test_a_missing_value_is_a_blank(read, cell):
    table = read("slide,patient,site,hospital,label,mpp,split,grade\na" + f",{cell}" * 7)
    assert by_name(table) == {"a": SlideLabels()}


def test_none_and_a_minus_can_be_findings(read):
    table = read("slide,patient,label,er\na,None,None,-\nb,-,-,2+\n")
    assert by_name(table) == {
        "a": SlideLabels(label="None", columns={"er": "-"}),
        "b": SlideLabels(columns={"er": "2+"}),
    }


def test_a_slide_may_be_called_na_but_no_patient(read):
    table = read("slide,file,label\nNA,,x\nb,NA,y\n")
    assert [row.names for row in table.rows] == [("NA",), ("b",)]
    table = read("patient,label\nNA,x\nP1,y\n")
    assert list(by_name(table)) == ["P1"]
    assert table.notes == ("Rows skipped for want of an id (1): row 2.",)


@pytest.mark.parametrize("content_id", ["0" * 31 + "7", "12e" + "0" * 29, "abcdef01" * 4])
def test_a_content_id_is_kept_as_written_and_plays_no_role(read, content_id):
    table = read(f"content_id,slide_id,label\n{content_id},a,x\n")
    assert by_name(table) == {"a": SlideLabels(label="x", columns={"content_id": content_id})}
    with pytest.raises(SlideScoutError, match="No column names the slides"):
        read(f"content_id,label\n{content_id},x\n")


def test_other_columns_are_kept_and_splits_are_normalised(read):
    table = read("slide,label,Set,Tumor Grade\na,x,Training,02\nb,x,Validation,\nc,x,fold 1,3\n")
    assert [dict(row.labels.columns) for row in table.rows] == [
        {"split": "train", "tumor_grade": "02"},
        {"split": "val"},
        {"split": "fold 1", "tumor_grade": "3"},
    ]
    assert "'fold 1' in row 4" in table.notes[0]


@pytest.mark.parametrize("scale", ["1000", "0", "-1", "inf", "about 0.5", "1,000.5"])
def test_an_unusable_scale_is_reported_and_the_rest_of_the_row_kept(read, scale):
    table = read(f"slide;label;mpp\na;x;{scale}\n")
    assert by_name(table) == {"a": SlideLabels(label="x")}
    assert f"{scale!r} in row 2" in table.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        "02,A7",
        "1,2",
        "GI,HN",
        "A2,BH,GI",
        "H01,H02",
        "Boston,Liverpool",
        "Eye Clinic,Heart Centre",
        "OV,OV",
        "Lung,HN",
    ],
)
def test_a_site_that_is_not_plainly_anatomy_sets_nothing_until_it_is_chosen(read, values):
    values = values.split(",")
    text = "slide,Site,label\n" + "".join(f"s{n},{value},x\n" for n, value in enumerate(values))
    table = read(text)
    assert by_name(table)["s0"] == SlideLabels(label="x", columns={"site_2": values[0]})
    assert ["organs or hospitals" in note for note in table.notes] == [True]
    for role in ("hospital", "site"):
        table = read(text, **{role: "site"})
        assert by_name(table)["s0"] == SlideLabels(label="x", **{role: values[0]})
        assert table.notes == ()


@pytest.mark.parametrize(
    "sites", ["Lung,Colon", "LUNG,OVARY", "C50.9,C34.1", "LUAD,KIRC", "lymph_node,"]
)
def test_a_site_column_of_anatomy_stays_the_site(read, sites):
    first, second = sites.split(",")
    assert by_name(read(f"slide,site\na,{first}\nb,{second}\n"))["a"] == SlideLabels(site=first)


@pytest.mark.parametrize("heading", ["Site (code)", "SITE [TSS]", "tissue_site"])
def test_other_spellings_of_a_doubtful_site(read, heading):
    table = read(f"slide,{heading},label\na,HN,x\nb,GI,x\n")
    (kept,) = by_name(table)["a"].columns
    assert by_name(table)["a"].site is None and f"kept as {kept}." in table.notes[0]


def test_a_serial_number_is_not_taken_for_a_slide(read):
    text = "id,patient,diagnosis\n1,P7,x\n2,P1,y\n"
    with pytest.raises(SlideScoutError, match="'id' only numbers the rows"):
        read(text)
    assert [*by_name(read(text, slide="id"))] == ["1", "2"]
    assert [*by_name(read(text, slide=""))] == ["P7", "P1"]
    assert [*by_name(read(text.replace("2,", "9,")))] == ["1", "9"]


def test_site_beside_other_columns(read):
    assert by_name(read("slide,site,lab\na,Boston,Kiel\n"))["a"].site is None
    table = read("slide,site,organ,label\na,02,Lung,x\n")
    assert by_name(table)["a"] == SlideLabels(site="Lung", label="x", columns={"site_2": "02"})
    assert "organs or hospitals" in table.notes[0]
    assert by_name(read("slide,site,hospital\na,Lunge,Kiel\n"))["a"].site == "Lunge"
    assert by_name(read("slide,site,hospital\na,HN,Kiel\n"))["a"].site is None
    assert by_name(read("slide,site,content_id\na,HN,0f\n"))["a"].site == "HN"


def test_two_columns_for_a_role_are_both_kept_until_one_is_chosen(read):
    text = "slide,Subtype,Cancer type,grade,grade\na,x,y,1,2\n"
    table, grades = read(text), {"grade": "1", "grade_2": "2"}
    assert by_name(table)["a"] == SlideLabels(
        columns={"subtype": "x", "cancer_type": "y", **grades}
    )
    assert ["could each be the label" in note for note in table.notes] == [True]
    chosen = by_name(read(text, label="cancer_type"))["a"]
    assert chosen == SlideLabels(label="y", columns={"subtype": "x", **grades})
    assert by_name(read(text, label="grade (2)"))["a"].label == "2"


def test_any_header_can_be_given_any_role_or_none(read):
    text = "Studie 3\nNr;Präparat;Befund;Label;Art\n1;a;Adenom;gedruckt;Case\n"
    table = read(text, slide="Präparat", label="befund", patient="Nr")
    kept = {"label_2": "gedruckt", "art": "Case"}
    assert by_name(table) == {"a": SlideLabels(patient="1", label="Adenom", columns=kept)}
    assert [*by_name(read(",label\na,x\n", slide="column 1"))] == ["a"]
    assert read("sample,patient,label\ns,p,x\n", slide="").by_patient
    assert by_name(read("slide,case\na,upper\n", patient=""))["a"].patient is None
    with pytest.raises(SlideScoutError, match=r"no column 'Dx' for the label.*Nr; Präparat"):
        read(text, slide="Präparat", label="Dx")
    with pytest.raises(SlideScoutError, match="'organ' is no role"):
        read(text, organ="Art")


def test_ids_under_an_unknown_header_are_taken_only_if_they_are_file_names(read):
    assert by_name(read("Diagnosis,Präparat\nx,a.svs\n")) == {"a.svs": SlideLabels(label="x")}
    with pytest.raises(SlideScoutError, match="No column names the slides; the headers are No;"):
        read("No,Accession,Diagnosis\n1,2,x\n2,1,y\n")


def test_camelyon16_in_both_layouts(read):
    old = by_name(read("test_001,Tumor,IDC,Macro\ntest_003,Normal,None,None\n"))
    assert old["test_001"].columns == {"histological_type": "IDC", "lesion_size": "Macro"}
    assert [labels.label for labels in old.values()] == ["Tumor", "Normal"]
    new = by_name(read("image,type,class,center,x\ntumor_001.tif,tumor,micro,1,\n"))
    assert new["tumor_001.tif"] == SlideLabels(
        hospital="1", label="tumor", columns={"class": "micro"}
    )


def test_a_gdc_sheet_does_not_call_normal_tissue_cancer(read):
    table = read(
        "File ID\tFile Name\tProject ID\tCase ID\tTissue Type\n"
        "1\tTCGA-AB-0001-01Z-00-DX1.f0.svs\tTCGA-LUAD\tTCGA-AB-0001, TCGA-AB-0001\tTumor, Tumor\n"
        "2\tTCGA-AB-0001-11A-01-TS1.f1.svs\tTCGA-LUAD\tTCGA-AB-0001\tNormal\n"
    )
    assert [(r.labels.patient, r.labels.site, r.labels.label) for r in table.rows] == [
        ("TCGA-AB-0001", "Pulmonary", "LUAD"),
        ("TCGA-AB-0001", "Pulmonary", "Normal"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("slide,label\n", "no rows"),
        ("a,benign\nb,malignant\n", "No column names the slides"),
        ("label,stain\nx,HE\n", "No column names the slides"),
        ("slide,Patient,patient_id\na,x,y\n", "could each be the patient"),
        ("slide,mpp\na,0,25\n", "row 2: has 3 cells under 2 headers"),
        ("slide,label,patient\na,x,P1\nb,x,\nc,Adenoma, flat,\n", "row 4: has 4 cells under 3"),
        ("slide,patient,label\na,P1,x\nslide,label,patient\nb,x,P2\n", "row 3: is a second header"),
        ("slide,patient\na,1.23457E+11\nb,1.23457E+11\n", "row 2: .*lost digits"),
        ('slide,label\na,x\nb,"y\nc,z\n', "row 3: a quotation mark"),
        ("slide,label\na,x\0\0\0\n", "CSV UTF-8"),
        ("\x1f\x8b\x08", "is packed"),
        ('[{\n  "case_id": "u"}]', "is JSON"),
        ("<html><table><tr><td>slide", "is a web page"),
        ("PK\x03\x04 cut short", "damaged"),
        ("\xd0\xcf\x11\xe0", "damaged"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(SlideScoutError, match=rf"labels\.csv.*{cause}") as refusal:
        read(text, "latin-1")
    assert "\n" not in str(refusal.value)


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(SlideScoutError, match=r"absent\.csv"):
        read_label_table(tmp_path / "absent.csv")


def test_too_many_rows_are_refused_before_parsing(read, monkeypatch):
    monkeypatch.delattr(delimited, "tidy_lines")
    with pytest.raises(SlideScoutError, match="more than 1,000,000 rows"):
        read("slide,label\n" + "a,b\n" * (MAX_TABLE_ROWS + 100))


def test_the_row_limit_is_exact_and_ignores_padding(read, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_TABLE_ROWS", 2)
    assert len(read("slide,label\na,x\nb,x\n" + ",\n" * 1_048_573).rows) == 2
    with pytest.raises(SlideScoutError, match="rows"):
        read("slide,label\na,x\nb,x\nc,x\n")


def test_workbooks_past_the_limits_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "big.xlsx"
    workbook(slides=[["slide"], *[[n] for n in range(100)]]).save(path)
    monkeypatch.setattr(sheets, "MAX_TABLE_ROWS", 10)
    with pytest.raises(SlideScoutError, match="rows"):
        read_label_table(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as package:
        package.writestr("filler.xml", bytes(3 * 2**20))
    monkeypatch.setattr(sheets, "MAX_TABLE_MB", 1)
    with pytest.raises(SlideScoutError, match="holds 3 MB"):
        read_label_table(path)


def test_an_old_workbook(tmp_path):
    def saved(number_format):
        book = xlwt.Workbook()
        sheet = book.add_sheet("slides")
        rows = [
            ["Cohort"],
            ["Slide", "Patient", "Diagnosis", "mpp"],
            ["007", None, "Łagodny", 0.25],
        ]
        for y, row in enumerate(rows):
            for x, value in enumerate(row):
                if value:
                    sheet.write(y + 1, x + 1, value)
        sheet.write(4, 1, 8, xlwt.easyxf(num_format_str=number_format))
        sheet.write_merge(3, 4, 2, 2, 85)
        book.save(tmp_path / "labels.xls")
        return tmp_path / "labels.xls"

    assert by_name(read_label_table(saved("General"))) == {
        "007": SlideLabels(patient="85", label="Łagodny", mpp=0.25),
        "8": SlideLabels(patient="85"),
    }
    assert [*by_name(read_label_table(saved("000")))] == ["007", "008"]
    path = saved("General")
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(SlideScoutError, match="damaged"):
        read_label_table(path)


def test_a_workbook_is_read_as_excel_shows_it(tmp_path):
    header = ["Slide ID ", "Patient", "Diagnosis", "mpp"]
    book = workbook(
        about=[["Exported for the study"]],
        first=[["Cohort"], [], header, [7, 85, True, 0.2527], [1.1, None, "NA", "#N/A"]],
        second=[header, ["c", 86, "x", None, "a note in the margin"]],
    )
    sheet = book["first"]
    sheet["A4"].number_format, sheet["A5"].number_format = "000", "0.00"
    sheet["D4"].number_format = "0.00"
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "labels.xlsx")
    table = read_label_table(tmp_path / "labels.xlsx")
    assert by_name(table) == {
        "007": SlideLabels(patient="85", label="TRUE", mpp=0.2527),
        "1.10": SlideLabels(patient="85"),
        "c": SlideLabels(patient="86", label="x"),
    }
    assert table.notes == ("Read the sheet first; second. Sheets not read (1): about.",)


@pytest.mark.parametrize(
    ("file", "rows", "labels", "patients", "sites", "hospitals"),
    [
        ("tables/BRACS.xlsx", 547, 7, 189, 0, 0),
        ("tables/camelyon16_reference.csv", 399, 2, 0, 0, 2),
        ("glas/labels.csv", 56, 2, 16, 1, 0),
    ],
)
def test_public_tables(shared_data, file, rows, labels, patients, sites, hospitals):
    found = by_name(read_label_table(shared_data / file)).values()
    counts = [
        len({getattr(row, column) for row in found} - {None})
        for column in ("label", "patient", "site", "hospital")
    ]
    assert [len(found), *counts] == [rows, labels, patients, sites, hospitals]


def test_public_tables_mean_what_they_should(shared_data):
    def load(file):
        return by_name(read_label_table(shared_data / file))

    assert load("tables/BRACS.xlsx")["BRACS_265"] == SlideLabels(
        patient="87", label="UDH", columns={"group": "BT", "roi": "18", "split": "val"}
    )
    clam = load("tables/clam_tumor_subtyping_dummy_clean.csv")
    assert clam["slide_1"] == SlideLabels(patient="patient_1", label="subtype_3")
    gdc = load("tables/gdc_sample_sheet.tsv").values()
    assert Counter(r.label for r in gdc) == {"KIRC": 519, "KIRP": 300, "KICH": 109, "Normal": 12}
    assert {(row.site, len(row.patient)) for row in gdc} == {("Urinary", 12)}
    first = next(iter(load("tcga/labels.csv").values()))
    assert first == SlideLabels(
        patient="TCGA-02-0004", site="Brain", hospital="02", label="GBM", columns={"split": "val"}
    )
    assert load("slides/labels.csv")["pdac-tru-cut_HE1"].mpp == 1.0096
