"""What requests hold: the archive that they are for, and their fields."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Depends, Form, HTTPException, Request, UploadFile
from pydantic import BaseModel, Field
from starlette.datastructures import ImmutableMultiDict

from engine.archive import Archive
from engine.conditions import read_conditions
from engine.errors import SlideScoutError
from engine.limits import MAX_HITS
from engine.records.regions import RegionOptions, SlideRegion

MOST_EXAMPLES = 200
LIST_FIELDS = {"where", "exclude_patient", "concept", "unmark"} | {
    "like",
    "unlike",
    "like_image",
    "unlike_image",
}
"""Of any other field that repeats, FastAPI would keep the last value alone."""

MULTIPART = Form(media_type="multipart/form-data")


async def _archive(request: Request) -> Archive:
    return request.app.state.archive


Served = Annotated[Archive, Depends(_archive)]


async def refuse_stray_fields(request: Request) -> None:
    """A filter that was passed over would let in the very patient whom it names."""
    fields: ImmutableMultiDict[str, Any] = request.query_params
    if request.method == "POST":
        if "json" in request.headers.get("content-type", ""):
            raise SlideScoutError("The request is JSON. Send its fields as a multipart form.")
        fields = await request.form()
        for name, value in request.query_params.multi_items():
            if value not in fields.getlist(name):
                raise SlideScoutError(f"{name!r} is in the address. Send it in the form.")
    for name, count in Counter(name for name, _ in fields.multi_items()).items():
        if count > 1 and name not in LIST_FIELDS:
            raise SlideScoutError(f"The field {name!r} takes one value, and {count} were sent.")


@contextmanager
def in_address() -> Iterator[None]:
    """Round the look-up of what an address names, so that its absence is a 404."""
    try:
        yield
    except SlideScoutError as error:
        raise HTTPException(404, str(error)) from error


class Fields(BaseModel, extra="forbid"):
    """A misspelt field is refused."""


class Filters(Fields):
    """How many hits are wanted, and from which slides."""

    k: int = Field(10, description=f"Hits, up to {MAX_HITS:,}")
    site: str | None = Field(None, description="Only slides of this site")
    label: str | None = Field(None, description="Only slides with this label")
    where: list[str] = Field([], description="Only such slides: COLUMN=VALUE or COLUMN>NUMBER")
    exclude_patient: list[str] = Field([], description="No slide of these patients")
    in_slide: str | None = Field(None, description="Only this slide")
    per_patient: int | None = Field(None, description="At most so many similar hits a patient")

    def options(self) -> RegionOptions:
        """The same as the archive takes them."""
        where = read_conditions(self.where)
        # A form's blank field is one that was not filled in.
        given: dict[str, Any] = {name: vars(self)[name] for name in Filters.model_fields}
        given = {name: value for name, value in given.items() if value != ""}
        left_out = tuple(filter(None, self.exclude_patient))
        return RegionOptions().filtered(**given | {"where": where, "exclude_patient": left_out})


class Marks(Fields):
    """Ticks and crosses on regions."""

    like: list[str] = Field([], max_length=MOST_EXAMPLES, description="Regions that are wanted")
    unlike: list[str] = Field([], max_length=MOST_EXAMPLES, description="Regions that are not")

    def marked(self, archive: Archive, options: RegionOptions) -> RegionOptions:
        """The options with these marks."""
        for names, liked in ((self.like, True), (self.unlike, False)):
            for place in regions(archive, names):
                options = options.with_mark(place, liked)
        return options


class Examples(Marks):
    """The same on pictures too."""

    like_image: list[UploadFile] = Field([], max_length=16, description="Pictures that are wanted")
    unlike_image: list[UploadFile] = Field([], max_length=16, description="Pictures that are not")
    mpp: float | None = Field(None, description="The pictures' µm per pixel, if known")


def regions(archive: Archive, names: list[str]) -> list[SlideRegion]:
    """The regions that ids name."""
    return list(map(archive.regions.named, names))


def contents(uploads: list[UploadFile]) -> list[bytes]:
    """Uploads' bytes."""
    return [upload.file.read() for upload in uploads]
