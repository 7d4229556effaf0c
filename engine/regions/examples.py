"""Examples as users give them: a region by its id, or a picture."""

from contextlib import ExitStack
from dataclasses import replace

from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.geometry import Region, has_area, whole_region
from engine.records.regions import EVERY_SLIDE, SlideRegion
from engine.regions.appearances import Appearance
from engine.regions.locating import Locator
from engine.regions.scaling import embed_as_placed
from engine.regions.similar import Picture
from engine.sets.opened import RegionSets
from engine.sets.roles import no_places
from engine.slides.query import Query
from engine.store.snapshot import Snapshot


def named_region(snapshot: Snapshot, text: str) -> SlideRegion | None:
    """`SLIDE_ID` is all of a slide, and `SLIDE_ID@X,Y,WIDTH,HEIGHT[,ANGLE]` a region of it."""
    if slide := snapshot.slides.get(text):
        if not slide.width:
            raise no_places(text)
        return SlideRegion(text, whole_region(slide.width, slide.height))
    slide_id, at, numbers = text.rpartition("@")
    if not at or (slide_id not in snapshot.slides and "," not in numbers):
        return None
    slide_id = snapshot.slide(slide_id).slide_id
    try:
        x, y, width, height, *angle = map(float, numbers.split(","))
        region = Region(x, y, width, height, sum(angle))
        if len(angle) <= 1 and has_area(region):
            return SlideRegion(slide_id, region)
    except ValueError:
        pass
    raise SlideScoutError(
        f"{text} is no region. Write SLIDE_ID@X,Y,WIDTH,HEIGHT or SLIDE_ID@X,Y,WIDTH,HEIGHT,ANGLE, "
        "with the centre and a size above zero in the slide's pixels."
    )


def pictured(sets: RegionSets, picture: Query, liked: bool, mpp: float | None) -> Picture:
    """An image as an example. Unless the archive has its tissue, it is taken to be at `mpp`."""
    check_weights(sets.similar.embedding_set)
    picture = replace(picture, mpp=mpp and mpp * picture.shrink)
    with ExitStack() as open_slides:
        locator = Locator(sets.locate, picture, EVERY_SLIDE, open_slides)
        locator.look()
    allowed = sets.similar.passing(EVERY_SLIDE)
    embedded, _ = embed_as_placed(sets.similar, picture, locator.places, allowed)
    return Picture(Appearance.of(embedded.unscaled), liked, locator.places)
