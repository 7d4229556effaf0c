"""The archive's slides, and their pixels."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from engine.figures.drawing import encoded
from engine.records.slides import SlideInfo
from engine.server.api.asking import Fields, Served, in_address
from engine.server.api.replies import Slides

router = APIRouter()


class Page(Fields):
    """Part of a long list."""

    offset: int = Field(0, ge=0)
    limit: int = Field(1000, ge=1, le=10_000)


class Crop(Fields):
    """With no `size` and no `mpp`, it is the whole region, up to 1,024 px long."""

    region: str = Field(description="A slide's id, a region's or a hit's")
    mirrored: bool = Field(False, description="As the hit says, which its id does not")
    size: int | None = Field(None, description="A square of so many pixels")
    mpp: float | None = Field(None, description="At so many µm per pixel")


class Png(Response):
    """A picture."""

    media_type = "image/png"


@router.get("/slides")
def slides(archive: Served, asked: Annotated[Page, Query()]) -> Slides:
    """The slides, with their labels."""
    every = archive.slides()
    return Slides(total=len(every), slides=every[asked.offset : asked.offset + asked.limit])


@router.get("/slides/{slide_id}")
def slide(archive: Served, slide_id: str) -> SlideInfo:
    """One slide."""
    with in_address():
        return archive.slide(slide_id)


@router.get("/crop", response_class=Png)
def crop(archive: Served, asked: Annotated[Crop, Query()]) -> Png:
    """A region's pixels, turned upright."""
    place = archive.regions.named(asked.region)
    place = replace(place, region=replace(place.region, mirrored=asked.mirrored))
    return Png(encoded(archive.exports.image(place, asked.size, asked.mpp), "PNG"))
