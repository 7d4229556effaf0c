"""What TCGA and CPTAC barcodes and project codes say about a slide."""

import re
from dataclasses import dataclass

from engine.exchange.names import parse_name
from engine.records.slides import SlideLabels

NORMAL = "Normal"
TUMOR = "Tumor"
# The name and the two values of this column are those of the GDC's own sample sheets.
TISSUE_COLUMN = "tissue_type"

# URICA's ten sites, and after them the four projects that its cohort leaves out.
_PROJECTS_BY_SITE = {
    "Brain": "GBM LGG",
    "Endocrine": "ACC PCPG THCA",
    "Gastrointestinal": "COAD ESCA READ STAD",
    "Gynecologic": "CESC OV UCEC UCS",
    "Hematopoietic": "DLBC LAML THYM",
    "Liver/PB": "CHOL LIHC PAAD",
    "Melanocytic": "SKCM UVM",
    "Prostate/Testis": "PRAD TGCT",
    "Pulmonary": "LUAD LUSC MESO",
    "Urinary": "BLCA KICH KIRC KIRP",
    "Breast": "BRCA",
    "Head and neck": "HNSC",
    "Soft tissue": "SARC",
}
_SITES = {code: site for site, codes in _PROJECTS_BY_SITE.items() for code in codes.split()}

_BARCODE = re.compile(
    r"(?P<patient>TCGA-(?P<hospital>[A-Z0-9]{2})-[A-Z0-9]{4})"
    r"(?:-(?P<sample>[0-9]{2})(?P<vial>[A-Z])?(?:-[0-9]{2}-(?P<section>[A-Z]{2})[A-Z0-9]+)?)?"
    r"(?![A-Z0-9])"
)
_CPTAC_SLIDE = re.compile(r"(C3[LN]-\d{5})-\d\d\b")
_PREPARATIONS = {"DX": "FFPE", "TS": "Frozen", "MS": "Frozen", "BS": "Frozen"}


@dataclass(frozen=True)
class Barcode:
    """A TCGA barcode. `prefixes` name its slide, vial, sample and patient, in that order."""

    patient: str
    hospital: str
    tissue: str | None
    preparation: str | None
    prefixes: tuple[str, ...]


def parse_barcode(name: str) -> Barcode | None:
    """The barcode that an id or a file's name starts with, if any."""
    found = _BARCODE.match(parse_name(name).stem.upper())
    if not found:
        return None
    ends = [found.end(part) for part in (0, "vial", "sample", "patient") if found[part]]
    return Barcode(
        patient=found["patient"],
        hospital=found["hospital"],
        tissue=_tissue_of_sample(int(found["sample"])) if found["sample"] else None,
        preparation=_PREPARATIONS.get(found["section"]),
        prefixes=tuple(dict.fromkeys(found.string[:end] for end in ends)),
    )


def owners(name: str) -> tuple[str, ...]:
    """The barcodes of the section, sample and patient that a slide's name is made of."""
    if barcode := parse_barcode(name):
        return barcode.prefixes
    return (cptac[1],) if (cptac := _CPTAC_SLIDE.match(name)) else ()


def is_cptac(name: str) -> bool:
    """Whether a name is that of one of CPTAC's slides."""
    return bool(_CPTAC_SLIDE.match(name))


def labels_from_name(name: str) -> SlideLabels | None:
    """The patient, hospital, tumour or normal, and preparation that a TCGA name gives."""
    barcode = parse_barcode(name)
    if barcode is None:
        return SlideLabels(patient=cptac[1]) if (cptac := _CPTAC_SLIDE.match(name)) else None
    columns = {TISSUE_COLUMN: barcode.tissue, "preparation": barcode.preparation}
    return SlideLabels(
        patient=barcode.patient,
        hospital=barcode.hospital,
        columns={column: value for column, value in columns.items() if value},
    )


def project_code(project: str) -> str:
    """`KIRC` for `TCGA-KIRC`."""
    return project.strip().upper().removeprefix("TCGA-")


def site_of_project(code: str) -> str | None:
    """The anatomical site of a project such as `TCGA-KIRC` or `KIRC`."""
    return _SITES.get(project_code(code))


def _tissue_of_sample(code: int) -> str | None:
    """Codes 01 to 09 are tumours, 10 to 19 normal tissue, and the rest controls and cell lines."""
    if 1 <= code <= 9:
        return TUMOR
    return NORMAL if 10 <= code <= 19 else None
