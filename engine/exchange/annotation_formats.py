"""The shapes that QuPath, ASAP, ImageScope and NDP.view write."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.geometry import transform_points
from engine.slides.glass import glass_to_pixels

_CUT_OUT_GROUPS = ("_2", "exclusion")  # CAMELYON16's holes in a tumour.
_DETECTION = re.compile(r"(?i)(path)?(cell|detection|tile)(object)?")
_GEOMETRIES = (
    *(multi + kind for multi in ("", "Multi") for kind in ("Point", "LineString", "Polygon")),
    "GeometryCollection",
)
_TURNS = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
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


def read_shapes(
    path: Path, content: bytes, origin: tuple[float, float], slide_file: Path | None = None
) -> list[Shape]:
    """Every shape in level-0 pixels. QuPath counts from `origin`; NDP.view needs `slide_file`."""
    # Only the first character is wanted, so the marks and zeros of UTF-8 and UTF-16 are dropped.
    first = content.lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n")[:1]
    try:
        if first != b"<":
            return _geojson_shapes(path, json.loads(content), origin) if first else []
        root = ElementTree.fromstring(content)
        if root.tag == "ASAP_Annotations":
            return list(_asap_shapes(root))
        if root.tag == "annotations":
            return list(_ndpa_shapes(path, root, slide_file))
        if root.tag != "Annotations":
            raise ValueError(f"it begins with <{root.tag}>")
        if any(origin):
            raise SlideScoutError(
                f"{path}: ImageScope shifts and turns a scan that covers part of its glass, as "
                "this slide's does, and does not say how. Export GeoJSON from QuPath instead."
            )
        return list(_imagescope_shapes(root))
    except DefusedXmlException as error:
        raise SlideScoutError(
            f"{path}: declares XML entities, which are never expanded. Export it again."
        ) from error
    except _MALFORMED as error:
        raise SlideScoutError(
            f"{path}: damaged, or not from QuPath, ASAP, ImageScope or NDP.view "
            f"({str(error)[:80]}). Export the annotations again."
        ) from error


def _asap_shapes(root: Element) -> Iterator[Shape]:
    drawn = []
    for element in root.iterfind("Annotations/Annotation"):
        is_area = element.get("Type", "").lower() not in ("dot", "pointset", "measurement")
        points = element.findall("Coordinates/Coordinate") if is_area else []
        points.sort(key=lambda point: int(point.get("Order", 0)))
        drawn.append((element.get("Name"), element.get("PartOfGroup", "None"), _vertices(points)))
    holes = [ring for _, group, ring in drawn if group.lower() in _CUT_OUT_GROUPS]
    # CAMELYON17 outlines a metastasis whole, and then the normal tissue within it.
    normal = [ring for _, group, ring in drawn if group == "normal"]
    for name, group, ring in drawn:
        rings = [ring, *holes, *(normal if group == "metastasis" else [])]
        polygons = [] if group.lower() in _CUT_OUT_GROUPS else [rings]
        yield Shape(name, None if group in ("None", "") else group, polygons)


def _imagescope_shapes(root: Element) -> Iterator[Shape]:
    layers = root.findall("Annotation")
    # An analysis writes a layer of type 3, which repeats the regions that it was run on.
    for layer in [layer for layer in layers if layer.get("Type") != "3"] or layers:
        regions = layer.findall("Regions/Region")
        holes = [_imagescope_ring(one) for one in regions if one.get("NegativeROA") == "1"]
        named = layer.get("Name", "").strip() or _description(layer)
        for region in regions:
            if region.get("NegativeROA") != "1":
                text = region.get("Text", "").strip() or None
                class_name = named or _description(region) or text or f"Layer {layer.get('Id', 1)}"
                yield Shape(text, class_name, [[_imagescope_ring(region), *holes]])


def _description(element: Element) -> str | None:
    """What was typed in a layer's or a region's first attribute, or else over its heading."""
    first = element.find("Attributes/Attribute")
    typed = "" if first is None else first.get("Value") or first.get("Name", "")
    return None if typed == "Description" or typed.isdigit() else typed.strip()


def _imagescope_ring(region: Element) -> Array:
    """Types are ImageScope's numbers, or the words of HALO, which writes the same XML."""
    points, kind = _vertices(region.findall("Vertices/*")), region.get("Type", "0")
    if len(points) == 2 and kind in ("2", "Ellipse"):
        return np.asarray(points.mean(axis=0) + _CIRCLE * (points[1] - points[0]) / 2)
    if len(points) == 2 and kind in ("1", "Rectangle"):
        return np.column_stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]])
    is_no_area = kind in ("3", "4", "5", "Ruler", "Pin") or region.get("GeoShape") == "Points"
    return points[:0] if is_no_area else points


