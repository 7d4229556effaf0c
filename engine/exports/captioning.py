"""Hits as captioned pictures. Unless asked to, a caption names no patient, slide or file."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase

import numpy as np
from PIL import Image

from engine.errors import SlideScoutError
from engine.figures import captions
from engine.figures.drawing import fitted, outline_colour, outlined
from engine.figures.panels import Panel
from engine.geometry import Region
from engine.pictures import GLASS, Pictures
from engine.records.lists import HitList, ShownQuery
from engine.records.regions import Hit, hit_class
from engine.records.slides import SlideRecord
from engine.records.withholding import identifying_names, withheld
from engine.slides.screenshots import usable_pixels
from engine.store.folder import Store

_PLACE_SIDE = 180


@dataclass(frozen=True)
class Captioned:
    """A `picture`, `microns` wide, and its `place` on the slide.

    `facts` say how it was found, `view` at what power and angle, and `case` whose it is.
    """

    number: str
    diagnosis: str = ""
    case: str = ""
    facts: str = ""
    view: str = ""
    site: str = ""
    remark: str = ""
    cautions: tuple[str, ...] = ()
    picture: Image.Image | None = None
    place: Image.Image | None = None
    microns: float | None = None

    def panel(self) -> Panel:
        """The same for a figure."""
        title = f"{self.number}{'.' if self.number.isdecimal() else ':'} {self.diagnosis}"
        found = captions.joined(self.facts, self.view)
        lines = [title if self.diagnosis else self.number, self.case, found, self.remark]
        lines = [line for line in (*lines, *self.cautions) if line]
        return Panel(lines, self.picture, self.place, self.microns)


class Captioner:
    """Captions the pictures of one document, in which each patient keeps one letter."""

    def __init__(self, store: Store, side: int, identify: bool) -> None:
        self.snapshot, self.identify = store.catalog.snapshot(), identify
        self._pictures, self._side = Pictures(store), side
        self._letters: dict[str, str] = {}
        self._overviews: dict[str, Image.Image | None] = {}
        self._showable: dict[str, str] = {}

    def showable(self, text: str | None) -> str:
        """A user's text, as far as it may be shown."""
        if self.identify or not text:
            return text or ""
        if text not in self._showable:
            self._showable[text] = withheld(text, self._names)
        return self._showable[text]

    def of_query(self, found: HitList) -> Captioned | None:
        """The query, if the list has one."""
        if (query := found.query) is None:
            return None
        picture = Image.open(io.BytesIO(query.jpeg)).convert("RGB")
        mpp = query.mpp and query.mpp * query.size[0] / picture.width
        if query.source:
            slide, region = self.snapshot.slide(query.source.slide_id), query.source.region
            captioned = self._on_slide("Query", slide)
            if not slide.has_pixels:
                place = self._place(slide.slide_id, region, side=Panel.SIDE)
                return replace(captioned, picture=place, cautions=(captions.NO_PIXELS,))
            captioned = replace(captioned, place=self._place(slide.slide_id, region))
        elif self.identify:
            captioned = Captioned("Query", case=found.name)
        else:
            picture, facts = self._tissue_alone(picture, found.hits)
            captioned = Captioned("Query", facts=facts)
        microns = mpp and mpp * picture.width
        picture.thumbnail((self._side, self._side))
        view = captions.magnification(query.mpp) if query.mpp else ""
        return replace(captioned, picture=picture, microns=microns, view=view)

    def of_hits(self, found: HitList) -> list[Captioned]:
        """One for each hit."""
        return [self._of_hit(found, rank, hit) for rank, hit in enumerate(found.hits, 1)]

    @cached_property
    def _names(self) -> Sequence[str]:
        return identifying_names(self.snapshot.slides.values())

    def _tissue_alone(self, picture: Image.Image, hits: Sequence[Hit]) -> tuple[Image.Image, str]:
        """A screenshot shows the file's name in a title bar, a panel or over the tissue."""
        pixels = np.asarray(picture)
        usable = usable_pixels(pixels)
        pixels, facts = np.where(usable[..., None], pixels, np.uint8(GLASS)), ""
        if same := next((hit for hit in hits if hit.same_tissue and not hit.part), None):
            with suppress(SlideScoutError), self._pictures.open(same.slide_id) as slide:
                pixels, facts = (
                    slide.read_region(same.region, picture.size),
                    "Redrawn from its slide in the archive",
                )
        return Image.fromarray(pixels).crop(Image.fromarray(usable).getbbox()), facts

    def _of_hit(self, found: HitList, rank: int, hit: Hit) -> Captioned:
        slide, region = self.snapshot.slide(hit.slide_id), hit.region
        captioned = replace(
            self._on_slide(str(rank), slide),
            facts=_facts(found, hit),
            view=_view(found.query, hit, slide),
            remark=self.showable(found.remark(rank)),
            cautions=(captions.BY_LABEL,) if hit.by_label and found.kind != "collection" else (),
        )
        try:
            with self._pictures.open(slide.slide_id) as opened:
                pixels = opened.read_region(region, fitted(region.width, region.height, self._side))
        except SlideScoutError:
            place = self._place(slide.slide_id, region, hit.same_tissue, Panel.SIDE)
            why = captions.UNREADABLE if slide.has_pixels else captions.NO_PIXELS
            return replace(captioned, picture=place, cautions=(*captioned.cautions, why))
        return replace(
            captioned,
            picture=Image.fromarray(pixels),
            place=self._place(slide.slide_id, region, hit.same_tissue),
            microns=slide.mpp and slide.mpp * region.width,
        )

    def _on_slide(self, number: str, slide: SlideRecord) -> Captioned:
        if self.identify:
            case = captions.joined(slide.slide_id, slide.patient and f"patient {slide.patient}")
        else:
            letter = self._letters.setdefault(slide.patient_key, _letter(len(self._letters)))
            case = f"{'Case' if slide.patient else 'Slide'} {letter}"
        case = captions.joined(case, "generated" if slide.generated else None)
        diagnosis = self.showable(slide.label) or captions.NO_LABEL
        return Captioned(number, diagnosis, case, site=self.showable(slide.site))

    def _place(
        self, slide_id: str, region: Region, same_tissue: bool = False, side: int = _PLACE_SIDE
    ) -> Image.Image | None:
        if slide_id not in self._overviews:
            pixels = self._pictures.thumbnail(slide_id)
            self._overviews[slide_id] = None if pixels is None else _shrunk(Image.fromarray(pixels))
        overview, slide = self._overviews[slide_id], self.snapshot.slide(slide_id)
        colour = outline_colour(same_tissue)
        return overview and outlined(overview, (slide.width, slide.height), region, colour, side)


def _shrunk(picture: Image.Image) -> Image.Image:
    picture.thumbnail((Panel.SIDE, Panel.SIDE))
    return picture


def _facts(found: HitList, hit: Hit) -> str:
    # A chosen hit's score was for a query that is not shown.
    if found.kind == "collection":
        return ""
    score = f"{'weak,' if hit.weak else 'score'} {hit.score:.2f}"
    kind = hit_class(hit) if found.kind == "search" else None
    return captions.joined(kind, "unchecked" if hit.unchecked else score)


def _view(query: ShownQuery | None, hit: Hit, slide: SlideRecord) -> str:
    """The magnification is that at which the hit's tissue fills the query."""
    if query is None or slide.mpp is None:
        return captions.extent(hit.region, slide.mpp)
    width = hit.part[2] if hit.part else query.size[0]
    power = captions.magnification(slide.mpp * hit.region.width / width)
    return captions.joined(power, captions.turn(hit.region))


def _letter(number: int) -> str:
    """A to Z, and then AA."""
    before, last = divmod(number, len(ascii_uppercase))
    return (_letter(before - 1) if before else "") + ascii_uppercase[last]
