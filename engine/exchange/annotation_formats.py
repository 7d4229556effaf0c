"""The shapes in QuPath's GeoJSON and ASAP's XML."""

import codecs
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from engine.arrays import Array
from engine.errors import SlideScoutError

_CUT_OUT_GROUPS = ("_2", "exclusion")  # CAMELYON16's holes in a tumour.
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
    """An annotation as its file has it. Each polygon is its outer ring, and then its holes.

    A point or a line has no polygons.
    """

    name: str | None
    class_name: str | None
    polygons: Sequence[Sequence[Array]]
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
    elements = root.findall("Annotations/Annotation")
    cut_out = [one for one in elements if one.get("PartOfGroup", "").lower() in _CUT_OUT_GROUPS]
    holes = list(map(_asap_ring, cut_out))
    for element in elements:
        group = element.get("PartOfGroup", "None")
        is_area = element.get("Type", "").lower() not in ("dot", "pointset", "measurement")
        polygons = [[_asap_ring(element), *holes]] if is_area and element not in cut_out else []
        yield Shape(element.get("Name"), None if group == "None" else group, polygons)


def _asap_ring(element: Element) -> Array:
    points = element.iterfind("Coordinates/Coordinate")
    return _ring([[float(one.attrib[axis].replace(",", ".")) for axis in "XY"] for one in points])


def _ring(points: Sequence[Sequence[float]]) -> Array:
    return np.array([point[:2] for point in points], dtype=np.float64).reshape(len(points), 2)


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
    name = properties.get("name")
    return Shape(
        None if name is None else str(name),
        _class_name(properties.get("classification")),
        [[_ring(ring) + origin for ring in rings] for rings in _polygons(geometry) if rings],
        _measurements(properties.get("measurements") or {}),
    )


def _polygons(geometry: Any) -> list[Any]:
    kind = geometry["type"] if geometry else None
    if kind == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in _polygons(part)]
    if kind == "Polygon":
        return [geometry["coordinates"]]
    return list(geometry["coordinates"]) if kind == "MultiPolygon" else []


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
