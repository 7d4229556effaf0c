"""Seeded region queries cut from an archive's own slides, so that the true answer is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.geometry import Region, frame_corners, placement, transform_points, whole_region
from engine.pictures import open_indexed
from engine.records.experiments import QUERY_KINDS
from engine.records.slides import SlideRecord
from engine.sets.scales import working_mpp
from engine.slides.alterations import alter, compress
from engine.slides.images import load_image
from engine.slides.query import prepare_query, region_image
from engine.store.folder import Store

_LEAST_TISSUE = 0.5
_TRIES = 300


@dataclass(frozen=True)
class _Recipe:
    sides: tuple[int, int]
    mpp: tuple[float, float]
    altered: bool = True


_RECIPES = {
    "rotated": _Recipe((448, 768), (2, 2), altered=False),
    "altered": _Recipe((448, 768), (1, 4)),
    "small": _Recipe((128, 256), (2, 2)),
    "high-power": _Recipe((900, 1400), (0.25, 0.5)),
    "photo": _Recipe((900, 1400), (0.7, 2)),
}


@dataclass(frozen=True)
class RegionQuery:
    """An image, the place it was cut from, and its true µm/px."""

    image: Pixels
    slide_id: str
    region: Region
    mpp: float


def region_queries(
    store: Store,
    slides: Sequence[SlideRecord],
    kind: str,
    count: int,
    seed: int,
    *,
    trisections: bool = False,
) -> Iterator[RegionQuery]:
    """`count` queries at any angle that are at least half tissue, from the slides in turn.

    With `trisections` they lie as near to the slide's trisection points as tissue allows.
    """
    rng = np.random.default_rng([seed, QUERY_KINDS.index(kind)])
    turns = [slides[position] for position in rng.permutation(len(slides))]
    recipe, made = _RECIPES[kind], 0
    while made < count:
        if not turns:
            raise SlideScoutError(
                f"No slide has room for a {kind} query that is half tissue. Add larger slides."
            )
        record = turns.pop(0)
        mask = load_image(store.previews_of(record)[1])[..., 0] > 127
        drawn = _draw_region(record, mask, recipe, rng, trisections)
        if drawn is None:
            continue
        turns.append(record)
        region, size, mpp = drawn
        with open_indexed(store, record) as slide:
            image = slide.read_region(region, size)
        if kind == "photo":
            image = _through_eyepiece(image, rng)
        elif recipe.altered:
            image = alter(image, rng)
        made += 1
        yield RegionQuery(image, record.slide_id, region, mpp)


def whole_images(
    store: Store, slides: Sequence[SlideRecord], count: int, seed: int
) -> Iterator[RegionQuery]:
    """Up to `count` of the slides as queries, each whole and at most once."""
    for position in np.random.default_rng(seed).permutation(len(slides))[:count]:
        record = slides[position]
        region = whole_region(record.width, record.height)
        with open_indexed(store, record) as slide:
            image = region_image(slide, region)
        mpp = working_mpp(record) * record.width / image.shape[1]
        yield RegionQuery(image, record.slide_id, region, mpp)


def is_searchable(query: RegionQuery) -> bool:
    """Whether it shows tissue: faint tissue can come out blank once altered."""
    try:
        prepare_query(query.image, "The query", None)
    except SlideScoutError:
        return False
    return True


def _draw_region(
    record: SlideRecord, mask: Array, recipe: _Recipe, rng: np.random.Generator, trisections: bool
) -> tuple[Region, tuple[int, int], float] | None:
    extent = np.array([record.width, record.height])
    to_mask = mask.shape[::-1] / extent
    tissue = np.argwhere(mask)[:, ::-1] / to_mask
    if not len(tissue):
        return None
    steps = np.linspace(0.02, 0.98, 16)
    probes = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    for attempt in range(_TRIES):
        width, height = (int(side) for side in rng.integers(*recipe.sides, 2, endpoint=True))
        mpp = float(np.exp(rng.uniform(*np.log(recipe.mpp))))
        downsample = mpp / working_mpp(record)
        if trisections:
            spread = 0.03 + 0.3 * attempt / _TRIES
            x, y = extent * (rng.integers(1, 3, 2) / 3 + rng.normal(0, spread, 2))
        else:
            x, y = tissue[rng.integers(len(tissue))] + rng.uniform(0, 1, 2) / to_mask
        mirrored = recipe.altered and bool(rng.integers(2))
        angle = rng.uniform(-180, 180)
        region = Region(
            float(x), float(y), width * downsample, height * downsample, angle, mirrored
        )
        if np.all((np.array(region.corners) >= 0) & (np.array(region.corners) <= extent)):
            columns, rows = (transform_points(placement(region, (1, 1)), probes) * to_mask).T
            if mask[rows.astype(int), columns.astype(int)].mean() >= _LEAST_TISSUE:
                return region, (width, height), mpp
    return None


def _through_eyepiece(image: Pixels, rng: np.random.Generator) -> Pixels:
    """A phone's photo of the image: slight perspective, a round field, vignette and noise."""
    height, width = image.shape[:2]
    corners = frame_corners((width, height)).astype(np.float32)
    moved = corners + rng.uniform(-0.03, 0.03, (4, 2)).astype(np.float32) * min(width, height)
    tilt = cv2.getPerspectiveTransform(corners, moved)
    tilted = cv2.warpPerspective(image, tilt, (width, height), borderMode=cv2.BORDER_REFLECT)
    radius = min(width, height) * rng.uniform(0.42, 0.52)
    x, y = np.array([width, height]) * rng.uniform(0.47, 0.53, 2)
    distance = np.hypot(np.arange(width) - x, np.arange(height)[:, None] - y) / radius
    light = (1 - rng.uniform(0.25, 0.5) * distance**2) * np.clip((1 - distance) * 40, 0, 1)
    lit = alter(tilted, rng) * light[..., None] + 8
    noisy = lit + rng.normal(0, rng.uniform(3, 8), image.shape)
    return compress(noisy.clip(0, 255).astype(np.uint8), 85)
