"""A search's results as files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from PIL import Image

from engine.archive import Archive
from engine.dashboard import drawing, theme, wording
from engine.dashboard.downloads import Download, csv_download
from engine.dashboard.results.figure import Panel, figure_png
from engine.dashboard.results.grouping import BY_LABEL, Answer, RankedHit, marks_of
from engine.dashboard.uploads import safe_name
from engine.errors import SlideScoutError
from engine.records.regions import hit_class
from engine.records.searches import RegionSearch
from engine.records.slides import NAMED_COLUMNS, SlideInfo

_PANELS = 12


def table_download(archive: Archive, title: str, rows: Sequence[Mapping[str, Any]]) -> Download:
    """Rows as a spreadsheet."""
    return csv_download(archive, "Table (CSV)", _file_stem(archive, title), lambda: rows)


def figure_download(archive: Archive, title: str, panels: Callable[[], list[Panel]]) -> Download:
    """Panels as a figure."""
    name = f"{_file_stem(archive, title)}.png"
    return Download("Figure (PNG)", name, "image/png", lambda: figure_png(panels()))


def slide_columns(slide: SlideInfo) -> dict[str, Any]:
    """What a table of results says of every slide."""
    labels = {column: slide.value(column) for column in NAMED_COLUMNS}
    return {"slide_id": slide.slide_id, **labels, "generated": slide.generated}


def region_downloads(
    archive: Archive, search_id: str, search: RegionSearch, answer: Answer
) -> list[Download]:
    """A region search as a table, as annotations and as a figure, and its examples as a table."""
    title, mpp = search.title, search.result.query_mpp

    def panels() -> list[Panel]:
        query = Image.fromarray(archive.history.query_image(search_id))
        hits = [_panel(archive, one) for one in answer.ranked[: _PANELS - 1]]
        return [Panel(["Query"], query, microns=mpp and mpp * search.size[0]), *hits]

    def examples() -> list[dict[str, Any]]:
        return [
            {"mark": "like" if liked else "unlike", "id": place.id}
            | slide_columns(archive.slide(place.slide_id))
            | asdict(place.region)
            for place, liked in marks_of(search.options)
        ]

    stem = f"{_file_stem(archive, title)}-examples"
    marked = [csv_download(archive, "Marked examples (CSV)", stem, examples)]
    of_hits = [
        table_download(archive, title, [_row(one) for one in answer.ranked]),
        Download(
            "Outlines for QuPath (GeoJSON)",
            f"{_file_stem(archive, title)}-qupath.zip",
            "application/zip",
            lambda: archive.exchange.outlines((one.rank, one.hit) for one in answer.ranked),
            "A zip with one file for each slide. Open the slide in QuPath, and drag its file in.",
        ),
        figure_download(archive, title, panels),
    ]
    return (of_hits if answer.ranked else []) + (marked if marks_of(search.options) else [])


def _file_stem(archive: Archive, title: str) -> str:
    return safe_name(f"{archive.exchange.stem(title)}-results")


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
        "id": hit.id,
        "by_label": hit.by_label,
    }


def _panel(archive: Archive, one: RankedHit) -> Panel:
    slide, region = one.slide, one.hit.region
    lines = [
        f"{one.rank}. {slide.label or wording.NO_LABEL}",
        wording.joined(slide.slide_id, "generated" if slide.generated else None),
        wording.joined(hit_class(one.hit), one.measures),
        *([BY_LABEL] if one.hit.by_label else []),
    ]
    colour = theme.outline_colour(one.hit.same_tissue)
    try:
        if archive.pictures.why_unreadable(slide.slide_id):
            place = drawing.locator(archive, slide.slide_id, region, colour, Panel.SIDE)
            return Panel([*lines, wording.UNREADABLE], place)
        locator = drawing.locator(archive, slide.slide_id, region, colour, Panel.INSET_SIDE)
        picture = drawing.crop(archive, slide.slide_id, region, Panel.SIDE)
        return Panel(lines, picture, locator, slide.mpp and slide.mpp * region.width)
    except SlideScoutError:
        return Panel([*lines, wording.UNREADABLE])
