"""What class a place truly has: its slide's label, or what was drawn on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import shapely

from engine.errors import SlideScoutError
from engine.exchange.annotation_files import annotation_bytes
from engine.exchange.annotation_folders import (
    NOT_TISSUE,
    annotation_files,
    class_areas,
    class_key,
    is_left_out,
    slide_of,
    slides_by_name,
)
from engine.exchange.annotation_formats import read_shapes
from engine.geometry import Region
from engine.learning.labels import stated
from engine.naming import folded
from engine.notes import Remedy
from engine.outlines import area_of
from engine.records.regions import EVERY_SLIDE, SlideFilter, SlideRegion
from engine.records.slides import Failure, SlideRecord, spellings
from engine.sets.scales import working_mpp

_PURE = 0.7
_TRIES = 200


class Truth(Protocol):
    """`slides` are those whose classes are known, and `only` keeps a search to them."""

    slides: list[SlideRecord]
    only: SlideFilter

    def class_of(self, place: SlideRegion) -> str | None:
        """The class of a query or a hit."""

    def classes_on(self, slide: SlideRecord) -> list[str]:
        """The classes that a slide shows."""


class SlideLabelTruth:
    """All of a slide has its value in a label column."""

    def __init__(self, slides: Sequence[SlideRecord], column: str) -> None:
        self.slides = [slide for slide in slides if stated(slide, column)]
        if not self.slides:
            raise SlideScoutError(f"No slide has a value for {column!r}.", Remedy.ADD_LABELS)
        spelt = spellings(slide.value(column) for slide in self.slides)
        self._classes = {s.slide_id: spelt[folded(s.value(column))] for s in self.slides}
        labelled = SlideFilter(where=((column, tuple(spelt)),))
        self.only = EVERY_SLIDE if len(self.slides) == len(slides) else labelled

    def class_of(self, place: SlideRegion) -> str | None:
        return self._classes.get(place.slide_id)

    def classes_on(self, slide: SlideRecord) -> list[str]:
        return [self._classes[slide.slide_id]]


class DrawnTruth:
    """The classes in a folder of annotation files, each named after its slide.

    `strays` counts the files that fit none, or several. Relative paths of slides start at `root`.
    """

    def __init__(self, slides: Sequence[SlideRecord], folder: Path, root: Path = Path()) -> None:
        files, self.strays = _files_by_slide(folder, slides)
        self._areas: dict[str, dict[str, shapely.Geometry]] = {}
        self._ignored: dict[str, shapely.Geometry] = {}
        self.slides, spelt = [], dict[str, str]()
        for slide in slides:
            own = files.get(slide.slide_id, ())
            areas = class_areas([s for path in own for s in _shapes(path, slide, root, spelt)])
            ignored = areas.pop(NOT_TISSUE, shapely.Polygon())
            if areas := {spelt[key]: area for key, area in areas.items() if area.area}:
                self._areas[slide.slide_id], self._ignored[slide.slide_id] = areas, ignored
                self.slides.append(slide)
        if not self.slides:
            raise SlideScoutError(
                f"{folder}: no file is named after a slide and holds areas that have a class. "
                "Give each annotation a class, and export them as SLIDE_ID.geojson."
            )
        annotated = {slide.patient_key for slide in self.slides}
        others = {slide.patient_or_id for slide in slides if slide.patient_key not in annotated}
        self.only = SlideFilter(exclude_patient=tuple(sorted(others)))

    def class_of(self, place: SlideRegion) -> str | None:
        """The class that covers most of it, if at least half of its tissue is annotated."""
        if place.slide_id not in self._areas:
            return None
        outline = shapely.Polygon(place.region.corners)
        covered = {name: (outline & one).area for name, one in self._areas[place.slide_id].items()}
        tissue = outline.area - (outline & self._ignored[place.slide_id]).area
        known = sum(covered.values()) > max(tissue / 2, 0)
        return max(covered, key=covered.__getitem__) if known else None

    def classes_on(self, slide: SlideRecord) -> list[str]:
        return list(self._areas[slide.slide_id])

    def squares(
        self, slides: Sequence[SlideRecord], microns: float, seed: int
    ) -> Iterator[SlideRegion]:
        """Squares that are mostly one class, from each class of each slide in turn."""
        chance = np.random.default_rng(seed)
        pairs = [(slide, name) for slide in slides for name in self.classes_on(slide)]
        turns = [
            _squares_in(slide, self._areas[slide.slide_id][name], microns, chance)
            for slide, name in (pairs[row] for row in chance.permutation(len(pairs)))
        ]
        while turns:
            if square := next(turn := turns.pop(0), None):
                turns.append(turn)
                yield square


def _files_by_slide(
    folder: Path, slides: Sequence[SlideRecord]
) -> tuple[dict[str, list[Path]], int]:
    """Each slide's files, by its id, and the number of files that are of no one slide."""
    if not folder.is_dir():
        raise SlideScoutError(
            f"{folder}: is no folder. Give a folder with an annotation file for each slide."
        )
    files, failures, strays = defaultdict(list), list[Failure](), 0
    named = slides_by_name(slides)
    for path in annotation_files(folder, failures):
        try:
            files[slide_of(path, named).slide_id].append(path)
        except SlideScoutError:
            strays += 1
    if failures:
        raise SlideScoutError(failures[0].error)
    return files, strays


def _shapes(
    path: Path, slide: SlideRecord, root: Path, spelt: dict[str, str]
) -> Iterator[tuple[str, shapely.Geometry]]:
    """Each shape's class and area. `spelt` keeps the first spelling of each class, across files."""
    for shape in read_shapes(path, annotation_bytes(path, None), slide.origin, root / slide.path):
        if not all((np.abs(ring) < 2**31).all() for rings in shape.polygons for ring in rings):
            raise SlideScoutError(f"{path}: has coordinates that are not pixels. Export it again.")
        if (key := class_key(shape.class_name)) and not is_left_out(key):
            spelt.setdefault(key, str(shape.class_name))
            yield key, area_of(shape.polygons)


def _squares_in(
    slide: SlideRecord, area: shapely.Geometry, microns: float, chance: np.random.Generator
) -> Iterator[SlideRegion]:
    """Until no square is found that is half a side from the others."""
    side, extent = microns / working_mpp(slide), np.array([slide.width, slide.height])
    if side > extent.min():
        return
    pieces = shapely.get_parts(area)
    shares, taken, misses = shapely.area(pieces) / area.area, np.empty((0, 2)), 0
    while misses < _TRIES:
        low, high = np.reshape(chance.choice(pieces, p=shares).bounds, (2, 2))
        centre = chance.uniform(low, high).clip(side / 2, extent - side / 2)
        square = shapely.box(*(centre - side / 2), *(centre + side / 2))
        apart = (np.abs(taken - centre).max(axis=1) >= side / 2).all()
        if apart and (square & area).area >= _PURE * square.area:
            taken, misses = np.vstack([taken, centre]), 0
            x, y = centre.tolist()
            yield SlideRegion(slide.slide_id, Region(x, y, side, side))
        else:
            misses += 1
