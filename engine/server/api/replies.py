"""The shapes of replies, for the API's description. Results have the commands' JSON fields."""

from pydantic import BaseModel, Field

from engine.records.jobs import JobState
from engine.records.regions import Box
from engine.records.slides import SlideInfo


class Fault(BaseModel):
    """Why a request was refused."""

    error: str = Field(description="The cause and the remedy")
    cause: str
    remedy: str | None = Field(description="The remedy's name, if it has one")


class Hit(BaseModel):
    """A place that answers a query. Coordinates are the slide's level-0 pixels."""

    id: str = Field(description="The hit as a region")
    slide_id: str
    score: float
    same_tissue: bool = Field(description="The pixels were compared and agree")
    unchecked: bool = Field(description="Placed here, but the slide's file cannot be read")
    part: Box | None = Field(description="What it shows of the query: left, top, width, height")
    own_patient: bool = Field(description="Of the patient whom the query comes from")
    weak: bool = Field(description="Not much alike")
    by_label: bool = Field(description="Its slide's own label counted towards its rank")
    x: float = Field(description="Of the centre")
    y: float
    width: float
    height: float
    angle: float = Field(description="Degrees clockwise")
    mirrored: bool
    corners: list[tuple[float, float]]
    patient: str | None
    site: str | None
    label: str | None


class Hits(BaseModel):
    """Hits, best first. Only a search that is kept has a `search_id` and a `url`."""

    query: str
    seconds: float
    mpp: float | None = Field(description="The query's µm per pixel, if known")
    hits: list[Hit]
    notes: list[str]
    search_id: str | None = None
    url: str | None = Field(None, description="Its Results page")


class Concept(BaseModel):
    """A tissue type, taught by so many `examples`: some `like` it, and some `unlike`."""

    concept: str
    examples: int
    like: int
    unlike: int
    threshold: float
    version: str
    notes: list[str]


class Job(BaseModel):
    """Long work. `message` says what is under way, and then what came of it."""

    job_id: str
    state: JobState
    fraction: float
    message: str
    notes: list[str]


class Slides(BaseModel):
    """Some of the archive's `total` slides, by id."""

    total: int
    slides: list[SlideInfo]
