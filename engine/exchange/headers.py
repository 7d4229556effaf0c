"""What the headers of a label table mean."""

import re
from collections.abc import Sequence

from engine.naming import folded

# For each role, groups of spellings from the surest to the least sure.
_SPELLINGS = {
    "slide": (
        "slide slideid slidename slidefile slidefilename slidepath slidebarcode slidesubmitterid"
        " wsi wsiid wsiname wsifile wsifilename wsipath file filename filepath path"
        " image imageid imagename imagefile imagefilename imagepath svs svsfile svspath",
        "slideno slidenumber slides fileid scan scanid barcode",
        "samplesubmitterid",
        "sampleid sample samplename specimenid",
        "id name",
    ),
    "patient": (
        "patient patientid patientno patientnumber patientbarcode bcrpatientbarcode",
        "subject subjectid participant participantid pid proteomicsparticipantid",
        "casesubmitterid casessubmitterid",  # Beside it, the GDC's case_id is a UUID.
        "case caseid caseno casenumber cptaccaseid",
    ),
    "site": (
        "anatomicalsite anatomicsite organ bodysite topographicsite",
        "primarysite tumorsite tumoursite tissuesite topography cancerlocation",
        "site",
        "tumortissuesite tumordiseaseanatomicsite",
    ),
    "hospital": (
        "hospital hospitalid hospitalcode hospitalname",
        "tissuesourcesitecode",
        "center centre centerid centreid medicalcenter medicalcentre institution institute",
        "tissuesourcesite tss dataprovider lab laboratory clinic",
    ),
    "label": (
        "label labels slidelabel wsilabel truelabel classlabel groundtruth",
        "diagnosis dx finaldiagnosis primarydiagnosis diagnosesprimarydiagnosis",
        "cancertypedetailed",
        "subtype cancertype tumortype tumourtype oncotreecode",
        # Not `type`, `category` or `target`, which as often hold the specimen or the antibody.
        "class classname",
        "histologicaldiagnosis histologicdiagnosis",
    ),
    "mpp": (
        "mpp mppx umpx umperpx umpixel umperpixel micronsperpixel micronperpixel"
        " micrometersperpixel micrometresperpixel pixelsize pixelspacing",
    ),
    "split": ("split datasplit partition", "set subset"),
}
_MEANINGS = {
    spelling: (role, rank)
    for role, groups in _SPELLINGS.items()
    for rank, group in enumerate(groups)
    for spelling in group.split()
}
_GDC_PART = re.compile(
    r"(?:(project|demographic|cases|diagnoses|treatments|samples|portions|slides)\.(?:\d+\.)?)+(.+)"
)
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


def column_name(header: str) -> str:
    """The name under which a column is stored: `Tumor Grade` becomes `tumor_grade`."""
    return re.sub(r"[^\w+%<>]+", "_", folded(header)).strip("_")


def stored_name(header: str) -> str:
    """As `column_name`, without the `diagnoses.` and the like of the GDC's newer tables."""
    if not (part := _GDC_PART.fullmatch(folded(header))):
        return column_name(header)
    is_a_name = column_name(part[2]) == "submitter_id" and part[1] in ("cases", "samples", "slides")
    return column_name(f"{part[1][:-1]}_{part[2]}" if is_a_name else part[2])


def is_diagnosis(header: str) -> bool:
    """Whether a column holds the patient's disease, which normal tissue does not show."""
    return bool(
        re.search(
            r"diagnosis|^dx$|(sub|cancer_|tumou?r_|histologic(al)?_)type|oncotree|^tumor$",
            stored_name(header),
        )
    )


def may_be_hospital(header: str) -> bool:
    """Whether a header says only `site`, which many cohorts call the contributing hospital."""
    return column_name(_REMARK.sub("", header)).replace("_", "") in ("site", "tissuesite")


def columns_for(role: str, headers: Sequence[str]) -> list[int]:
    """The positions of the headers that name `role` most surely."""
    ranks = {
        position: meaning[1]
        for position, header in enumerate(headers)
        if (meaning := _meaning(header)) and meaning[0] == role
    }
    surest = min(ranks.values(), default=None)
    return [position for position, rank in ranks.items() if rank == surest]


def header_score(cells: Sequence[str]) -> int:
    """How much a row looks like a header: a point a role, and more if it names the slides."""
    roles = {meaning[0] for cell in cells if (meaning := _meaning(cell))}
    return len(roles) + len(_SPELLINGS) * ("slide" in roles)


def _meaning(header: str) -> tuple[str, int] | None:
    """Look a header up without its case and punctuation, and then without a unit in brackets."""
    text = folded(stored_name(header) if _GDC_PART.match(folded(header)) else header).replace(
        "μ", "u"
    )
    whole, bare = (re.sub(r"[\W_]+", "", form) for form in (text, _REMARK.sub("", text)))
    if meaning := _MEANINGS.get(whole) or _MEANINGS.get(bare):
        return meaning
    return ("mpp", 0) if bare == "resolution" and "um" in whole else None
