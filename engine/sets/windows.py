"""Windows, the method `urica` as published: one 224 px window an anchor, and Algorithm 1."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial import KDTree

from engine.arrays import Array, Pixels, unit_rows
from engine.encoders.interfaces import WindowEncoder
from engine.encoders.loading import load_window_encoder
from engine.geometry import Region, placement, transform_points
from engine.pictures import open_indexed
from engine.progress import OnProgress, Progress
from engine.records.regions import Found, Hit
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.affine_identifiers import consistent_gain, pair_gains
from engine.sets.encoding import Encoded, Encoding, Section
from engine.sets.grid import plan_anchors
from engine.sets.kind import EmbeddedQuery, Kind
from engine.sets.scales import guessed_scale_notes, working_mpp
from engine.slides.query import Query, resized, shrunk_size
from engine.store.folder import Store

if TYPE_CHECKING:
    from engine.sets.opened import OpenSet

WINDOW = 224
_LEAST_VALID_AREA = 0.7
_LONGEST_SIDE = 1200
_BLOCK = 8


@dataclass(frozen=True)
class UricaSettings:
    """What the paper leaves open, as tuned by `benchmarks.urica_tuning`."""

    neighbours: int = 3
    kept_anchors: float = 0.6
    bins: bool = True
    reranked: int = 8


@dataclass(frozen=True)
class Tessellation:
    """Window centres in an image of `size`, and their unit vectors."""

    size: tuple[int, int]
    points: Array
    vectors: Array


class Windows(Kind):
    """Locates and finds similar tissue in one step. It is the reference for anchors."""

    method = "urica"
    roles = ("locate", "similar")
    arrays = ("places", "anchors")
    encodes_each_vector = paper_graph = True

    def load(self, chosen: EmbeddingSet) -> None:
        _network(chosen)

    def encoder(
        self, store: Store, chosen: EmbeddingSet, slide: SlideRecord
    ) -> Callable[[Section], Encoding]:
        return partial(_WindowEncoding, chosen)

    def embed(self, opened: "OpenSet", query: Query, shrink: float) -> EmbeddedQuery:
        image = resized(query.pixels, shrunk_size(query.size, shrink))
        tiles = tessellate(_network(opened.embedding_set), image, WINDOW)
        return EmbeddedQuery(shrink, tiles.points * shrink, tiles.vectors)

    def search(self, opened: "OpenSet", query: Query, allowed: Array, k: int) -> Found:
        """The `k` best rectangles at the one place that most anchors vote for. They may overlap."""
        chosen, settings = opened.embedding_set, UricaSettings()
        shrink = max(chosen.mpp / query.mpp if query.mpp else 1.0, max(query.size) / _LONGEST_SIDE)
        image, encoder = resized(query.pixels, shrunk_size(query.size, shrink)), _network(chosen)
        windows = thinned(tessellate(encoder, image, chosen.stride), settings.kept_anchors)
        position, regions = reconstruct(opened, windows, allowed, settings)
        hits = rerank(opened, encoder, image, position, regions[: max(k, settings.reranked)])
        note = (
            "The urica method keeps one place and checks no pixels, so no hit is marked the same."
        )
        notes = (*guessed_scale_notes([opened.slides[position]]), note)
        return Found(tuple(hits[:k]), notes, query.mpp)


class _WindowEncoding(Encoding):
    def __init__(self, chosen: EmbeddingSet, section: Section) -> None:
        self._set, self._section = chosen, section

    def finish(self, on_progress: OnProgress) -> Encoded:
        slide, stride, encoder = self._section.slide, self._set.stride, _network(self._set)
        downsample = self._set.mpp / working_mpp(self._section.record)
        xs, ys, kept = plan_anchors(slide, self._section.tissue, downsample, stride)
        rows, columns = np.nonzero(kept)
        vectors = np.empty((len(rows), encoder.width), np.float16)
        # Neighbouring windows share most of their pixels, so those are decoded once.
        blocks = rows // _BLOCK * len(xs) + columns // _BLOCK
        order = np.argsort(blocks, kind="stable")
        done = 0
        for block in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            top, left = rows[block].min(), columns[block].min()
            offsets = np.column_stack([columns[block] - left, rows[block] - top]) * stride
            width, height = offsets.max(axis=0) + WINDOW
            x, y = (np.array([xs[left], ys[top]]) - WINDOW / 2) * downsample
            pixels = slide.read(x, y, (int(width), int(height)), downsample)
            windows = np.stack([pixels[dy : dy + WINDOW, dx : dx + WINDOW] for dx, dy in offsets])
            vectors[block] = unit_rows(encoder.embed(windows))
            done += len(block)
            on_progress(Progress(done / len(rows), f"Encoding {slide.path.name}"))
        places = np.column_stack([xs[columns], ys[rows], np.ones(len(rows))]) * downsample
        return Encoded({"anchors": vectors, "places": places.astype(np.float32)}, len(rows))


def _network(chosen: EmbeddingSet) -> WindowEncoder:
    return load_window_encoder(chosen.encoder, chosen.weights_path)


def tessellate(encoder: WindowEncoder, image: Pixels, stride: int) -> Tessellation:
    """Embed windows every `stride` pixels."""
    height, width = image.shape[:2]
    pad_y, pad_x = (max(0, math.ceil((WINDOW - side) / 2)) for side in (height, width))
    padded = np.pad(image, ((pad_y,) * 2, (pad_x,) * 2, (0, 0)), mode="symmetric")
    tops, lefts = (
        np.arange((side - WINDOW) % stride // 2, side - WINDOW + 1, stride)
        for side in padded.shape[:2]
    )
    corners = np.array([(left, top) for top in tops for left in lefts])
    windows = np.stack([padded[y : y + WINDOW, x : x + WINDOW] for x, y in corners])
    points = corners + WINDOW / 2 - (pad_x, pad_y)
    return Tessellation((width, height), points, unit_rows(encoder.embed(windows)))


def thinned(tessellation: Tessellation, kept: float) -> Tessellation:
    """The share of the anchors that lie nearest to the centres of a k-means."""
    vectors = tessellation.vectors
    clusters = math.ceil(kept * len(vectors))
    if not 4 <= clusters < len(np.unique(vectors, axis=0)):
        return tessellation
    starts = vectors[np.linspace(0, len(vectors) - 1, clusters).astype(int)]
    rows = np.unique(vq(kmeans(vectors, starts)[0], vectors)[0])
    return replace(tessellation, points=tessellation.points[rows], vectors=vectors[rows])


def rerank(
    searched: "OpenSet",
    encoder: WindowEncoder,
    image: Pixels,
    position: int,
    regions: Sequence[Region],
) -> list[Hit]:
    """Regions of one slide, by the cosine of their vectors with the query's."""
    record = searched.slides[position]
    with open_indexed(searched.store, record) as slide:
        crops = [slide.read_region(region, (WINDOW, WINDOW)) for region in regions]
    vectors = unit_rows(encoder.embed(np.stack([resized(image, (WINDOW, WINDOW)), *crops])))
    scores = vectors[1:] @ vectors[0]
    return [Hit(record.slide_id, regions[row], float(scores[row])) for row in np.argsort(-scores)]


