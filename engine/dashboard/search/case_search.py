"""A search for similar cases, which a page runs itself or hands to a worker."""

from dataclasses import replace
from pathlib import Path

from engine.archive import Archive
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.searches import CaseSearch
from engine.cases.options import CaseOptions


def search_cases(
    archive: Archive,
    slide: str,
    options: CaseOptions,
    search_id: str | None = None,
    on_progress: OnProgress = ignore_progress,
) -> str:
    """Search for a slide's id or file with and without the filter, and return the search's id."""
    searched = archive.collection.slides()
    # A file that stays out of the archive is encoded for each of the two answers.
    share = 1.0 if options.remember else 0.5
    filtered = archive.cases.similar(slide, options, portion(on_progress, 0, share))
    slide_id = filtered.slide_id
    unfiltered = replace(options, filter="none", embedding_set=filtered.embedding_set)
    plain = archive.cases.similar(slide_id or slide, unfiltered, portion(on_progress, share, 1))
    title = f"Cases like {slide_id or Path(slide).name}"
    search = CaseSearch(title, options.filter, options.same_site, filtered, plain)
    picture = archive.pictures.thumbnail(slide_id) if slide_id else None
    return archive.history.add(search, picture, search_id, searched=searched)
