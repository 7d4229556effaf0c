"""A folder of annotation files: whose slide each is, and what each class covers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import shapely

from engine.errors import SlideScoutError
from engine.exchange.annotation_files import outline_file_name
from engine.exchange.names import without_extension
from engine.folders import Paths, as_paths, walk
from engine.naming import folded
from engine.records.slides import Failure, SlideRecord
from engine.wording import some_of

NOT_TISSUE = "ignore*"

_SUFFIX = re.compile(r"(?i)(\.(geojson|json|xml|ndpa|gz))+$")


def class_key(name: str | None) -> str:
    """A class's name in the form that is compared. It is empty for a shape with no class."""
    return NOT_TISSUE if folded(name) == "ignore" else folded(name)


def is_left_out(key: str) -> bool:
    """QuPath passes over a class with a star, such as `Region*`."""
    return key.endswith("*") and key != NOT_TISSUE


def annotation_files(paths: Paths, failures: list[Failure]) -> Iterator[Path]:
    """The files at or under those paths. A folder that cannot be read joins the `failures`."""

    def refuse(path: Path, error: OSError) -> None:
        failures.append(Failure(str(path), f"{path}: {error.strerror}. Check the path."))

    for top in as_paths(paths):
        yield from (path for path in walk(top, refuse) if path == top or _SUFFIX.search(path.name))


def slides_by_name(slides: Iterable[SlideRecord]) -> Mapping[str, list[SlideRecord]]:
    """Slides by each name that their annotations may have."""
    named: dict[str, list[SlideRecord]] = defaultdict(list)
    for slide in slides:
        file, exported = Path(slide.path).name, _SUFFIX.sub("", outline_file_name(slide.slide_id))
        for name in set(map(folded, (slide.slide_id, exported, file, without_extension(file)))):
            named[name].append(slide)
    return named


def slide_of(path: Path, named: Mapping[str, list[SlideRecord]]) -> SlideRecord:
    """The one slide that a file is named after, or an error for the user."""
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


def class_areas(shapes: Sequence[tuple[str, shapely.Geometry]]) -> dict[str, shapely.Geometry]:
    """Each class's area. Where two classes overlap, the smaller shape keeps what they share."""
    sizes = [(area.area, number) for number, (_, area) in enumerate(shapes)]
    tree, parts = shapely.STRtree([area for _, area in shapes]), defaultdict(list)
    for number, (key, whole) in enumerate(shapes):
        area = whole
        smaller = (shapes[at] for at in tree.query(area) if sizes[at] < sizes[number])
        for other in (shape for other_key, shape in smaller if other_key != key):
            area = area.difference(other) if area.relate_pattern(other, "2********") else area
        parts[key].append(area)
    return {key: shapely.union_all(areas) for key, areas in parts.items()}
