"""The shapes in QuPath's GeoJSON and ASAP's XML."""

import codecs
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from engine.arrays import Array
from engine.errors import SlideScoutError

_CUT_OUT_GROUPS = ("_2", "exclusion")  # CAMELYON16's holes in a tumour.
_AREAS = ("Polygon", "MultiPolygon")
_DETECTIONS = ("cell", "detection", "tile")
# What parsing, and then walking, a file of another structure can raise.
_MALFORMED = (
    ParseError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    OverflowError,
)


@dataclass(frozen=True)
class Shape:
    """An annotation as its file has it. A point or a line has no `outline`."""

    name: str | None
    class_name: str | None
    outline: Array
    measurements: Mapping[str, float] = field(default_factory=dict)


def read_shapes(path: Path, content: bytes, origin: tuple[float, float]) -> list[Shape]:
    """Every shape in level-0 pixels. QuPath counts from `origin`; ASAP counts from zero."""
    # Only the first character is wanted, so the marks and zeros of UTF-8 and UTF-16 are dropped.
    first = content.lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n")[:1]
    try:
        if first == b"<":
            return list(_asap_shapes(path, content))
        return _geojson_shapes(json.loads(content), origin) if first else []
    except DefusedXmlException as error:
        raise SlideScoutError(
            f"{path}: declares XML entities, which are never expanded. Save it again from ASAP."
        ) from error
    except _MALFORMED as error:
        raise SlideScoutError(
            f"{path}: damaged, or neither QuPath GeoJSON nor ASAP XML ({str(error)[:80]}). "
            "Export the annotations again."
        ) from error


def _asap_shapes(path: Path, content: bytes) -> Iterator[Shape]:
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
        yield Shape(element.get("Name"), None if group == "None" else group, np.array(points))


def _geojson_shapes(document: Any, origin: tuple[float, float]) -> list[Shape]:
    features = list(_features(document))
    # An export of all objects holds every cell too, and those would bury what was drawn.
    drawn = [pair for pair in features if pair[1].get("objectType") not in _DETECTIONS]
    return [_shape(geometry, properties, origin) for geometry, properties in drawn or features]


def _features(node: Any) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """The geometry and properties of each part of a collection, list, feature or geometry."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _features(child)
    else:
        yield node["geometry"] if node["type"] == "Feature" else node, node.get("properties") or {}


def _shape(geometry: Any, properties: Mapping[str, Any], origin: tuple[float, float]) -> Shape:
    points, name = _outline(geometry), properties.get("name")
    return Shape(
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
