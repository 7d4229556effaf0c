"""A folder of annotations as examples: each class of its concept, and against all the others."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import shapely

from engine.concepts.examples import checked_name, holds_tissue, region_example
from engine.concepts.stored_features import StoredFeatures
from engine.errors import SlideScoutError
from engine.exchange.annotation_files import outline_file_name
from engine.exchange.annotations import read_annotations
from engine.exchange.names import without_extension
from engine.folders import Paths, as_paths, walk
from engine.naming import folded
from engine.outlines import outline_of, shape_of, smallest_rectangle
from engine.progress import OnProgress, Progress
from engine.records.concepts import Example, Verdict
from engine.records.regions import SlideRegion
from engine.records.slides import Failure, SlideRecord
from engine.wording import some_of, tally

_SUFFIX = re.compile(r"(?i)(\.(geojson|json|xml|ndpa|gz))+$")
_NOT_TISSUE = "ignore*"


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
        return [self.names[key] for key in self.places if key != _NOT_TISSUE]

    def covers(self, place: SlideRegion) -> bool:
        """Whether the files give most of that shape a class."""
        shape = shape_of(place.outline, place.region)
        here = (p for own in self.places.values() for p in own if p.slide_id == place.slide_id)
        covered = sum((shape & shape_of(one.outline, one.region)).area for one in here)
        return bool(covered > shape.area / 2)

    def examples(self, name: str, slides: Collection[str]) -> list[Example]:
        """What the files of those slides teach a concept, which need not be among their classes."""
        verdicts: dict[str, Verdict] = {folded(name): "like", _NOT_TISSUE: "ignore"}
        return [
            region_example(place, verdicts.get(key, "unlike"), "annotation")
            for key, places in self.places.items()
            for place in places
            if place.slide_id in slides
        ]


def read_classes(features: StoredFeatures, paths: Paths, on_progress: OnProgress) -> Classes:
    """A file that cannot be used is reported, and the rest go on."""
    classes, searched = Classes(), features.searched
    named = _by_name(searched.snapshot.slides)
    files = list(_annotation_files(paths, classes.failures))
    drawn: dict[str, list[tuple[str, shapely.Geometry]]] = defaultdict(list)
    unclassified, starred, bare = [], set(), []
    for number, path in enumerate(files):
        on_progress(Progress(number / len(files), f"Reading {path.name}"))
        try:
            slide = _slide_of(path, named)
            searched.position(slide.slide_id)
            shapes, slide_file = [], searched.store.path_of(slide)
            for annotation in read_annotations(path, slide.origin, slide.slide_id, slide_file):
                key = folded(name := annotation.class_name or "")
                key = _NOT_TISSUE if key == "ignore" else key
                if not key:
                    unclassified.append(path.name)
                elif key.endswith("*") and key != _NOT_TISSUE:
                    starred.add(name)
                else:
                    classes.names.setdefault(key, checked_name(name))
                    shapes.append((key, shape_of(annotation.outline, annotation.region)))
            drawn[slide.slide_id] += shapes
        except SlideScoutError as error:
            classes.failures.append(Failure(str(path), str(error)))
    for slide_id, shapes in drawn.items():
        for key, area in _exclusive(shapes).items():
            if (region := smallest_rectangle(area)) is None:
                continue
            place = SlideRegion(slide_id, region, outline_of(area, region))
            if key == _NOT_TISSUE or holds_tissue(features, place):
                classes.places[key].append(place)
                classes.slides.add(slide_id)
            else:
                bare.append(f"{classes.names[key]} on {slide_id}")
    classes.notes += tally(bare, "No tissue lies under these, so they were left out")
    classes.notes += tally([*dict.fromkeys(unclassified)], "Shapes with no class were left out of")
    if lost := [n for key, n in classes.names.items() if key not in (*classes.places, _NOT_TISSUE)]:
        classes.notes.append(
            f"No concept was made of {some_of(lost)}, with no tissue under it anywhere. "
            "Check that it was drawn on these slides, in their full-size pixels."
        )
    if starred:
        classes.notes.append(
            f"Left out, as QuPath does a class with a star: {some_of(sorted(starred))}."
        )
    return classes


def _annotation_files(paths: Paths, failures: list[Failure]) -> Iterator[Path]:
    def refuse(path: Path, error: OSError) -> None:
        failures.append(Failure(str(path), f"{path}: {error.strerror}. Check the path."))

    for top in as_paths(paths):
        yield from (path for path in walk(top, refuse) if path == top or _SUFFIX.search(path.name))


def _by_name(slides: Mapping[str, SlideRecord]) -> Mapping[str, list[SlideRecord]]:
    """Slides by each name that their annotations may have."""
    named: dict[str, list[SlideRecord]] = defaultdict(list)
    for slide in slides.values():
        file, exported = Path(slide.path).name, _SUFFIX.sub("", outline_file_name(slide.slide_id))
        for name in set(map(folded, (slide.slide_id, exported, file, without_extension(file)))):
            named[name].append(slide)
    return named


def _slide_of(path: Path, named: Mapping[str, list[SlideRecord]]) -> SlideRecord:
    stem = _SUFFIX.sub("", path.name)
    slides = named.get(folded(stem)) or named.get(folded(without_extension(stem)), [])
    if len(slides) > 1:
        # One patient's annotations must not teach on another's tissue.
        slides = [s for s in slides if Path(s.path).parent == path.resolve().parent] or slides
    if len(slides) == 1:
        return slides[0]
    if slides:
        raise SlideScoutError(
            f"{path}: could be of {some_of([one.slide_id for one in slides], ' or ')}, whose files "
            "have one name. Put it in its slide's folder."
        )
    raise SlideScoutError(
        f"{path}: the archive has no slide called {stem!r}. Name the file after its slide."
    )


def _exclusive(shapes: Sequence[tuple[str, shapely.Geometry]]) -> dict[str, shapely.Geometry]:
    """Each class's area. Where two classes overlap, the smaller shape has the spot."""
    shapes = sorted(shapes, key=lambda shape: shape[1].area)
    tree, parts = shapely.STRtree([area for _, area in shapes]), defaultdict(list)
    for number, (key, whole) in enumerate(shapes):
        area = whole
        inner = [shapes[at][1] for at in tree.query(area) if at < number and shapes[at][0] != key]
        for other in inner:
            area = area.difference(other) if area.relate_pattern(other, "2********") else area
        parts[key].append(area)
    return {key: shapely.union_all(areas) for key, areas in parts.items()}
