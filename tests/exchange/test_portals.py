"""Tables with the headers that the portals write, and made-up patients."""

import pytest

from engine.exchange.matching import match_labels
from engine.exchange.tables import read_label_table
from engine.ingest.labels import with_match, with_name_labels
from engine.records.slides import SlideRecord

A, B = "TCGA-ZZ-0101", "TCGA-ZZ-0102"
TCGA = (f"{A}-01Z-00-DX1.f0", f"{A}-11A-01-TS1.f1", f"{B}-01Z-00-DX1.f2")
ADENO, SQUAMOUS = "Adenocarcinoma, NOS", "Squamous cell carcinoma, NOS"


@pytest.fixture
def labelled(tmp_path):
    def apply(lines, slides=TCGA, **columns):
        (tmp_path / "t.txt").write_text("\n".join(lines).replace("|", "\t") + "\n")
        if isinstance(slides[0], str):
            slides = [with_name_labels(SlideRecord(s, f"/s/{s}.svs", s)) for s in slides]
        match = match_labels(read_label_table(tmp_path / "t.txt", columns), slides, tmp_path)
        slides = [with_match(slide, match, "table") for slide in slides]
        assert [slide.cautions for slide in slides] == [()] * len(slides)
        return slides

    return apply


def labels_of(slides):
    return [slide.label for slide in slides]


@pytest.mark.parametrize(
    ("header", "missing"),
    [
        ("case_id|submitter_id|project_id|primary_diagnosis|tumor_grade|treatment_type", "--"),
        (
            "case_id|case_submitter_id|project_id|primary_diagnosis|tumor_grade|treatment_type",
            "'--",
        ),
        (
            "cases.case_id|cases.submitter_id|project.project_id|diagnoses.primary_diagnosis"
            "|diagnoses.tumor_grade|treatments.treatment_type",
            "'--",
        ),
    ],
)
def test_the_gdcs_clinical_table_in_each_layout(labelled, header, missing):
    cases = [f"u1|{A}|TCGA-LUAD|{ADENO}|G2", f"u2|{B}|TCGA-LUSC|{SQUAMOUS}|{missing}"]
    rows = [f"{case}|{treatment}" for case in cases for treatment in ("Radiation", "Drug")]
    slides = labelled([header, *rows])
    assert labels_of(labelled([header.upper(), *rows])) == labels_of(slides)
    assert labels_of(slides) == [ADENO, "Normal", SQUAMOUS]
    assert [(s.patient, s.site, s.value("tumor_grade")) for s in slides[::2]] == [
        (A, "Pulmonary", "G2"),
        (B, "Pulmonary", None),
    ]
    assert slides[0].columns["treatment_type"] == "Drug; Radiation"


def test_an_earlier_cancer_is_not_the_slides_diagnosis(labelled):
    lines = [
        "project.project_id|cases.primary_site|cases.submitter_id|demographic.submitter_id"
        "|diagnoses.classification_of_tumor|diagnoses.diagnosis_is_primary_disease"
        "|diagnoses.primary_diagnosis|diagnoses.residual_disease|diagnoses.submitter_id"
        "|treatments.residual_disease",
        f"TCGA-LUAD|Bronchus and lung|{A}|d|Prior primary|false|Melanoma|R1|{A}_diagnosis2|'--",
        f"TCGA-LUAD|Bronchus and lung|{A}|d|primary|true|{ADENO}|R0|{A}_diagnosis|RX",
        f"TCGA-LUSC|Bronchus and lung|{B}|d|primary|true|Not Reported|'--|{B}_diagnosis|'--",
        f"TCGA-LUSC|Bronchus and lung|{B}|d|recurrence|'--|Lymphoma|'--|{B}_diagnosis2|'--",
    ]
    slides = labelled(lines)
    assert labels_of(slides) == [ADENO, "Normal", None]
    assert (slides[0].site, slides[0].columns["residual_disease"]) == ("Bronchus and lung", "R0")
    assert not [name for name in slides[0].columns if "submitter" in name]
    by_project = labelled(lines, label="project.project_id")
    assert labels_of(by_project) == ["TCGA-LUAD", "Normal", "TCGA-LUSC"]


def test_the_gdcs_table_of_slides(labelled):
    header = "project.project_id|cases.submitter_id|samples.submitter_id|slides.slide_id"
    row = f"TCGA-LUAD|{A}|{A}-11A|u|{A}-11A-01-TS1|5"
    slides = labelled([f"{header}|slides.submitter_id|slides.percent_necrosis", row])
    assert [(s.label, s.value("percent_necrosis")) for s in slides] == [
        (None, None),
        ("Normal", "5"),
        (None, None),
    ]


CBIOPORTAL = (
    "PATIENT_ID|SAMPLE_ID|ONCOTREE_CODE|CANCER_TYPE|CANCER_TYPE_DETAILED|TUMOR_TYPE"
    "|TISSUE_SOURCE_SITE|TISSUE_SOURCE_SITE_CODE|TUMOR_TISSUE_SITE"
)
SAMPLES = [
    f"{A}|{A}-01|LUAD|Non-Small Cell Lung Cancer|Lung Adenocarcinoma|Mixed|Some Place|ZZ|Lung",
    f"{B}|{B}-01|LUSC|Non-Small Cell Lung Cancer|Lung Squamous|[Not Available]|Some Place|ZZ|Lung",
]


