"""A folder of annotations as examples: each class of its concept, and against all the others."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import shapely

from engine.concepts.examples import checked_name, holds_tissue, region_example
from engine.concepts.stored_features import StoredFeatures
from engine.errors import SlideScoutError
from engine.exchange.annotation_folders import (
    NOT_TISSUE,
    annotation_files,
    class_areas,
    class_key,
    is_left_out,
    slide_of,
    slides_by_name,
)
from engine.exchange.annotations import read_annotations
from engine.folders import Paths
from engine.naming import folded
from engine.outlines import outline_of, shape_of, smallest_rectangle
from engine.progress import OnProgress, Progress
from engine.records.concepts import Example, Verdict
from engine.records.regions import SlideRegion
from engine.records.slides import Failure
from engine.wording import some_of, tally


@dataclass
class Classes:
    """The area of each class on each slide, by folded name, and what could not be used."""

    names: dict[str, str] = field(default_factory=dict)
    places: dict[str, list[SlideRegion]] = field(default_factory=lambda: defaultdict(list))
    slides: set[str] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def concepts(self) -> list[str]:
        """The names of the classes that have tissue."""
        return [self.names[key] for key in self.places if key != NOT_TISSUE]

    def covers(self, place: SlideRegion) -> bool:
        """Whether the files give most of that shape a class."""
        shape = shape_of(place.outline, place.region)
        here = (p for own in self.places.values() for p in own if p.slide_id == place.slide_id)
        covered = sum((shape & shape_of(one.outline, one.region)).area for one in here)
        return bool(covered > shape.area / 2)

    def examples(self, name: str, slides: Collection[str]) -> list[Example]:
        """What the files of those slides teach a concept, which need not be among their classes."""
        verdicts: dict[str, Verdict] = {folded(name): "like", NOT_TISSUE: "ignore"}
        return [
            region_example(place, verdicts.get(key, "unlike"), "annotation")
            for key, places in self.places.items()
            for place in places
            if place.slide_id in slides
        ]


def read_classes(features: StoredFeatures, paths: Paths, on_progress: OnProgress) -> Classes:
    """A file that cannot be used is reported, and the rest go on."""
    classes, searched = Classes(), features.searched
    named = slides_by_name(searched.snapshot.slides.values())
    files = list(annotation_files(paths, classes.failures))
    drawn: dict[str, list[tuple[str, shapely.Geometry]]] = defaultdict(list)
    unclassified, starred, bare = [], set(), []
    for number, path in enumerate(files):
        on_progress(Progress(number / len(files), f"Reading {path.name}"))
        try:
            slide = slide_of(path, named)
            searched.position(slide.slide_id)
            shapes, slide_file = [], searched.store.path_of(slide)
            for annotation in read_annotations(path, slide.origin, slide.slide_id, slide_file):
                key = class_key(name := annotation.class_name or "")
                if not key:
                    unclassified.append(path.name)
                elif is_left_out(key):
                    starred.add(name)
                else:
                    classes.names.setdefault(key, checked_name(name))
                    shapes.append((key, shape_of(annotation.outline, annotation.region)))
            drawn[slide.slide_id] += shapes
        except SlideScoutError as error:
            classes.failures.append(Failure(str(path), str(error)))
    for slide_id, shapes in drawn.items():
        for key, area in class_areas(sorted(shapes, key=lambda one: one[1].area)).items():
            if (region := smallest_rectangle(area)) is None:
                continue
            place = SlideRegion(slide_id, region, outline_of(area, region))
            if key == NOT_TISSUE or holds_tissue(features, place):
                classes.places[key].append(place)
                classes.slides.add(slide_id)
            else:
                bare.append(f"{classes.names[key]} on {slide_id}")
    classes.notes += tally(bare, "No tissue lies under these, so they were left out")
    classes.notes += tally([*dict.fromkeys(unclassified)], "Shapes with no class were left out of")
    if lost := [n for key, n in classes.names.items() if key not in (*classes.places, NOT_TISSUE)]:
        classes.notes.append(
            f"No concept was made of {some_of(lost)}, with no tissue under it anywhere. "
            "Check that it was drawn on these slides, in their full-size pixels."
        )
    if starred:
        classes.notes.append(
            f"Left out, as QuPath does a class with a star: {some_of(sorted(starred))}."
        )
    return classes
