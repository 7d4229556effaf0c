"""The results of a search for a whole slide, as files."""

from dataclasses import asdict
from pathlib import Path

from engine.archive import Archive
from engine.dashboard import drawing
from engine.dashboard.downloads import Download
from engine.dashboard.results import exports
from engine.dashboard.results.case_words import diagnosis, diagnosis_doubts
from engine.figures import captions
from engine.figures.panels import Panel
from engine.records.cases import doubts_text
from engine.records.searches import CaseSearch
from engine.records.slides import SlideInfo

_OF_THE_QUERY = ("predicted_label", "confidence", "unusual", "unsure", "trained_on")


def case_downloads(archive: Archive, search: CaseSearch) -> list[Download]:
    """A table and a figure, each with the reasons to doubt its predictions."""
    query = {f"query_{name}": getattr(search.filtered, name) for name in _OF_THE_QUERY}
    rows = [
        {
            "filter": name,
            "rank": rank,
            **archive.exports.slide_columns(archive.slide(hit.slide_id)),
            **asdict(hit),
            **query,
        }
        for name, result in ((search.filter, search.filtered), ("none", search.plain))
        for rank, hit in enumerate(result.hits, 1)
    ]
    return [
        exports.table_download(archive, search.title, rows),
        exports.figure_download(archive, search.title, lambda: _panels(archive, search)),
    ]


def _panels(archive: Archive, search: CaseSearch) -> list[Panel]:
    result = search.filtered
    opinion = captions.joined(
        doubts_text(result.unusual, result.unsure),
        result.predicted_label and f"predicted: {result.predicted_label}",
    )
    first = Panel(["Query", Path(result.query).name, opinion])
    if result.slide_id:
        query = archive.slide(result.slide_id)
        label = query.value(result.target) or captions.NO_LABEL
        first = _panel(archive, query, f"Query: {label}", opinion)
    return [first] + [
        _panel(
            archive,
            archive.slide(hit.slide_id),
            f"{rank}. {diagnosis(hit)}",
            captions.joined(diagnosis_doubts(hit), f"score {hit.score:.2f}"),
        )
        for rank, hit in enumerate(result.hits, 1)
    ]


def _panel(archive: Archive, slide: SlideInfo, title: str, detail: str) -> Panel:
    name = captions.joined(slide.slide_id, "generated" if slide.generated else None)
    picture = drawing.thumbnail(archive, slide.slide_id, Panel.SIDE) if slide.has_pixels else None
    return Panel([title, name, detail], picture)
