"""What the tables of well-known public datasets mean but do not say."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from engine.exchange import tcga
from engine.exchange.headers import column_name
from engine.naming import folded
from engine.records.slides import SlideLabels

_CAMELYON_SLIDE = re.compile(r"(test|normal|tumor)_\d{3}(\.tif)?", re.IGNORECASE)
_BRACS_SLIDE = re.compile(r"BRACS_\d+", re.IGNORECASE)
_BRACS_GROUPS = {
    **dict.fromkeys(("N", "PB", "UDH"), "BT"),
    **dict.fromkeys(("FEA", "ADH"), "AT"),
    **dict.fromkeys(("DCIS", "IC"), "MT"),
}


def implied_header(first_row: Sequence[str]) -> tuple[str, ...] | None:
    """The header that CAMELYON16's original `reference.csv` lacks, if this is its first row."""
    header = ("image", "label", "histological_type", "lesion_size")
    return header if _is_camelyon(first_row) else None


def clarified_header(header: Sequence[str], rows: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """In CAMELYON16's newer table `type` is the label, and `class` is the size of the lesion."""
    names = [column_name(cell) for cell in header]
    if set(filter(None, names)) - {"center"} == {"image", "type", "class"}:
        image, kind = names.index("image"), names.index("type")
        if any(_is_camelyon((row[image], row[kind])) for row in rows):
            return tuple("label" if name == "type" else name for name in names)
    return tuple(header)


def completed(name: str, labels: SlideLabels) -> SlideLabels:
    """Add what follows from a BRACS label or a GDC project; what the table states is kept."""
    if _BRACS_SLIDE.match(name) and labels.label in _BRACS_GROUPS:
        return replace(labels, columns={"group": _BRACS_GROUPS[labels.label], **labels.columns})
    project = _one_value(labels.columns.get("project_id", ""))
    barcode = tcga.parse_barcode(name)
    if not (site := tcga.site_of_project(project)):
        return labels
    normal = _is_normal(barcode, labels.columns)
    return replace(
        labels,
        patient=_one_value(labels.patient or "") or labels.patient,
        site=labels.site or site,
        hospital=labels.hospital or (barcode.hospital if barcode else None),
        label=labels.label or (tcga.NORMAL if normal else tcga.project_code(project)),
    )


def _is_camelyon(row: Sequence[str]) -> bool:
    return (
        len(row) > 1
        and bool(_CAMELYON_SLIDE.fullmatch(row[0]))
        and folded(row[1]) in ("tumor", "normal")
    )


def _is_normal(barcode: tcga.Barcode | None, columns: Mapping[str, str]) -> bool:
    if barcode and barcode.tissue:
        return barcode.tissue == tcga.NORMAL
    stated = columns.get(tcga.TISSUE_COLUMN) or columns.get("sample_type", "")
    return all("normal" in value.casefold() for value in stated.split(","))


def _one_value(cell: str) -> str:
    """The GDC repeats a value for each sample on a slide; values that differ give empty text."""
    values = {value.strip() for value in cell.split(",")}
    return values.pop() if len(values) == 1 else ""
