"""A search for similar cases, which a page runs itself or hands to a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.archive import Archive
from engine.cases.ranking import Filter
from engine.cases.results import CaseResult
from engine.progress import OnProgress, ignore_progress, portion
from engine.services.searches import CaseSearch


@dataclass(frozen=True)
class CaseOptions:
    """What `Cases.similar` takes beside the slide."""

    k: int
    filter: Filter
    same_site: bool
    embedding_set: str | None
    remember: bool = True
    patient: str | None = None
    site: str | None = None


def search_cases(
    archive: Archive,
    slide: str,
    options: CaseOptions,
    search_id: str | None = None,
    on_progress: OnProgress = ignore_progress,
) -> str:
    """Search for a slide's id or file with and without the filter, and return the search's id."""

    def ask(query: str, report: OnProgress, **changes: Any) -> CaseResult:
        return archive.cases.similar(query, **(vars(options) | changes), on_progress=report)

    # A file that stays out of the archive is encoded for each of the two answers.
    share = 1.0 if options.remember else 0.5
    filtered = ask(slide, portion(on_progress, 0, share))
    slide_id, rest = filtered.slide_id, portion(on_progress, share, 1)
    plain = ask(slide_id or slide, rest, filter="none", embedding_set=filtered.embedding_set)
    title = f"Cases like {slide_id or Path(slide).name}"
    search = CaseSearch(title, options.filter, options.same_site, filtered, plain)
    picture = archive.pictures.thumbnail(slide_id) if slide_id else None
    return archive.history.add(search, picture, search_id)
