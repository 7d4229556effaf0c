"""A concept as a file for another archive: its examples' pixels, with no one's name."""

import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
from shapely.errors import GEOSException

from engine.concepts.examples import picture_example, region_example
from engine.concepts.features import Features
from engine.concepts.learning import teaching
from engine.concepts.model import HIGHEST_THRESHOLD, LOWEST_THRESHOLD
from engine.concepts.windows import Window
from engine.errors import SlideScoutError
from engine.geometry import Region
from engine.naming import short_digest
from engine.outlines import shape_of
from engine.records.concepts import Example, Source, Verdict
from engine.records.regions import SlideRegion
from engine.store.concepts import ConceptRow

MAX_CONCEPT_MB = 512
_CONTENTS = "concept.json"


@dataclass(frozen=True)
class _Shared:
    """An example. An archive that has the very `slide`, known by a digest, takes it as a region."""

    verdict: Verdict
    source: Source
    donor: str
    pictures: list[str]
    slide: str | None = None
    region: Region | None = None
    outline: str | None = None


@dataclass(frozen=True)
class _Contents:
    format: Annotated[int, msgspec.Meta(le=1)]
    name: str
    threshold: Annotated[float, msgspec.Meta(ge=LOWEST_THRESHOLD, le=HIGHEST_THRESHOLD)]
    mpp: Annotated[float, msgspec.Meta(ge=0.01, le=100)]
    examples: list[_Shared]


@dataclass(frozen=True)
class Unpacked:
    """A concept's examples for this archive, and how many it could not take."""

    name: str
    threshold: float
    mpp: float
    examples: list[Example]
    pictures: dict[str, bytes]
    lost: int


def packed(features: Features, concept: ConceptRow) -> bytes:
    """A zip. Examples on imported features have no pixels, and go as regions alone."""
    examples = [one for one in teaching(features, concept) if one.source != "archive"]
    slides, donors, shared = features.searched.snapshot.slides, dict[str | None, str](), []
    with zipfile.ZipFile(file := io.BytesIO(), "w") as bundle:
        for example, windows in zip(examples, features.windows(examples), strict=True):
            place = example.place
            pictures = {f"{short_digest(data)}.webp": data for data in map(Window.encoded, windows)}
            for name in pictures.keys() - bundle.namelist():
                bundle.writestr(name, pictures[name])
            patient = slides[place.slide_id].patient_key if place else example.donor
            donor = donors.setdefault(patient, str(len(donors) + 1))
            one = _Shared(example.verdict, example.source, donor, list(pictures))
            if place:
                content = short_digest(slides[place.slide_id].content_id.encode())
                one = replace(one, slide=content, region=place.region, outline=place.outline)
            shared.append(one)
        contents = _Contents(1, concept.name, concept.threshold, features.mpp, shared)
        bundle.writestr(_CONTENTS, msgspec.json.encode(contents), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def unpacked(features: Features, path: Path) -> Unpacked:
    """Read what `packed` wrote."""
    here = {short_digest(slide.content_id.encode()): slide for slide in features.searched.slides}
    examples, pictures, lost = [], {}, 0
    try:
        with zipfile.ZipFile(path) as bundle:
            if sum(one.file_size for one in bundle.infolist()) > MAX_CONCEPT_MB * 2**20:
                raise SlideScoutError(
                    f"{path}: is over {MAX_CONCEPT_MB} MB. Export fewer examples."
                )
            text = bundle.read(_CONTENTS)
            contents = msgspec.json.decode(text, type=_Contents)
            for one in contents.examples:
                if one.region and (slide := here.get(one.slide or "")):
                    shape_of(one.outline, one.region)
                    place = SlideRegion(slide.slide_id, one.region, one.outline)
                    examples.append(region_example(place, one.verdict, one.source))
                    continue
                lost += not one.pictures
                for data in map(bundle.read, one.pictures):
                    Window.decoded(data)
                    donor = f"{short_digest(text)[:6]} {one.donor}"
                    examples.append(
                        picture_example(data, contents.mpp, one.verdict, one.source, donor)
                    )
                    pictures[examples[-1].example_id] = data
    except FileNotFoundError as error:
        raise SlideScoutError(f"{path}: there is no such file. Check the path.") from error
    except (zipfile.BadZipFile, KeyError, OSError, msgspec.MsgspecError, GEOSException) as error:
        raise SlideScoutError(
            f"{path}: is damaged, or not a concept that this SlideScout reads. Export it again."
        ) from error
    return Unpacked(contents.name, contents.threshold, contents.mpp, examples, pictures, lost)
