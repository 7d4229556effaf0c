"""URICA's appendix F.3: how fast does similarity change as two windows are displaced?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from engine.arrays import Array, unit_rows
from engine.encoders.interfaces import WindowEncoder
from engine.encoders.loading import load_window_encoder
from engine.errors import SlideScoutError
from engine.evaluation.bounds import overlap
from engine.evaluation.figures import subsets, times_drawn
from engine.evaluation.readable import readable_slides
from engine.evaluation.trials import UnsavedRun, site_of
from engine.geometry import Region
from engine.limits import check_mpp, check_range, check_seed
from engine.pictures import open_indexed
from engine.progress import OnProgress, Progress
from engine.records.experiments import MOST_SAMPLES, AlphaSettings
from engine.records.runs import OVERALL, Figure, Place, Trial
from engine.records.slides import ASSUMED_MPP, SlideRecord
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.sets.windows import WINDOW

_EPSILON = 1e-6
_LEAST_SHIFT = 8
"""Nearer than this, ln δ is so close to zero that noise passes for a huge α."""
_FINEST_DOWNSAMPLE = 0.7
_STATISTICS = {"alpha_q1": 25, "alpha_median": 50, "alpha_q3": 75, "alpha_max": 100}


def alpha_of(first: float, second: float, delta: float) -> float:
    """The least α for which the bounds from one pair's similarity admit the other pair's.

    As printed, the appendix's two quotients are never positive; this is their size.
    """
    if first < second:
        first, second = 1 - first, 1 - second
    return math.log((second + _EPSILON) / (first + _EPSILON)) / math.log(delta + _EPSILON) + 0.0


def measure_alpha(
    searched: OpenSet, settings: AlphaSettings, on_progress: OnProgress
) -> UnsavedRun:
    """Sample quadruples of windows from the set's slides, and estimate α from each."""
    check_range("number of samples", settings.samples, 1, MOST_SAMPLES)
    check_seed(settings.seed)
    for scale in settings.scales:
        check_mpp(scale, "A scale to calibrate at")
    name = settings.encoder or searched.embedding_set.encoder
    known = [
        s.weights
        for s in (searched.embedding_set, *searched.snapshot.sets.values())
        if s.encoder == name
    ]
    weights = settings.weights or next(iter(known), None)
    settings = replace(settings, encoder=name, weights=weights, scales=sorted(set(settings.scales)))
    # Not optimised: 8-bit noise would swamp the small differences that α is made of.
    encoder = load_window_encoder(name, Path(weights) if weights else None)

    rng = np.random.default_rng(settings.seed)
    turns, notes = _turns(searched, settings, rng)
    trials: list[Trial] = []
    for number, (position, scales) in enumerate(turns.items()):
        on_progress(Progress(number / len(turns), f"Sampling {searched.slides[position].slide_id}"))
        trials += _sample_slide(searched, position, scales, encoder, name, rng)
    if not trials:
        raise SlideScoutError(
            f"No slide has room for displaced {WINDOW} px windows at those scales. Give scales "
            "nearer to the slides' own, or add larger slides."
        )
    if name != searched.embedding_set.encoder:
        notes.append(f"α is {name}'s, but costs and strides are of {searched.embedding_set.name}.")
    if any(searched.slides[position].mpp is None for position in turns):
        notes.append(f"Slides that state no scale are taken to be at {ASSUMED_MPP} µm/px.")
    return UnsavedRun(
        f"{len(trials):,} quadruples, {name}",
        asdict(settings) | {"embedding_set": searched.embedding_set.name},
        trials,
        notes,
        searched.snapshot.slides,
    )


def alpha_figures(trials: Sequence[Trial], seed: int) -> list[Figure]:
    """The quartiles and the maximum of α, overall, by site and by scale."""
    figures = []
    for names, members in subsets(trials, (OVERALL, "site", "scale")).items():
        alphas = np.array([trial.scores["alpha"] for trial in members])
        patients, owners = np.unique([trial.patient for trial in members], return_inverse=True)
        for metric, percent in _STATISTICS.items():
            value = float(np.percentile(alphas, percent))
            figure = Figure(*names, metric, value, queries=len(members), patients=len(patients))
            if metric == "alpha_median" and len(patients) > 1:
                rounds = times_drawn(len(patients), seed).astype(int)
                medians = [np.median(np.repeat(alphas, times[owners])) for times in rounds]
                low, high = np.percentile(medians, [2.5, 97.5]).tolist()
                figure = replace(figure, low=low, high=high)
            figures.append(figure)
    return figures


