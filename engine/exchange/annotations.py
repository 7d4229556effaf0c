"""QuPath GeoJSON and ASAP XML as region queries, and hits as GeoJSON for QuPath."""

import codecs
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.geometry import Region

MAX_ANNOTATION_MB = 128

# QuPath keeps measurements but not the order of corners, so these two say how a hit was turned.
_ANGLE = "SlideScout angle"
_MIRRORED = "SlideScout mirrored"
_CUT_OUT_GROUPS = ("_2", "exclusion")
_AREAS = ("Polygon", "MultiPolygon")


@dataclass(frozen=True)
class Annotation:
    """A named region in level-0 pixels, with QuPath's class and measurements."""

    name: str
    region: Region
    class_name: str | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Shape:
    """An annotation as its file has it. A point or a line has no `outline`."""

    name: str | None
    class_name: str | None
    outline: Array
    measurements: Mapping[str, float] = field(default_factory=dict)


def read_annotations(path: Path, origin: tuple[float, float] = (0, 0)) -> list[Annotation]:
    """The smallest rotated rectangle round each area drawn on a slide whose bounds are `origin`."""
    shapes = _read_shapes(path, origin)
    if not shapes:
        raise SlideScoutError(f"{path}: holds no annotations. Draw an area and export it again.")
    annotations = [
        annotation
        for number, shape in enumerate(shapes, start=1)
        if (annotation := _annotation(path, number, shape))
    ]
    if not annotations:
        raise SlideScoutError(
            f"{path}: holds only points, lines or excluded areas. "
            "Draw a rectangle or a polygon round the tissue."
        )
    return annotations


def to_geojson(annotations: Iterable[Annotation], origin: tuple[float, float] = (0, 0)) -> str:
    """A FeatureCollection for QuPath, which counts from the corner of the bounds, `origin`."""
    features = [_feature(annotation, origin) for annotation in annotations]
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)


def _feature(annotation: Annotation, origin: tuple[float, float]) -> dict[str, Any]:
    region = annotation.region
    ring = [[x - origin[0], y - origin[1]] for x, y in region.corners]
    measurements = {**annotation.measurements, _ANGLE: region.angle, _MIRRORED: region.mirrored}
    properties: dict[str, Any] = {
        "objectType": "annotation",
        "name": annotation.name,
        "measurements": {
            name: float(value) for name, value in measurements.items() if math.isfinite(value)
        },
    }
    if annotation.class_name:
        properties["classification"] = {"name": annotation.class_name}
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _read_shapes(path: Path, origin: tuple[float, float]) -> list[_Shape]:
    try:
        if path.stat().st_size > MAX_ANNOTATION_MB * 2**20:
            raise SlideScoutError(
                f"{path}: is over {MAX_ANNOTATION_MB} MB. Export only the annotations to search for."
            )
        content = path.read_bytes()
    except OSError as error:
        raise SlideScoutError(f"{path}: {error.strerror}. Check the path.") from error
    # Only the first character is wanted, so the marks and zeros of UTF-8 and UTF-16 are dropped.
    first = content.lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n")[:1]
    try:
        if first == b"<":
            return list(_asap_shapes(path, content))
        return list(_geojson_shapes(json.loads(content), origin)) if first else []
    except DefusedXmlException as error:
        raise SlideScoutError(
            f"{path}: declares XML entities, which are never expanded. Save it again from ASAP."
        ) from error
    except (
        ParseError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise SlideScoutError(
            f"{path}: damaged, or neither QuPath GeoJSON nor ASAP XML ({str(error)[:80]}). "
            "Export the annotations again."
        ) from error


def _asap_shapes(path: Path, content: bytes) -> Iterator[_Shape]:
    root = ElementTree.fromstring(content)
    if root.tag != "ASAP_Annotations":
        raise SlideScoutError(
            f"{path}: this XML is not from ASAP. Open it in QuPath and export GeoJSON."
        )
    for element in root.iterfind("Annotations/Annotation"):
        group = element.get("PartOfGroup", "None")
        is_area = element.get("Type", "").lower() not in ("dot", "pointset", "measurement")
        wanted = is_area and group.lower() not in _CUT_OUT_GROUPS
        points = [
            [float(point.attrib[axis].replace(",", ".")) for axis in "XY"]
            for point in element.iterfind("Coordinates/Coordinate")
            if wanted
        ]
        yield _Shape(element.get("Name"), None if group == "None" else group, np.array(points))


def _geojson_shapes(node: Any, origin: tuple[float, float]) -> Iterator[_Shape]:
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _geojson_shapes(child, origin)
        return
    properties = node.get("properties") or {}
    points = _outline(node["geometry"] if node["type"] == "Feature" else node)
    name = properties.get("name")
    yield _Shape(
        None if name is None else str(name),
        _class_name(properties.get("classification")),
        np.array(points, dtype=np.float64).reshape(len(points), 2) + origin,
        _measurements(properties.get("measurements") or {}),
    )


def _outline(geometry: Any) -> list[Any]:
    """The points of every outer ring: holes cannot change the rectangle round a shape."""
    kind = geometry["type"] if geometry else None
    if kind == "GeometryCollection":
        return [point for part in geometry["geometries"] for point in _outline(part)]
    if kind not in _AREAS:
        return []
    polygons = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
    return [point[:2] for rings in polygons for ring in rings[:1] for point in ring]


def _class_name(classification: Any) -> str | None:
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return str(classification) if classification else None


def _measurements(stated: Any) -> dict[str, float]:
    """QuPath writes a mapping since 0.4, and wrote a list of names and values before."""
    pairs = (
        stated.items() if isinstance(stated, dict) else ((m["name"], m["value"]) for m in stated)
    )
    return {name: float(value) for name, value in pairs if isinstance(value, int | float)}


def _annotation(path: Path, number: int, shape: _Shape) -> Annotation | None:
    name = shape.name or f"{shape.class_name or 'Annotation'} {number}"
    if not (np.abs(shape.outline) < 2**31).all():
        raise SlideScoutError(
            f"{path}: {name!r} has coordinates that are not pixels. Draw it again."
        )
    measurements = dict(shape.measurements)
    angle, mirrored = measurements.pop(_ANGLE, 0.0), measurements.pop(_MIRRORED, 0.0)
    region = _smallest_rectangle(shape.outline, angle if math.isfinite(angle) else 0.0)
    if region is None:
        return None
    return Annotation(
        name, replace(region, mirrored=bool(mirrored)), shape.class_name, measurements
    )


def _smallest_rectangle(points: Array, near_angle: float) -> Region | None:
    """Of the four ways to stand the rectangle, this gives the one closest to `near_angle`."""
    if len(points) < 3:
        return None
    # Centred, since the envelope loses precision far from the origin.
    centre = points.mean(axis=0)
    envelope = shapely.oriented_envelope(shapely.linestrings(points - centre))
    if envelope.area < 1e-3:
        return None
    corners = shapely.get_coordinates(envelope)[:4]
    along, down = corners[1] - corners[0], corners[2] - corners[1]
    width, height = math.hypot(*along), math.hypot(*down)
    angle = math.degrees(math.atan2(along[1], along[0]))
    quarter_turns = round((near_angle - angle) / 90)
    if quarter_turns % 2:
        width, height = height, width
    x, y = centre + corners.mean(axis=0)
    values = (x, y, width, height, angle + 90 * quarter_turns)
    # Rounding drops the noise of the arithmetic, so that an exported hit comes back equal.
    x, y, width, height, angle = (round(float(value), 6) + 0.0 for value in values)
    return Region(x, y, width, height, angle)
