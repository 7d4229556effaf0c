"""Teaching, finding and measuring concepts. A name may hold a slash, as "Tumour/stroma" does."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from engine.archive import Archive
from engine.records.concepts import Concept, Measurement
from engine.server.api import replies
from engine.server.api.asking import (
    MULTIPART,
    Examples,
    Fields,
    Filters,
    Served,
    contents,
    in_address,
    regions,
)

router = APIRouter()


class Measuring(Fields):
    """What to measure."""

    concept: list[str] = Field(min_length=1, description="Concepts, which compete")


@router.get("/concepts")
def concepts(archive: Served) -> list[replies.Concept]:
    """Every concept."""
    return list(map(_described, archive.concepts.all()))


@router.post("/concepts/{name:path}/examples")
def teach(archive: Served, name: str, asked: Annotated[Examples, MULTIPART]) -> replies.Concept:
    """Make a concept, or add examples to it."""
    like: list[Any] = [*regions(archive, asked.like), *contents(asked.like_image)]
    unlike: list[Any] = [*regions(archive, asked.unlike), *contents(asked.unlike_image)]
    return _described(archive.concepts.teach(name, like, unlike, mpp=asked.mpp))


@router.get(
    "/concepts/{name:path}/hits", response_model=replies.Hits, response_model_exclude_unset=True
)
def find(archive: Served, name: str, asked: Annotated[Filters, Query()]) -> Any:
    """A concept's best regions."""
    name = _known(archive, name)
    return archive.exports.json_line(name, archive.concepts.find(name, asked.options()))


@router.get("/concepts/{name:path}/measurements")
def measurements(archive: Served, name: str) -> list[Measurement]:
    """How much of a concept each slide holds, as last measured."""
    return archive.concepts.results.by_slide(_known(archive, name))


@router.post("/measure", status_code=202, response_model=replies.Job)
def measure(archive: Served, asked: Annotated[Measuring, MULTIPART]) -> Any:
    """Start a job that measures concepts on every slide that is new or out of date."""
    names = [archive.concepts.get(name).name for name in asked.concept]
    title = f"Measuring {', '.join(sorted(names))}"
    # A script that asks again gets the job that waits. One that runs may predate new examples.
    for waiting in archive.jobs.latest(0):
        if waiting.state == "queued" and not waiting.cancelling and waiting.title == title:
            return waiting
    return archive.jobs.start(title, archive.concepts.measure, names)


@router.get("/jobs/{job_id}", response_model=replies.Job)
def job(archive: Served, job_id: str) -> Any:
    """How far a job has come."""
    if (found := archive.jobs.get(job_id)) is None:
        raise HTTPException(404, f"There is no job {job_id!r}. Give the id that it started with.")
    return found


def _known(archive: Archive, name: str) -> str:
    with in_address():
        return archive.concepts.get(name).name


def _described(concept: Concept) -> replies.Concept:
    like, unlike = concept.count("like"), concept.count("unlike")
    return replies.Concept(
        concept=concept.name,
        examples=like + unlike,
        like=like,
        unlike=unlike,
        threshold=concept.threshold,
        version=concept.version,
        notes=list(concept.notes),
    )
