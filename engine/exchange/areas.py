"""Measured areas as GeoJSON for QuPath, with their holes, classes and colours."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import shapely


@dataclass(frozen=True)
class ClassArea:
    """All of one class on a slide, in level-0 pixels."""

    class_name: str
    name: str
    colour: tuple[int, int, int]
    area: shapely.Geometry
    measurements: Mapping[str, float | None]


def areas_geojson(areas: Iterable[ClassArea], origin: tuple[float, float]) -> str:
    """A feature for each class that is there. QuPath counts from the bounds' corner, `origin`."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.transform(one.area, lambda xy: xy - origin).__geo_interface__,
            "properties": {
                "objectType": "annotation",
                "name": one.name,
                "classification": {"name": one.class_name, "color": one.colour},
                "measurements": {k: float(v) for k, v in one.measurements.items() if v is not None},
            },
        }
        for one in areas
        if not one.area.is_empty
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)
