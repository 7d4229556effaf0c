"""Going on with an experiment when some slides' files are offline, moved or changed."""

from engine.errors import SlideScoutError
from engine.notes import Note, Remedy
from engine.pictures import is_in_place
from engine.records.slides import SlideRecord
from engine.sets.opened import OpenSet


def readable_slides(searched: OpenSet) -> tuple[list[SlideRecord], list[str]]:
    """The set's slides whose files are in place, and a note that counts the others."""
    if not searched.kind.from_pixels:
        raise SlideScoutError(
            f"This experiment encodes pixels, and {searched.embedding_set.name} was imported. "
            "Index the slide files, and let their set find similar tissue."
        )
    slides = [slide for slide in searched.slides if is_in_place(searched.store, slide)]
    if not slides:
        raise SlideScoutError(
            f"Every slide file of {searched.embedding_set.name} is missing or changed. Mount their "
            "drive, or index the folder that they have moved to."
        )
    away = len(searched.slides) - len(slides)
    note = Note(
        f"Missing or changed, so not read: {away:,} of {len(searched.slides):,} slides.",
        Remedy.REPAIR,
    )
    return slides, [note] if away else []
