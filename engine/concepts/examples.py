"""Making examples. One shape or picture has one id, in whichever concept it is."""

from engine.concepts.stored_features import StoredFeatures
from engine.errors import SlideScoutError
from engine.naming import folded, short_digest
from engine.records.concepts import Example, Source, Verdict
from engine.records.regions import SlideRegion

_LONGEST_NAME = 80


def region_example(place: SlideRegion, verdict: Verdict, source: Source = "marked") -> Example:
    """An example on a slide."""
    return Example(short_digest(f"{place.id} {place.outline}".encode()), verdict, source, place)


def picture_example(
    picture: bytes,
    mpp: float,
    verdict: Verdict,
    source: Source = "marked",
    donor: str | None = None,
) -> Example:
    """An example that is a `Window`'s file."""
    return Example(short_digest(picture), verdict, source, None, mpp, donor)


def holds_tissue(features: StoredFeatures, place: SlideRegion) -> bool:
    """Whether the archive has seen any tissue within a shape."""
    return bool(len(features.under(place)[0]))


def checked_name(name: str) -> str:
    """A concept's name without spare spaces."""
    name = " ".join(name.split())
    if not any(map(str.isalnum, folded(name))) or len(name) > _LONGEST_NAME:
        raise SlideScoutError(
            f"A concept cannot be called {name[:_LONGEST_NAME]!r}. Give a name of up to "
            f"{_LONGEST_NAME} characters, with a letter or a digit."
        )
    return name
