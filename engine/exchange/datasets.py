"""What the tables of well-known public datasets and portals mean but do not say."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from engine.exchange import tcga
from engine.exchange.headers import column_name, columns_for, stored_name
from engine.naming import folded
from engine.records.slides import SlideLabels, spellings

Rows = dict[str, list[str]]
"""Cells, by the place of their row."""

_CAMELYON16_SLIDE = re.compile(r"(?i)(test|normal|tumor)_\d{3}(\.tif)?")
_CAMELYON17_NAME = re.compile(r"(?i)(patient_\d+)(?:\.zip|(_node_\d+)(?:\.\w+)*)?")
_BRACS_SLIDE = re.compile(r"(?i)BRACS_\d+")
_BRACS_GROUPS = {"N": "BT", "PB": "BT", "UDH": "BT", "FEA": "AT", "ADH": "AT"}
_BRACS_GROUPS |= {"DCIS": "MT", "IC": "MT"}
_GDC_SLIDE_NAMES = ("file_name", "slide_id", "slide_submitter_id", "sample_id")
_GDC_KEYS = re.compile(r"(demographic|diagnosis|treatment)_id|submitter_id(_2)*")


def implied_header(first_row: Sequence[str]) -> tuple[str, ...] | None:
    """The header that CAMELYON16's original `reference.csv` lacks, if this is its first row."""
    header = ("image", "label", "histological_type", "lesion_size")
    return header if len(first_row) > 1 and _is_camelyon16(*first_row[:2]) else None


def a_row_a_slide(header: tuple[str, ...], rows: Rows) -> tuple[tuple[str, ...], Rows]:
    """CAMELYON17 lists patients with their stages and slides with their findings in two columns."""
    names = [*map(stored_name, header)]
    if not {"patient", "stage"} <= {*names} or columns_for("slide", header):
        return header, rows
    who, what = names.index("patient"), names.index("stage")
    rest = [position for position in range(len(header)) if position not in (who, what)]
    named = {at: name for at, row in rows.items() if (name := _CAMELYON17_NAME.fullmatch(row[who]))}
    stages = {name[1]: rows[at][what] for at, name in named.items() if not name[2]}
    slides = {
        at: [name[0], name[1], rows[at][what], stages.get(name[1], "")]
        + [rows[at][position] for position in rest]
        for at, name in named.items()
        if name[2]
    }
    # A row of another form is kept, so that it is reported if it matches no slide.
    others = {
        at: [row[who], "", row[what], "", *(row[position] for position in rest)]
        for at, row in rows.items()
        if at not in named
    }
    reshaped = "slide", "patient", "label", "stage", *(header[position] for position in rest)
    return (reshaped, slides | others) if slides else (header, rows)


def known_columns(header: Sequence[str], rows: Rows) -> dict[str, str]:
    """The roles of headers that mean something else in other tables."""
    at = {stored_name(heading): position for position, heading in enumerate(header) if heading}
    if (
        at.keys() >= {"image", "type", "class"}
        and columns_for("label", header) == [at["class"]]
        and any(_is_camelyon16(row[at["image"]], row[at["type"]]) for row in rows.values())
    ):
        return {"label": header[at["type"]]}
    is_cptac = at.keys() >= {"case_id", "slide_id", "tumor", "specimen_type"}
    if is_cptac and not columns_for("label", header):
        return {"label": header[at["tumor"]]}
    if "submitter_id" in map(column_name, header) and is_gdc(header):
        # The GDC's first layout, and its API's, whose `id` is no slide's.
        is_of_cases = at.keys().isdisjoint(_GDC_SLIDE_NAMES) and "case_submitter_id" not in at
        return {"slide": "", "patient": "submitter_id"} if is_of_cases else {}
    return {}


def is_gdc(header: Sequence[str]) -> bool:
    """Whether a table has columns that the GDC's have."""
    return not {"project_id", "primary_diagnosis"}.isdisjoint(map(stored_name, header))


def without_definitions(rows: Rows) -> Rows:
    """The TCGA's Biotab files give each column a second name, and then a `CDE_ID:`."""
    head = [*islice(rows.values(), 2)]
    is_biotab = len(head) == 2 and head[1][0].startswith("CDE_ID:")
    return dict(islice(rows.items(), 2, None)) if is_biotab else rows


def a_diagnosis_a_case(rows: Mapping[str, SlideLabels]) -> dict[str, SlideLabels]:
    """The GDC has a row for each treatment of each diagnosis, past cancers included."""
    cases: dict[str | None, dict[str, SlideLabels]] = defaultdict(dict)
    for place, labels in rows.items():
        cases[labels.patient][place] = labels
    kept = {}
    for case in cases.values():
        best = max(map(_primacy, case.values()))
        primary = {place: labels for place, labels in case.items() if _primacy(labels) == best}
        joined = {
            name: "; ".join(
                sorted(spellings(o.columns.get(name) for o in primary.values()).values())
            )
            for name in dict.fromkeys(name for one in primary.values() for name in one.columns)
            if not _GDC_KEYS.fullmatch(name)
        }
        for place, labels in primary.items():
            is_past = folded(labels.columns.get("classification_of_tumor")) == "prior primary"
            kept[place] = replace(labels, label=None if is_past else labels.label, columns=joined)
    return kept


def completed(
    names: Sequence[str], labels: SlideLabels, *, has_label: bool, is_diagnosis: bool
) -> SlideLabels:
    """Add what follows from a BRACS label, a CPTAC specimen or a GDC project."""
    if _BRACS_SLIDE.match(names[0]) and (group := _BRACS_GROUPS.get(folded(labels.label).upper())):
        return replace(labels, columns={"group": group, **labels.columns})
    if column_name(labels.columns.get("specimen_type", "")) == "normal_tissue":
        columns = {tcga.TISSUE_COLUMN: tcga.NORMAL, **labels.columns}
        return replace(labels, label=tcga.NORMAL if is_diagnosis else labels.label, columns=columns)
    project = _one_value(labels.columns.get("project_id", ""))
    barcode = next(filter(None, map(tcga.parse_barcode, names)), None)
    if not (site := tcga.site_of_project(project)):
        return labels
    implied = tcga.NORMAL if _is_normal(barcode, labels.columns) else tcga.project_code(project)
    return replace(
        labels,
        patient=_one_value(labels.patient or "") or labels.patient,
        site=labels.site or site,
        hospital=labels.hospital or (barcode.hospital if barcode else None),
        label=labels.label if has_label else implied,
    )


def _is_camelyon16(name: str, finding: str) -> bool:
    return bool(_CAMELYON16_SLIDE.fullmatch(name)) and folded(finding) in ("tumor", "normal")


def _primacy(labels: SlideLabels) -> tuple[bool, ...]:
    flag = folded(labels.columns.get("diagnosis_is_primary_disease"))
    kind = folded(labels.columns.get("classification_of_tumor"))
    return flag == "true", kind == "primary", flag != "false", kind != "prior primary"


def _is_normal(barcode: tcga.Barcode | None, columns: Mapping[str, str]) -> bool:
    if barcode and barcode.tissue:
        return barcode.tissue == tcga.NORMAL
    stated = columns.get(tcga.TISSUE_COLUMN) or columns.get("sample_type", "")
    return all("normal" in value.casefold() for value in stated.split(","))


def _one_value(cell: str) -> str:
    """The GDC repeats a value for each sample on a slide; values that differ give empty text."""
    values = {value.strip() for value in cell.split(",")}
    return values.pop() if len(values) == 1 else ""
