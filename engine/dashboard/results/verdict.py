"""What a region search found, in a line or two above its hits."""

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.results.grouping import Answer, RankedHit
from engine.records.regions import EVERY_SLIDE, NOT_FOUND
from engine.records.searches import RegionSearch
from engine.wording import some_of


def show_verdict(archive: Archive, search: RegionSearch, answer: Answer) -> None:
    """The main finding, the slides that cannot be read, and the engine's notes."""
    slides = {one.slide.slide_id: one.slide for one in answer.ranked}
    causes = {
        name: cause
        for name, slide in slides.items()
        if slide.has_pixels and (cause := archive.pictures.why_unreadable(slide.slide_id))
    }
    for name in dict.fromkeys(one.slide.slide_id for one in answer.likely):
        if cause := causes.pop(name, None):
            state = f"cannot be read, so its pixels were not compared. {cause}"
        else:
            state = "could not be read at the time. Search again to compare its pixels."
        what = _what(answer.likely).capitalize()
        parts.notice(f"{what} likely from {name}, whose file {state}", "warning")
    only = search.options.only
    # The page says this itself, with more detail.
    notes = [note for note in search.result.notes if note != f"{NOT_FOUND}."]
    where = "the archive" if only == EVERY_SLIDE else "the filtered slides"
    if answer.same:
        places = ", ".join(dict.fromkeys(one.slide.slide_id for one in answer.same))
        parts.notice(f"Same tissue: {_what(answer.same)} from {places}. The pixels agree.", "good")
    if search.result.nothing_alike and search.concept:
        parts.notice(f"Nothing in {where} scores over the concept's threshold.", "warning")
    elif search.result.nothing_alike:
        known = search.source or answer.same or answer.likely
        among = "other patients" if known and not (only.wanted or only.in_slide) else where
        parts.notice(f"Nothing in {among} is much like this.", "warning")
    elif not answer.ranked and not search.result.notes:
        parts.notice("No slide passes the filters. Loosen them under Filters.", "warning")
    elif answer.ranked and not (search.concept or search.source or answer.same or answer.likely):
        where = "the slides that can be read" if causes else where
        if not any(note.startswith(NOT_FOUND) for note in notes):
            parts.notice(_not_found(archive, search, where))
    if causes:
        first = next(iter(causes.values()))
        parts.notice(f"{some_of(causes)} cannot be read. {first}", "warning")
    told = tuple(f"{one.slide.slide_id} could not be checked" for one in answer.likely)
    for note in notes:
        if not note.startswith(told):
            parts.notice(note, "warning")


def _not_found(archive: Archive, search: RegionSearch, where: str) -> str:
    """Only keypoints lead to a check of the pixels, so without them nothing is ruled out."""
    locating = [one.name for one in archive.sets.able("locate")]
    if not locating or search.result.embedding_set in locating:
        return "These regions look like it. This set cannot tell whether one is the same tissue."
    return f"{NOT_FOUND} in {where}. These regions only look like it."


def _what(places: list[RankedHit]) -> str:
    shown = {one.hit.part for one in places}
    if None in shown:
        return "this picture is"
    return "part of this picture is" if len(shown) == 1 else "parts of this picture are"
