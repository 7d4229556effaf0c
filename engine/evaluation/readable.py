"""Going on with an experiment when some slides' files are offline, moved or changed."""

from engine.errors import SlideScoutError
from engine.records.slides import SlideRecord
from engine.sets.opened import RegionLibrary
from engine.regions.slide_files import is_in_place


def readable_slides(library: RegionLibrary) -> tuple[list[SlideRecord], list[str]]:
    """The library's slides whose files are in place, and a note that counts the others."""
    slides = [slide for slide in library.slides if is_in_place(library.store, slide)]
    if not slides:
        raise SlideScoutError(
            f"Every slide file of {library.embedding_set.name} is missing or changed. Mount their "
            "drive, or index the folder that they have moved to."
        )
    away = len(library.slides) - len(slides)
    note = (
        f"Missing or changed, so not read: {away:,} of {len(library.slides):,} slides. "
        "`slidescout doctor` names them."
    )
    return slides, [note] if away else []
