"""Encoding a picture as an imported set's features were, if their encoder is to be had."""

import math
from itertools import islice
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from engine.encoders.digests import check_weights
from engine.encoders.interfaces import WindowEncoder
from engine.encoders.loading import load_window_encoder
from engine.encoders.table import ENCODERS
from engine.errors import SlideScoutError
from engine.pictures import is_in_place, open_indexed
from engine.sets.grid import points_on_tissue
from engine.sets.kind import EmbeddedQuery, NoEncoderError
from engine.sets.patches import read_patches
from engine.slides.query import Query, resized, shrunk_size

if TYPE_CHECKING:
    from engine.sets.opened import OpenSet, SetFiles

_SIDE = 256
_MOST_PATCHES = 16
_TRIED_SLIDES, _TRIED_PATCHES = 20, 8
_LEAST_AGREEMENT = 0.5

_proven: "WeakSet[SetFiles]" = WeakSet()


def embed_picture(opened: "OpenSet", query: Query, shrink: float) -> EmbeddedQuery:
    """The vectors of patches of the picture, at `shrink` of its pixels to one of the set's."""
    assert opened.projection is not None
    network = _network(opened)
    first = opened.store.vectors.read(opened.shards[0].key, "bag_boxes", np.array([0]))
    patch = first[0, 2] / opened.vectors(0).levels[0] * shrink
    coarseness = max(1.0, patch / _SIDE)
    side = max(1, round(patch / coarseness))
    size = shrunk_size(query.size, coarseness)
    pixels = np.where(resized(query.usable, size)[..., None], resized(query.pixels, size), 240)
    tissue = resized(query.tissue.astype(np.uint8) * 255, size).astype(np.float32) / 255

    # A little closer than patches lie, so that the edges of the picture count too.
    spacing = max(0.7 * side, math.sqrt(tissue.sum() / _MOST_PATCHES))
    points = points_on_tissue(tissue, spacing, side)
    padded = np.pad(pixels.astype(np.uint8), ((side, side), (side, side), (0, 0)), "symmetric")
    corners = np.rint(points + side / 2).astype(int)
    features = network.embed(np.stack([padded[y : y + side, x : x + side] for x, y in corners]))
    return EmbeddedQuery(shrink, points * coarseness, opened.projection.unscaled(features))


def unproven_notes(opened: "OpenSet") -> tuple[str, ...]:
    """A note, unless the encoder has given a slide's features again from its pixels."""
    if opened.files in _proven:
        return ()
    return (
        f"{opened.embedding_set.encoder} has not been checked against the imported features. If "
        "other weights made them, the similar hits mean nothing. Attach a slide to check it.",
    )


def _network(opened: "OpenSet") -> WindowEncoder:
    assert opened.projection is not None
    chosen, width = opened.embedding_set, len(opened.projection.mean)

    def refusal(cause: str) -> NoEncoderError:
        return NoEncoderError(
            f"A picture cannot be sought in {chosen.name}, as {cause} A region of one of its "
            "slides needs no encoder: search with that."
        )

    if (name := chosen.encoder.lower()) not in ENCODERS:
        raise refusal(f"SlideScout has no encoder named {chosen.encoder!r}.")
    # Weights that were given as a file are known only to the set that was made with them.
    given = next(
        (s for s in opened.snapshot.sets.values() if s.encoder == name and s.weights), None
    )
    try:
        check_weights(given or chosen)
        network = load_window_encoder(name, (given or chosen).weights_path, optimised=True)
    except SlideScoutError as error:
        raise refusal(f"{name} cannot be loaded. {error}") from error
    if network.width != width:
        raise refusal(f"its features have {width} values, and {name} gives {network.width}.")
    if opened.files not in _proven and (agreement := _agreement(opened, network)) is not None:
        if agreement < _LEAST_AGREEMENT:
            raise refusal(f"{name} does not give its features from its slides: the weights differ.")
        _proven.add(opened.files)
    return network


def _agreement(opened: "OpenSet", network: WindowEncoder) -> float | None:
    """A name and a width do not tell weights apart. A slide's pixels do, if any are at hand."""
    assert opened.projection is not None
    attached = (at for at, slide in enumerate(opened.slides) if slide.has_pixels)
    for position in islice(attached, _TRIED_SLIDES):
        if is_in_place(opened.store, record := opened.slides[position]):
            shard = opened.shards[position]
            rows = np.arange(0, shard.count, shard.count // _TRIED_PATCHES + 1)
            boxes = opened.store.vectors.read(shard.key, "bag_boxes", rows)
            with open_indexed(opened.store, record) as slide:
                anew = opened.projection.apply(network.embed(read_patches(slide, boxes, _SIDE)))
            return float(np.median((anew * opened.vectors(position).at(rows)).sum(1)))
    return None
