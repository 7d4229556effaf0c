"""Annotations as regions, and hits as GeoJSON for QuPath."""

import io
import json
import math
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import SlideScoutError
from engine.exchange.annotation_files import annotation_bytes, outline_file_name
from engine.exchange.annotation_formats import Shape, read_shapes
from engine.geometry import Region
from engine.outlines import area_of, outline_of, smallest_rectangle

# QuPath keeps measurements but not the order of corners, so these two say how a hit was turned.
_ANGLE = "SlideScout angle"
_MIRRORED = "SlideScout mirrored"
# QuPath refuses a whole file if one class has no colour. These are the dashboard's.
_CLASS_COLOURS = {"Same tissue": (0, 230, 118)}
_OTHER_COLOUR = (255, 196, 0)


@dataclass(frozen=True)
class Annotation:
    """A named region in level-0 pixels, with its class and QuPath's measurements.

    `outline` is the shape as drawn, as `SlideRegion` holds it.
    """

    name: str
    region: Region
    class_name: str | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)
    outline: str | None = None


@dataclass(frozen=True)
class SlideOutlines:
    """The annotations of one slide, whose bounds begin at `origin`."""

    slide_id: str
    annotations: Sequence[Annotation]
    origin: tuple[float, float] = (0, 0)


def read_annotations(
    path: Path,
    origin: tuple[float, float] = (0, 0),
    slide_id: str | None = None,
    slide_file: Path | None = None,
) -> list[Annotation]:
    """Each area drawn on a slide whose bounds are `origin`. NDPA needs the `slide_file`.

    From a zip of outlines, these are the areas in the file of `slide_id`.
    """
    shapes = read_shapes(path, annotation_bytes(path, slide_id), origin, slide_file)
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


def outlines_zip(slides: Iterable[SlideOutlines]) -> bytes:
    """A zip with one GeoJSON file for each slide, since QuPath opens one slide at a time."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
        for slide in slides:
            name = outline_file_name(slide.slide_id)
            bundle.writestr(name, to_geojson(slide.annotations, slide.origin))
    return file.getvalue()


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
        colour = _CLASS_COLOURS.get(annotation.class_name, _OTHER_COLOUR)
        properties["classification"] = {"name": annotation.class_name, "color": colour}
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _annotation(path: Path, number: int, shape: Shape) -> Annotation | None:
    name = shape.name or f"{shape.class_name or 'Annotation'} {number}"
    if not all((np.abs(ring) < 2**31).all() for rings in shape.polygons for ring in rings):
        raise SlideScoutError(
            f"{path}: {name!r} has coordinates that are not pixels. Draw it again."
        )
    measurements = dict(shape.measurements)
    angle, mirrored = measurements.pop(_ANGLE, 0.0), measurements.pop(_MIRRORED, 0.0)
    area = area_of(shape.polygons)
    region = smallest_rectangle(area, angle if math.isfinite(angle) else 0.0)
    if region is None:
        return None
    region = replace(region, mirrored=bool(mirrored))
    return Annotation(name, region, shape.class_name, measurements, outline_of(area, region))