@pytest.mark.parametrize(
    "head",
    [
        [
            "#Patient ID|Sample ID|Oncotree Code|Diagnosis|Set|Hospital|||",
            '#"Unique" name; of a patient|A sample, of one|||||||',
            "#" + "|".join(["STRING"] * 9),
            "#" + "|".join(["1"] * 9),
            CBIOPORTAL,
        ],
        ["Study", "", '"#Patient"|"Sample"', '"#STRING"|"STRING"', " ", '"#1"|"1"', CBIOPORTAL],
        [CBIOPORTAL.replace("_", " ").title()],
    ],
)
def test_cbioportals_samples_from_a_study_or_its_page(labelled, head):
    slides = labelled([*head, *SAMPLES])
    assert labels_of(slides) == ["Lung Adenocarcinoma", None, "Lung Squamous"]
    assert (slides[2].site, slides[2].hospital, slides[2].value("tumor_type")) == (
        "Lung",
        "ZZ",
        None,
    )


def test_cbioportals_patients(labelled):
    head = ["#Patient Identifier|Subtype|Sex", "#Who|What|Sex", "#STRING|STRING|STRING", "#1|1|1"]
    slides = labelled([*head, "PATIENT_ID|SUBTYPE|SEX", f"{A}|BRCA_LumA|Female", f"{B}||Male"])
    assert labels_of(slides) == ["BRCA_LumA", "Normal", None]
    assert [slide.columns["sex"] for slide in slides] == ["Female", "Female", "Male"]


def test_cptacs_slides_and_then_its_cases(labelled):
    slides = labelled(
        [
            "Case_ID,Specimen_ID,Slide_ID,Tumor,Topographic_Site,Specimen_Type,Tumor_Site",
            "C3L-90001,C3L-90001-01,C3L-90001-21,CCRCC,Kidney,tumor_tissue,Upper pole",
            "C3L-90001,C3L-90001-06,C3L-90001-26,CCRCC,Kidney,normal_tissue,Upper pole",
        ],
        ["C3L-90001-21", "C3L-90001-26", "C3N-90002-21"],
    )
    assert [(s.patient, s.site, s.label) for s in slides] == [
        ("C3L-90001", "Kidney", "CCRCC"),
        ("C3L-90001", "Kidney", "Normal"),
        ("C3N-90002", None, None),
    ]
    cases = ["Case ID,Case Submitter ID,Primary Diagnosis", "u1,C3L-90001,x", "u2,C3N-90002,y"]
    assert labels_of(labelled(cases, slides)) == ["x", "Normal", "y"]


@pytest.mark.parametrize("centre", ["", "3"])
def test_camelyon17(labelled, centre):
    rows = ["patient_000.zip,pN0", "patient_000_node_0.tif,negative", "patient_001.zip,pN1"]
    rows += ["patient_001_node_0.tif,macro", "patient_001_node_1.tif,itc"]
    lines = ["patient,stage,center", *(f"{row},{centre}" for row in rows)]
    lines = [",".join(n.split(",")[::-1]) for n in lines] if centre else ["patient,stage", *rows]
    slides = labelled(lines, ["patient_000_node_0", "patient_001_node_0", "patient_001_node_1"])
    assert [(s.patient, s.label, s.columns, s.hospital) for s in slides] == [
        ("patient_000", "negative", {"stage": "pN0"}, centre or None),
        ("patient_001", "macro", {"stage": "pN1"}, centre or None),
        ("patient_001", "itc", {"stage": "pN1"}, centre or None),
    ]


def test_the_gdcs_api_and_its_biotab_files(labelled):
    api = ["diagnoses.0.primary_diagnosis|id|submitter_id", f"{ADENO}|u1|{A}", f"{SQUAMOUS}|u2|{B}"]
    assert labels_of(labelled(api)) == [ADENO, "Normal", SQUAMOUS]
    biotab = [
        "bcr_patient_uuid|bcr_patient_barcode|histologic_diagnosis",
        "bcr_patient_uuid|bcr_patient_barcode|histological_type",
        "CDE_ID:|CDE_ID:2003301|CDE_ID:3081934",
        f"u1|{A}|{ADENO}",
        f"u2|{B}|[Not Available]",
    ]
    assert labels_of(labelled(biotab)) == [ADENO, "Normal", None]


def test_a_case_with_only_an_earlier_cancer_gets_no_diagnosis(labelled):
    header = "case_submitter_id|project_id|classification_of_tumor|primary_diagnosis"
    assert labels_of(labelled([header, f"{B}|TCGA-LUSC|Prior primary|Melanoma"])) == [None] * 3


def test_cbioportal_names_a_cptac_sample_after_its_case(labelled):
    lines = ["PATIENT_ID|SAMPLE_ID|ONCOTREE_CODE", "C3L-90001|C3L-90001|CCRCC"]
    assert labels_of(labelled(lines, ["C3L-90001-21", "C3L-90002-21"])) == ["CCRCC", None]


def test_cptacs_normal_tissue_is_spared_or_else_named(labelled, tmp_path):
    lines = ["Slide_ID,Specimen_Type,Tumor_Histological_Type", "C3L-90001-26,normal_tissue,Acinar"]
    told = labelled(lines, ["C3L-90001-26"], label="Tumor_Histological_Type")
    assert labels_of(told) == ["Normal"]
    (path := tmp_path / "cases.csv").write_text("case_id,diagnosis\nC3L-90001,Acinar\n")
    untold = with_name_labels(SlideRecord("C3L-90001-21", "/s/C3L-90001-21.svs", "1"))
    (note,) = match_labels(read_label_table(path), [*told, untold], tmp_path).notes
    assert "may be normal tissue" in note and "-21" in note and "-26" not in note


def test_camelyon17_after_its_slides_were_converted_or_added_to(labelled):
    rows = ["patient_000,pN1", "patient_000_node_10.ome.tiff,macro", "extra.tif,itc"]
    slides = labelled(["patient,stage", *rows], ["patient_000_node_10", "extra"])
    assert [(s.patient, s.label, s.columns) for s in slides] == [
        ("patient_000", "macro", {"stage": "pN1"}),
        (None, "itc", {}),
    ]