def median_alpha(figures: Sequence[Figure]) -> float:
    """The figure that a stride is recommended from."""
    if not figures:
        raise SlideScoutError("Every slide of this calibration has been removed. Calibrate again.")
    return next(f.value for f in figures if (f.split_by, f.metric) == (OVERALL, "alpha_median"))


def _turns(
    searched: OpenSet, settings: AlphaSettings, rng: np.random.Generator
) -> tuple[dict[int, list[float]], list[str]]:
    """The scale of each sample that each slide is to give, and a note on scales that none can."""
    turns: dict[int, list[float]] = {}
    slides, notes = readable_slides(searched)
    order = [searched.positions[slides[at].slide_id] for at in rng.permutation(len(slides))]
    for scale in settings.scales:
        suitable = [position for position in order if _suits(searched.slides[position], scale)]
        if not suitable:
            notes.append(f"No slide is both fine and large enough for {scale:g} µm/px.")
        for number in range(settings.samples if suitable else 0):
            turns.setdefault(suitable[number % len(suitable)], []).append(scale)
    return turns, notes


def _suits(slide: SlideRecord, scale: float) -> bool:
    downsample = scale / working_mpp(slide)
    roomy = min(slide.width, slide.height) / downsample >= 1.25 * WINDOW
    return downsample >= _FINEST_DOWNSAMPLE and roomy


def _sample_slide(
    searched: OpenSet,
    position: int,
    scales: Sequence[float],
    encoder: WindowEncoder,
    encoder_name: str,
    rng: np.random.Generator,
) -> Iterator[Trial]:
    record, anchors = searched.slides[position], searched.vectors(position)
    tissue = anchors.places[anchors.places[:, 2] == anchors.levels[0], :2]
    with open_indexed(searched.store, record) as slide:
        for scale in scales:
            downsample = scale / working_mpp(record)
            room = np.array([record.width, record.height]) / downsample
            corners = _quadruple(room, rng)
            size = corners.max(axis=0) + WINDOW
            centre = tissue[rng.integers(len(tissue))] / downsample
            x, y = (np.clip(centre - size / 2, 0, room - size) * downsample).tolist()
            pixels = slide.read(x, y, (int(size[0]), int(size[1])), downsample)
            windows = [pixels[top : top + WINDOW, left : left + WINDOW] for left, top in corners]
            a, b, c, d = unit_rows(encoder.embed(np.stack(windows)))
            first, second = (min(abs(float(cosine)), 1.0) for cosine in (a @ c, b @ d))
            delta = float(overlap(*(corners[2] - corners[0])))
            alpha = alpha_of(first, second, delta)
            scores = {"alpha": alpha, "overlap": delta, "rho_ac": first, "rho_bd": second}
            width, height = (size * downsample).tolist()
            region = Region(x + width / 2, y + height / 2, width, height)
            place = Place(record.slide_id, record.label, region)
            yield Trial(
                encoder_name, place, record.patient_key, site_of(record), scores, scale=scale
            )


def _quadruple(room: Array, rng: np.random.Generator) -> Array:
    """The top-left corners of windows a, b, c and d, which fit in `room` (width, height).

    c is a displaced, and d is b displaced alike. The appendix does not say where b lies. Here it
    overlaps a by δ too, which is the case that the bounds describe.
    """
    most = np.minimum(WINDOW // 2, (room - WINDOW) // 2).astype(int)
    shift = np.zeros(2, int)
    while np.abs(shift).max() < _LEAST_SHIFT:
        shift = rng.integers(-most, most, endpoint=True)
    aside = shift * (1, -1)
    corners = np.array([(0, 0), aside, shift, aside + shift])
    return np.asarray(corners - corners.min(axis=0))
