"""The tissue that counts as a concept, as a layer for the viewer and on thumbnails."""

import math

import numpy as np
import streamlit as st
from PIL import Image, ImageChops, ImageFilter

from engine.archive import Archive
from engine.dashboard import drawing, viewer
from engine.dashboard.concepts.words import colour_of
from engine.geometry import Region
from engine.records.concepts import Concept, Overlay
from engine.records.slides import SlideInfo

_FILL, _THUMBNAIL_STRENGTH = 160, 0.7


def scores_on(
    archive: Archive, concept: Concept, slide: SlideInfo, view: Region | None = None
) -> Overlay:
    """The concept's scores, which are worked out once for as long as nothing under them changes."""
    measured = archive.concepts.results.by_slide(concept.name)
    own = next((one for one in measured if one.slide_id == slide.slide_id), None)
    served = archive.sets.serving("similar")
    basis = archive.path, concept.version, slide.content_id, slide.mpp, served, own, view
    return _scores(archive, concept.name, slide.slide_id, view, repr(basis))


def layer_of(overlay: Overlay, concept: Concept, threshold: float) -> viewer.Layer:
    """What scores over the threshold, in the concept's colour."""
    left, top, width, height = overlay.box
    region = Region(left + width / 2, top + height / 2, width, height)
    legend = f"{concept.name}, roughly" if overlay.estimate else concept.name
    picture = _tinted(overlay, concept, threshold)
    return viewer.Layer.of(picture, region, legend, [colour_of(concept)] * 2)


def tinted_thumbnail(archive: Archive, name: str, slide_id: str, side: int) -> Image.Image:
    """The whole slide with the concept on it."""
    concept, slide = archive.concepts.get(name), archive.slide(slide_id)
    overlay = archive.concepts.results.overlay(name, slide_id)
    picture = drawing.thumbnail(archive, slide_id, side)
    left, top, width, height = (round(v * picture.width / slide.width) for v in overlay.box)
    tint = _tinted(overlay, concept, concept.threshold).resize((max(width, 1), max(height, 1)))
    strength = tint.getchannel("A").point(lambda alpha: alpha * _THUMBNAIL_STRENGTH)
    picture.paste(tint, (left, top), strength)
    return picture


@st.cache_resource(max_entries=8, show_spinner=False)
def _scores(
    _archive: Archive, name: str, slide_id: str, _view: Region | None, basis: str
) -> Overlay:
    return _archive.concepts.results.overlay(name, slide_id, _view)


def _tinted(overlay: Overlay, concept: Concept, threshold: float) -> Image.Image:
    """With a stronger rim, so that the edge is clear and the tissue can still be seen."""
    # The picture of a measured slide must be what its figures count.
    as_measured = overlay.counted is not None and math.isclose(threshold, concept.threshold)
    taken = overlay.counted if as_measured else overlay.scores > threshold
    held = Image.fromarray(np.asarray(taken, np.uint8) * 255)
    rim = ImageChops.difference(held, held.filter(ImageFilter.MinFilter(3)))
    picture = Image.new("RGB", held.size, concept.colour)
    picture.putalpha(ImageChops.lighter(rim, held.point(lambda alpha: min(alpha, _FILL))))
    return picture