def reconstruct(
    searched: "OpenSet", tessellation: Tessellation, allowed: Array, settings: UricaSettings
) -> tuple[int, list[Region]]:
    """The slide that wins the vote, and a rectangle from each of its matches, likeliest first."""
    found = searched.nearest(tessellation.vectors, settings.neighbours, allowed)
    voters, ranks = np.nonzero(found.shards >= 0)
    positions, places = found.shards[voters, ranks], found.payload[voters, ranks]
    spots = (places[:, 0] + 1j * places[:, 1]) / places[:, 2]
    reach = 0.6 * max(tessellation.size)
    weights = 1 / np.sqrt(1 + ranks)
    winners = _most_voted(positions, spots, weights, reach)
    position, downsample = int(positions[winners[0]]), float(places[winners[0], 2])

    offsets = (tessellation.points - np.divide(tessellation.size, 2)) @ (1, 1j)
    offsets, spots = offsets[voters[winners]], spots[winners]
    gains = pair_gains(offsets, spots, shortest=0.35 * np.abs(offsets - offsets.mean()).max() + 1)
    gain = consistent_gain(gains, bins=settings.bins)
    width, height = np.multiply(tessellation.size, abs(gain) * downsample).tolist()
    angle = math.degrees(np.angle(gain))
    wholes = [
        Region(centre.real, centre.imag, width, height, angle)
        for centre in ((spots - gain * offsets) * downsample).tolist()
    ]

    anchors = searched.vectors(position)
    tree, vectors = KDTree(anchors.places[:, :2]), anchors.at(None)

    def similarity(region: Region) -> float:
        landed = transform_points(placement(region, tessellation.size), tessellation.points)
        stored = vectors[tree.query(landed)[1]]
        shapes = tessellation.size, (region.width, region.height)
        return tessellation_similarity(tessellation.vectors, stored, *shapes)

    valid = [part for whole in wholes if (part := clipped(whole, searched.slides[position]))]
    # A query larger than its slide has no valid rectangle, and still deserves an answer.
    return position, sorted(valid or wholes, key=similarity, reverse=True)


def tessellation_similarity(
    first: Array, second: Array, first_size: tuple[float, float], second_size: tuple[float, float]
) -> float:
    """Definition 11: the mean cosine of corresponding anchors, less for differing shapes."""
    shapes = [np.divide(size, math.sqrt(size[0] * size[1])) for size in (first_size, second_size)]
    aspect = math.exp(-np.abs(shapes[0] - shapes[1]).sum())
    return aspect * float(np.mean(np.sum(unit_rows(first) * unit_rows(second), axis=1)))


def clipped(region: Region, slide: SlideRecord) -> Region | None:
    """The region shrunk about its centre to fit the slide, or None if under 70% is left."""
    reach = np.abs(np.array(region.corners) - (region.x, region.y)).max(axis=0)
    room = min(region.x, slide.width - region.x), min(region.y, slide.height - region.y)
    share = float(np.clip(np.min(room / reach), 0, 1))
    if share**2 < _LEAST_VALID_AREA:
        return None
    return replace(region, width=region.width * share, height=region.height * share)


def _most_voted(positions: Array, spots: Array, weights: Array, reach: float) -> Array:
    """The matches within `reach` of the match that has most weight around it."""
    tree = KDTree(np.column_stack([positions * 10 * reach, spots.real, spots.imag]))
    groups = tree.query_ball_point(tree.data, reach)
    return np.array(max(groups, key=lambda group: weights[group].sum()))
