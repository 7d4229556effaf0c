"""One region search, by whichever method its set was indexed with."""

import time

from engine.arrays import Pixels
from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.limits import check_hit_count
from engine.naming import folded
from engine.regions.finding import search_dense
from engine.regions.filters import EVERY_SLIDE, SlideFilter
from engine.sets.scales import guessed_scale_notes
from engine.sets.opened import RegionLibrary
from engine.slides.query import prepare_query
from engine.records.regions import SearchResult
from engine.sets.windows import UricaSettings, search_urica
from engine.wording import UNKNOWN_PATIENTS


def search_regions(
    library: RegionLibrary,
    image: Pixels,
    *,
    k: int,
    name: str = "The query",
    mpp: float | None = None,
    only: SlideFilter = EVERY_SLIDE,
) -> SearchResult:
    """Search a library for an image; `name` is what errors call it."""
    started = time.perf_counter()
    check_hit_count(k)
    check_weights(library.embedding_set)
    query = prepare_query(image, name, mpp)
    allowed = only.allowed(library.slides)
    notes = _filter_notes(library, only)
    if not allowed.any():
        return SearchResult((), time.perf_counter() - started, (*notes, _no_slide(library, only)))
    if library.embedding_set.method == "urica":
        found = search_urica(library, query, allowed, k, UricaSettings())
        notes += guessed_scale_notes(library.snapshot.slides[hit.slide_id] for hit in found.hits)
    else:
        found = search_dense(library, query, allowed, k, in_one_slide=only.in_slide is not None)
    notes += found.notes
    if len(found.hits) < k and library.embedding_set.method == "dense":
        notes += (f"Only {len(found.hits)} different places of this size pass the filters.",)
    query_mpp = found.query_mpp and found.query_mpp / query.shrink
    return SearchResult(found.hits, time.perf_counter() - started, notes, query_mpp)


def _filter_notes(library: RegionLibrary, only: SlideFilter) -> tuple[str, ...]:
    if only.in_slide is not None and only.in_slide not in library.positions:
        library.snapshot.slide(only.in_slide)
        raise SlideScoutError(
            f"{only.in_slide} is not in the set {library.embedding_set.name}. Index its file first."
        )
    if not only.left_out:
        return ()
    known = {folded(slide.patient_or_id) for slide in library.slides}
    notes = [
        f"No slide belongs to patient {patient!r}, so none was left out."
        for patient in only.left_out
        if folded(patient) not in known
    ]
    if any(slide.patient is None for slide in library.slides):
        notes.append(UNKNOWN_PATIENTS)
    return tuple(notes)


def _no_slide(library: RegionLibrary, only: SlideFilter) -> str:
    message = "No slide passes the filters."
    for column in ("site", "label"):
        if getattr(only, column) is not None:
            values = sorted({slide.value(column) or "" for slide in library.slides} - {""})
            message += f" The archive's {column}s are: {', '.join(values[:30]) or 'none'}."
    return message
