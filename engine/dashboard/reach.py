"""What pages show of a slide whose file is out of reach."""

from dataclasses import replace

from engine.archive import Archive
from engine.dashboard import parts, urls
from engine.dashboard.cards import Card, frame_microns
from engine.figures import captions
from engine.geometry import Region
from engine.records.slides import SlideInfo


def warn_if_unreadable(archive: Archive, slide: SlideInfo) -> bool:
    """Say so, with the remedy, if the slide's file cannot be read. Returns whether it did."""
    cause = slide.has_pixels and archive.pictures.why_unreadable(slide.slide_id)
    if cause:
        parts.notice(f"{slide.slide_id} cannot be read. {cause}", "warning")
    return bool(cause)


def with_region(
    card: Card, archive: Archive, slide: SlideInfo, region: Region, same_tissue: bool = False
) -> Card:
    """The card with a region's picture and place, or only the place if the file cannot be read."""
    if archive.pictures.why_unreadable(slide.slide_id):
        place = urls.locator(archive, slide, region, same_tissue, side=448)
        why = captions.UNREADABLE if slide.has_pixels else captions.NO_PIXELS
        return replace(card, picture=place, lines=[*card.lines, why])
    place = urls.locator(archive, slide, region, same_tissue)
    return replace(card, picture=urls.crop(archive, slide, region), inset=place)


def hit_card(
    card: Card, archive: Archive, slide: SlideInfo, region: Region, same_tissue: bool = False
) -> Card:
    """The same, with a scale bar if the picture is of the region."""
    card = with_region(card, archive, slide, region, same_tissue)
    microns = frame_microns(region.width, region.height, slide.mpp) if card.inset else None
    return replace(card, microns=microns)
