"""What each class of an annotation file covers, as it was drawn: holes and all."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import shapely
from defusedxml import ElementTree

from engine.errors import SlideScoutError
from engine.exchange.annotation_files import annotation_bytes
from engine.exchange.annotation_formats import (
    _CUT_OUT_GROUPS,
    _MALFORMED,
    _class_name,
    _features,
    read_shapes,
)


def read_class_areas(path: Path, origin: tuple[float, float]) -> dict[str, shapely.Geometry]:
    """Each class's area in level-0 pixels. A `.xml` file is ASAP's, and any other QuPath's."""
    content = annotation_bytes(path, None)
    shapes = [s for s in read_shapes(path, content, origin) if s.class_name and len(s.outline) > 2]
    parts = defaultdict(list)
    try:
        if path.suffix.lower() == ".xml":
            holes = shapely.union_all(list(_asap_holes(content)))
            for shape in shapes:
                parts[shape.class_name].append(_mended(shapely.Polygon(shape.outline)) - holes)
        elif drawn := {shape.class_name for shape in shapes}:
            for geometry, properties in _features(json.loads(content)):
                if geometry and (name := _class_name(properties.get("classification"))) in drawn:
                    area = _mended(shapely.geometry.shape(geometry))
                    parts[name].append(shapely.transform(area, lambda points: points + origin))
        return {str(name): shapely.union_all(own) for name, own in parts.items()}
    except (*_MALFORMED, shapely.errors.ShapelyError) as error:
        raise SlideScoutError(
            f"{path}: an outline is damaged ({str(error)[:80]}). Export the annotations again."
        ) from error


def _asap_holes(content: bytes) -> Iterator[shapely.Geometry]:
    for element in ElementTree.fromstring(content).iterfind("Annotations/Annotation"):
        points = element.findall("Coordinates/Coordinate")
        if element.get("PartOfGroup", "").lower() in _CUT_OUT_GROUPS and len(points) > 2:
            ring = [[float(p.attrib[axis].replace(",", ".")) for axis in "XY"] for p in points]
            yield _mended(shapely.Polygon(ring))


def _mended(drawn: shapely.Geometry) -> shapely.Geometry:
    """A line drawn by hand often crosses itself. Points and lines come out empty."""
    return shapely.make_valid(drawn).buffer(0)
