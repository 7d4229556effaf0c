"""Counter-examples that nobody gave: tissue from all over the archive, unless it is too alike."""

import numpy as np
import shapely

from engine.arrays import Array, unit_rows
from engine.concepts.examples import region_example
from engine.concepts.stored_features import StoredFeatures
from engine.geometry import Region
from engine.outlines import shape_of
from engine.records.concepts import Example
from engine.records.regions import SlideRegion
from engine.regions.appearances import Field, survey
from engine.store.concepts import ConceptRow

_SIDE = 80
_ANYWHERE, _ON_TAUGHT_SLIDES = 64, 32
_SPARED = 0.25
_TOO_ALIKE = 0.5


def draw_background(features: StoredFeatures, concept: ConceptRow) -> list[Example]:
    """None if annotations say what the concept is not: they cover the tissue round it."""
    given = [one for one in concept.examples if one.source != "archive" and features.sees(one)]
    if any(one.verdict == "unlike" and one.source == "annotation" for one in given):
        return []
    directions: dict[str, list[Array]] = {"like": [], "unlike": [], "ignore": []}
    for example, samples in zip(given, features.samples(given), strict=True):
        directions[example.verdict].append(unit_rows(samples.weights @ samples.rows))
    if not directions["like"]:
        return []
    searched, places = features.searched, [one.place for one in given if one.place]
    taught = np.zeros(len(searched.slides), bool)
    taught[[searched.positions[place.slide_id] for place in places]] = True
    field, drawn = Field(_SIDE, _SIDE, features.mpp), []
    for among, count in ((taught, _ON_TAUGHT_SLIDES), (~taught, _ANYWHERE)):
        if not among.any():
            continue
        fields = survey(searched, among, field, count)
        alike = (fields.directions @ np.transpose(directions["like"])).max(axis=1)
        crosses = np.reshape(directions["unlike"], (-1, fields.directions.shape[1]))
        crossed = (fields.directions @ crosses.T).max(axis=1, initial=-1)
        # These may well be the concept.
        spared = (alike > min(_TOO_ALIKE, np.quantile(alike, 1 - _SPARED))) & (alike > crossed)
        for position, (x, y, side) in zip(
            fields.positions[~spared], fields.squares[~spared].round().tolist(), strict=True
        ):
            slide_id, square = searched.slides[position].slide_id, Region(x, y, side, side)
            shapes = [shape_of(p.outline, p.region) for p in places if p.slide_id == slide_id]
            if not shapely.intersects(shape_of(None, square), shapes).any():
                drawn.append(region_example(SlideRegion(slide_id, square), "unlike", "archive"))
    return drawn
