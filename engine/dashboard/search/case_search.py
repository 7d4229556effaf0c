"""A search for similar cases, which a page runs itself or hands to a worker."""

from pathlib import Path

from engine.archive import Archive
from engine.cases.ranking import Filter
from engine.progress import OnProgress, ignore_progress
from engine.services.searches import CaseSearch


def search_cases(
    archive: Archive,
    slide: str | Path,
    k: int,
    label_filter: Filter,
    same_site: bool,
    search_id: str | None = None,
    on_progress: OnProgress = ignore_progress,
) -> str:
    """Search for a slide's id or file with and without the filter, and return the search's id."""
    filtered = archive.cases.similar(
        slide, k=k, filter=label_filter, same_site=same_site, on_progress=on_progress
    )
    slide_id = filtered.slide_id or str(slide)
    plain = archive.cases.similar(
        slide_id, k=k, filter="none", same_site=same_site, embedding_set=filtered.embedding_set
    )
    search = CaseSearch(f"Cases like {slide_id}", label_filter, same_site, filtered, plain)
    return archive.history.add(search, archive.pictures.thumbnail(slide_id), search_id)