def _ndpa_shapes(path: Path, root: Element, slide_file: Path | None) -> Iterator[Shape]:
    to_pixels = glass_to_pixels(slide_file) if slide_file else None
    if to_pixels is None:
        raise SlideScoutError(
            f"{path}: NDP.view counts from the middle of the glass, and "
            f"{slide_file or 'the slide'} is not at hand as an NDPI file that states its scale and "
            "its place on the glass. Use the NDPI file that these were drawn on."
        )
    for view in root.iterfind("ndpviewstate[annotation]"):
        if (unit := view.findtext("coordformat", "nanometers").strip()) != "nanometers":
            raise ValueError(f"its unit is {unit}")
        is_open = view.findtext("annotation/closed", "").strip() == "0"
        points = [] if is_open else view.findall("annotation/pointlist/point")
        ring = _ring([[float(point.findtext(axis, "")) for axis in "xy"] for point in points])
        if radius := view.findtext("annotation/radius"):
            centre = [float(view.findtext(f"annotation/{axis}", "")) for axis in "xy"]
            ring = _CIRCLE * float(radius) + centre
        title = view.findtext("title", "").strip() or None
        yield Shape(title, title, [[transform_points(to_pixels, ring)]])


def _vertices(points: Sequence[Element]) -> Array:
    return _ring([[float(one.attrib[axis].replace(",", ".")) for axis in "XY"] for one in points])


def _ring(points: Sequence[Sequence[float]]) -> Array:
    return np.array([point[:2] for point in points], dtype=np.float64).reshape(len(points), 2)


def _geojson_shapes(path: Path, document: Any, origin: tuple[float, float]) -> list[Shape]:
    features = list(_features(document))
    # An export of all objects holds every cell too, and those would bury what was drawn.
    drawn = [feature for feature in features if not _detection(feature)]
    kept = drawn or [feature for feature in features if _detection(feature) != "cell"]
    if features and not kept:
        raise SlideScoutError(
            f"{path}: holds only cells, which are too small to seek. Export the annotations."
        )
    return [_shape(feature, origin) for feature in kept]


def _features(node: Any) -> Iterator[Mapping[str, Any]]:
    """Each part of a collection, list, feature or geometry, with its properties at the top."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _features(child)
    else:
        properties = node.get("properties") or {}
        geometry = node["geometry"] if node["type"] == "Feature" else node
        yield {**properties, "id": node.get("id"), "geometry": geometry}
        yield from _features(properties.get("childObjects", []))


def _detection(feature: Mapping[str, Any]) -> str | None:
    """Its kind, which is in `objectType` since 0.4, in `object_type` in 0.3, and in `id` before."""
    kind = feature.get("objectType") or feature.get("object_type") or feature["id"]
    return found[2].lower() if (found := _DETECTION.fullmatch(str(kind))) else None


def _shape(feature: Mapping[str, Any], origin: tuple[float, float]) -> Shape:
    name, geometry = feature.get("name"), feature["geometry"]
    return Shape(
        None if name is None else str(name),
        _class_name(feature.get("classification")),
        [[_ring(ring) + origin for ring in rings] for rings in _polygons(geometry) if rings],
        _measurements(feature.get("measurements") or {}),
    )


def _polygons(geometry: Any) -> list[Any]:
    kind = geometry["type"] if geometry else None
    if kind not in (None, *_GEOMETRIES):
        raise ValueError(f"{kind!r} is no kind of shape")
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
