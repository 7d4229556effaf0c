"""A search's results as files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from PIL import Image

from engine.archive import Archive
from engine.dashboard import drawing, theme, wording
from engine.dashboard.downloads import Download, csv_download
from engine.dashboard.results.figure import Panel, figure_png
from engine.dashboard.results.grouping import Answer, RankedHit
from engine.dashboard.uploads import safe_name
from engine.errors import SlideScoutError
from engine.exchange.annotations import Annotation, SlideOutlines, outlines_zip
from engine.exchange.names import without_extension
from engine.records.slides import NAMED_COLUMNS, SlideInfo

_PANELS = 12


def table_download(title: str, rows: Sequence[Mapping[str, Any]]) -> Download:
    """Rows as a spreadsheet."""
    return csv_download("Table (CSV)", _file_stem(title), lambda: rows)


def figure_download(title: str, panels: Callable[[], list[Panel]]) -> Download:
    """Panels as a figure."""
    name = f"{_file_stem(title)}.png"
    return Download("Figure (PNG)", name, "image/png", lambda: figure_png(panels()))


def slide_columns(slide: SlideInfo) -> dict[str, Any]:
    """What a table of results says of every slide."""
    labels = {column: slide.value(column) for column in NAMED_COLUMNS}
    return {"slide_id": slide.slide_id, **labels, "generated": slide.generated}


def region_downloads(
    archive: Archive, search_id: str, title: str, answer: Answer
) -> list[Download]:
    """A region search as a table, as annotations and as a figure."""

    def panels() -> list[Panel]:
        query = Image.fromarray(archive.history.query_image(search_id))
        hits = [_panel(archive, one) for one in answer.ranked[: _PANELS - 1]]
        return [Panel(["Query"], query), *hits]

    return [
        table_download(title, [_row(one) for one in answer.ranked]),
        Download(
            "Outlines for QuPath (GeoJSON)",
            f"{_file_stem(title)}-qupath.zip",
            "application/zip",
            lambda: outlines_zip(_outlines(answer.ranked)),
            "A zip with one file for each slide. Open the slide in QuPath, and drag its file in.",
        ),
        figure_download(title, panels),
    ]


def _file_stem(title: str) -> str:
    return safe_name(f"{without_extension(title)}-results")


def _row(one: RankedHit) -> dict[str, Any]:
    hit = one.hit
    return {
        "rank": one.rank,
        **slide_columns(one.slide),
        "score": hit.score,
        "same_tissue": hit.same_tissue,
        "unchecked": hit.unchecked,
        **asdict(hit.region),
        "corners": hit.region.corners,
        "part": hit.part,
        "weak": hit.weak,
        "mpp": one.slide.mpp,
    }


def _outlines(ranked: Sequence[RankedHit]) -> list[SlideOutlines]:
    slides = {one.slide.slide_id: one.slide for one in ranked}
    by_slide: dict[str, list[Annotation]] = {slide_id: [] for slide_id in slides}
    for one in ranked:
        outline = Annotation(
            f"Hit {one.rank}", one.hit.region, _kind(one), {"Score": one.hit.score}
        )
        by_slide[one.slide.slide_id].append(outline)
    return [SlideOutlines(name, by_slide[name], slide.origin) for name, slide in slides.items()]


def _kind(one: RankedHit) -> str:
    if one.hit.unchecked:
        return "Likely place"
    return "Same tissue" if one.hit.same_tissue else "Similar tissue"


def _panel(archive: Archive, one: RankedHit) -> Panel:
    slide, region = one.slide, one.hit.region
    lines = [
        f"{one.rank}. {slide.label or wording.NO_LABEL}",
        wording.joined(slide.slide_id, "generated" if slide.generated else None),
        wording.joined(_kind(one), one.measures),
    ]
    colour = theme.outline_colour(one.hit.same_tissue)
    try:
        if archive.pictures.why_unreadable(slide.slide_id):
            place = drawing.locator(archive, slide.slide_id, region, colour, Panel.SIDE)
            return Panel([*lines, wording.UNREADABLE], place)
        locator = drawing.locator(archive, slide.slide_id, region, colour, Panel.INSET_SIDE)
        return Panel(lines, drawing.crop(archive, slide.slide_id, region, Panel.SIDE), locator)
    except SlideScoutError:
        return Panel([*lines, wording.UNREADABLE])
