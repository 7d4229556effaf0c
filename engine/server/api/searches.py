"""Searching for tissue, giving feedback on a search, and searching for similar slides."""

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request, UploadFile
from pydantic import Field

from engine.archive import Archive
from engine.dashboard.uploads import safe_name
from engine.errors import SlideScoutError
from engine.records.cases import CaseResult, Filter
from engine.records.regions import RegionOptions
from engine.records.searches import RegionSearch
from engine.server.api.asking import (
    MULTIPART,
    Examples,
    Fields,
    Filters,
    Marks,
    Served,
    contents,
    in_address,
    regions,
)
from engine.server.api.replies import Hits

router = APIRouter()

_HITS: dict[str, Any] = {"response_model": Hits, "response_model_exclude_unset": True}


class Search(Filters, Examples):
    """Give an `image` or a `region`."""

    image: UploadFile | None = Field(None, description="A picture, at any angle and zoom")
    region: str | None = Field(None, description="A region of a slide in the archive")
    by: str | None = Field(None, description="Similar with respect to this label column")
    embedding_set: str | None = Field(None, description="A set's name, or a method")
    keep: bool = Field(False, description="Keep it among the past searches, for feedback")


class Feedback(Marks):
    """Marks to add to those that the search has."""

    unmark: list[str] = Field([], description="Regions that lose their mark")

    def marked(self, archive: Archive, options: RegionOptions) -> RegionOptions:
        """The options with the new marks, and without those to `unmark`."""
        options = super().marked(archive, options)
        for place in regions(archive, self.unmark):
            options = options.with_mark(place, None)
        return options


class Similar(Fields):
    """Give a `slide_id` or a `file`."""

    slide_id: str | None = Field(None, description="A slide in the archive")
    file: UploadFile | None = Field(None, description="A slide or its features; it is not kept")
    k: int = Field(5, description="Hits")
    filter: Filter = Field("auto", description="How labels narrow the hits")
    same_site: bool = Field(False, description="Search the query's site only")
    site: str | None = Field(None, description="The query's site, which limits the search")
    patient: str | None = Field(None, description="The query's patient, to be left out")
    label: str | None = Field(None, description="The query's true label, for the filter ci")
    include_own_patient: bool = Field(False, description="Search the query's own patient too")
    mpp: float | None = Field(None, description="The µm per pixel of a file that states none")
    embedding_set: str | None = Field(None, description="A set's name")


@router.post("/search", **_HITS)
def search(archive: Served, request: Request, asked: Annotated[Search, MULTIPART]) -> Any:
    """Find the same tissue in the archive, and then tissue like it."""
    if asked.image and not asked.region:
        name = asked.image.filename or "image"
        query: Any = archive.exchange.read_image(asked.image.file.read(), name)
    elif asked.region and not asked.image:
        name, query = asked.region, archive.regions.named(asked.region)
    else:
        raise SlideScoutError("Send a file as the field image, or else an id as the field region.")
    options = replace(
        asked.marked(archive, asked.options()),
        mpp=asked.mpp,
        by=asked.by or None,
        embedding_set=asked.embedding_set or None,
    )
    like, unlike = contents(asked.like_image), contents(asked.unlike_image)
    if not asked.keep:
        result = archive.regions.search(query, options, name, like, unlike)
        return archive.exports.json_line(name, result)
    if like or unlike:
        raise SlideScoutError("A kept search takes regions as examples. Leave out keep, or them.")
    return kept_search(archive, request, archive.history.search(name, query, options))


@router.get("/searches/{search_id}", **_HITS)
def kept_search(archive: Served, request: Request, search_id: str) -> Any:
    """A kept search as it stands, with any marks that were made in the dashboard."""
    kept = _kept(archive, search_id)
    url = request.url.replace(path="/results", query=f"search={search_id}")
    fields = archive.exports.json_line(kept.title, kept.result)
    return fields | {"search_id": search_id, "url": str(url)}


@router.post("/searches/{search_id}/feedback", **_HITS)
def feedback(
    archive: Served, request: Request, search_id: str, asked: Annotated[Feedback, MULTIPART]
) -> Any:
    """Tick or cross regions, and rank a kept search again."""
    _kept(archive, search_id)
    archive.history.steer(search_id, partial(asked.marked, archive))
    return kept_search(archive, request, search_id)


@router.delete("/searches/{search_id}", status_code=204)
def forget(archive: Served, search_id: str) -> None:
    """Delete a kept search and its query."""
    _kept(archive, search_id)
    archive.history.forget(search_id)


@router.post("/similar")
def similar(archive: Served, asked: Annotated[Similar, MULTIPART]) -> CaseResult:
    """Find the cases that resemble a slide, and predict its label."""
    given = {name: value for name, value in asked if value not in (None, "")}
    slide_id, upload = given.pop("slide_id", None), given.pop("file", None)
    if bool(slide_id) == bool(upload):
        raise SlideScoutError("Send an id as the field slide_id, or else a file as the field file.")
    if slide_id:
        return archive.similar(archive.slide(slide_id).slide_id, **given)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, safe_name(upload.filename or ""))
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        try:
            return replace(archive.similar(path, **given, remember=False), query=path.name)
        except SlideScoutError as error:
            raise SlideScoutError(str(error).replace(str(path), path.name)) from error


def _kept(archive: Archive, search_id: str) -> RegionSearch:
    with in_address():
        kept = archive.history.get(search_id)
    if not isinstance(kept, RegionSearch):
        raise HTTPException(404, f"The search {search_id} was for a whole slide, not for tissue.")
    return kept
