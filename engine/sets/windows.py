"""URICA's search as published (Algorithm 1 of its appendix): the reference for `dense`."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial import KDTree

from engine.arrays import Array, Pixels, unit_rows
from engine.encoders.interfaces import WindowEncoder
from engine.encoders.loading import load_window_encoder
from engine.geometry import Region, placement, transform_points
from engine.records.slides import SlideRecord
from engine.sets.affine_identifiers import consistent_gain, pair_gains
from engine.sets.opened import RegionLibrary
from engine.slides.query import Query, resized, shrunk_size
from engine.records.regions import Hit, MethodResult
from engine.regions.slide_files import open_indexed

WINDOW = 224
_LEAST_VALID_AREA = 0.7
_LONGEST_SIDE = 1200
_VOTING_ANCHORS = 128


@dataclass(frozen=True)
class UricaSettings:
    """What the paper leaves open, as tuned by `benchmarks.urica_tuning`."""

    neighbours: int = 3
    kept_anchors: float = 0.6
    bins: bool = True
    reranked: int = 8


@dataclass(frozen=True)
class Tessellation:
    """Window centres in an image of `size`, and their unit embeddings."""

    size: tuple[int, int]
    points: Array
    vectors: Array


def search_urica(
    library: RegionLibrary, query: Query, allowed: Array, k: int, settings: UricaSettings
) -> MethodResult:
    """The `k` best rectangles at the one place that most anchors vote for. They may overlap."""
    embedding_set = library.embedding_set
    encoder = load_window_encoder(embedding_set.encoder, embedding_set.weights_path)
    shrink = embedding_set.mpp / query.mpp if query.mpp else 1.0
    shrink = max(shrink, max(query.size) / _LONGEST_SIDE)
    image = resized(query.pixels, shrunk_size(query.size, shrink))
    windows = thinned(tessellate(encoder, image, embedding_set.stride), settings.kept_anchors)
    position, regions = reconstruct(library, windows, allowed, settings)
    hits = rerank(library, encoder, image, position, regions[: max(k, settings.reranked)])
    note = "The urica method keeps one place and checks no pixels, so no hit is marked as the same."
    return MethodResult(tuple(hits[:k]), (note,), query.mpp)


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
    library: RegionLibrary,
    encoder: WindowEncoder,
    image: Pixels,
    position: int,
    regions: Sequence[Region],
) -> list[Hit]:
    """Regions of one slide, by the cosine of their embedding with the query's."""
    record = library.slides[position]
    with open_indexed(library.store, record) as slide:
        crops = [slide.read_region(region, (WINDOW, WINDOW)) for region in regions]
    vectors = unit_rows(encoder.embed(np.stack([resized(image, (WINDOW, WINDOW)), *crops])))
    scores = vectors[1:] @ vectors[0]
    return [Hit(record.slide_id, regions[row], float(scores[row])) for row in np.argsort(-scores)]


def reconstruct(
    library: RegionLibrary, tessellation: Tessellation, allowed: Array, settings: UricaSettings
) -> tuple[int, list[Region]]:
    """The slide that wins the vote, and a rectangle from each of its matches, likeliest first."""
    found = library.vectors.anchor_index.search(
        library.anchor_shards, tessellation.vectors, settings.neighbours, allowed
    )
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

    anchors = library.anchors(position)
    tree, vectors = KDTree(anchors.places[:, :2]), anchors.vectors

    def similarity(region: Region) -> float:
        landed = transform_points(placement(region, tessellation.size), tessellation.points)
        stored = vectors[tree.query(landed)[1]]
        shapes = tessellation.size, (region.width, region.height)
        return tessellation_similarity(tessellation.vectors, stored, *shapes)

    valid = [part for whole in wholes if (part := clipped(whole, library.slides[position]))]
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


def vote_slides(
    library: RegionLibrary, slide_id: str, allowed: Array, k: int
) -> list[tuple[str, float]]:
    """URICA's slide retrieval: the slides that hold most neighbours of this slide's anchors."""
    vectors = library.anchors(library.positions[slide_id]).vectors
    sample = vectors[:: math.ceil(len(vectors) / _VOTING_ANCHORS)]
    votes: Counter[int] = Counter()
    for neighbours in (5, 50, 500):
        found = library.vectors.anchor_index.search(
            library.anchor_shards, sample, neighbours, allowed
        )
        votes = Counter(found.shards[found.shards >= 0].tolist())
        if len(votes) >= min(k, allowed.sum()):
            break
    return [(library.slides[p].slide_id, float(count)) for p, count in votes.most_common(k)]


def _most_voted(positions: Array, spots: Array, weights: Array, reach: float) -> Array:
    """The matches within `reach` of the match that has most weight around it."""
    tree = KDTree(np.column_stack([positions * 10 * reach, spots.real, spots.imag]))
    groups = tree.query_ball_point(tree.data, reach)
    return np.array(max(groups, key=lambda group: weights[group].sum()))
