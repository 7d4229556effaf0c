"""Can µm/px be told from tissue alone? Images of known scale, with one source held out at a time.

An estimate would be worth having if nine in ten answers were within half an octave.
"""

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.support import data_parser, print_header, print_row
from engine.arrays import Array, Pixels
from engine.records.slides import ASSUMED_MPP
from engine.slides.opening import open_slide
from engine.slides.tissue import detect_tissue

_SIDE, _PATCHES, _COARSEST_MPP = 128, 8, 4.3
_SIGMAS = 2.0 ** np.arange(-0.5, 4.1, 0.5)
_HAEMATOXYLIN = np.array([1.88, -0.07, -0.60], np.float32)
"""From optical density to haematoxylin, by Ruifrok and Johnston's stain vectors."""
_PENALTY = 0.05
_CLOSE_OCTAVES = 0.5


@dataclass(frozen=True)
class Sample:
    """One image at one scale, with a row of texture and a nuclear size for each patch."""

    source: str
    mpp: float
    textures: Array
    sizes: Array


def known_scales(data: Path) -> Iterator[tuple[str, list[Path], float | None]]:
    """Each image's source and files, and its scale if the file does not state it."""
    for path in sorted((data / "glas").glob("*.jpg"))[::2]:
        yield "glas", [path], 0.62
    for path in sorted((data / "luad/images").glob("*.jpg")):
        yield "luad", [path], 1.0
    tiles = sorted((data / "kather").glob("*.jpg"))
    for start in range(0, 30 * _PATCHES, _PATCHES):
        yield "kather", tiles[start : start + _PATCHES], 0.495
    for name, mpp in _atlas_scales(data):
        yield from [("atlas", [data / "slides" / f"{name}.tif"], mpp)] * 3
    yield from [("atlas", sorted((data / "scans").glob("*.tif")), 0.263)] * 3
    for name in ("CMU-1-Small-Region.svs", "OS-1-detail.ome.tif"):
        yield from [("scanner files", [data / "formats" / name], None)] * 3


def _atlas_scales(data: Path) -> list[tuple[str, float]]:
    with (data / "slides/labels.csv").open(encoding="utf-8") as file:
        return [(row["slide_id"], float(row["mpp"])) for row in csv.DictReader(file) if row["mpp"]]


def samples_of(
    source: str, paths: list[Path], stated: float | None, rng: np.random.Generator
) -> list[Sample]:
    """The image as it is, and shrunk by each half octave that leaves room for a patch."""
    patches: dict[float, list[Pixels]] = {}
    for path in paths:
        with open_slide(path) as slide:
            mpp = stated or slide.mpp
            if mpp is None:
                raise SystemExit(f"{path} states no scale")
            tissue = detect_tissue(slide)
            spots = np.argwhere(tissue.mask)[:, ::-1] * tissue.downsample
            extent = np.array([slide.width, slide.height])
            for step in itertools.count():
                downsample = 2 ** (step / 2)
                side = _SIDE * downsample
                if side > extent.min() or mpp * downsample > _COARSEST_MPP or not len(spots):
                    break
                for spot in rng.choice(spots, _PATCHES // len(paths)):
                    x, y = np.clip(spot - side / 2, 0, extent - side)
                    pixels = slide.read(x, y, (_SIDE, _SIDE), downsample)
                    patches.setdefault(mpp * downsample, []).append(pixels)
    return [
        Sample(source, mpp, *map(np.array, zip(*map(describe, some), strict=True)))
        for mpp, some in patches.items()
    ]


def describe(pixels: Pixels) -> tuple[Array, float]:
    """Each half octave's share of the contrast and its shape, and log2 of the nuclei's size."""
    density = -np.log((pixels.astype(np.float32) + 1) / 256)
    texture, blobs = [], np.empty(0)
    for channel in (density.mean(axis=2), density @ _HAEMATOXYLIN):
        blurred = np.stack([cv2.GaussianBlur(channel, (0, 0), sigma) for sigma in _SIGMAS])
        bands = (blurred[:-1] - blurred[1:]).reshape(len(_SIGMAS) - 1, -1)
        energy = np.sqrt(np.mean(bands**2, axis=1)) + 1e-6
        scaled = bands / energy[:, None]
        texture += [
            np.log(energy / energy.mean()),
            np.mean(scaled * np.abs(scaled), axis=1),
            np.mean(np.abs(scaled), axis=1),
        ]
        blobs = np.percentile(bands, 99, axis=1).clip(1e-6)
    weights = (blobs / blobs.max()) ** 8
    return np.concatenate(texture), float(weights @ np.log2(_SIGMAS[:-1]) / weights.sum())


def by_nuclear_size(taught: list[Sample], asked: list[Sample]) -> Array:
    """Each patch's log2 µm/px, if nuclei are as large as in the other sources."""
    size = np.median([np.log2(sample.mpp) + np.median(sample.sizes) for sample in taught])
    return np.array([size - np.resize(sample.sizes, _PATCHES) for sample in asked])


def by_texture(taught: list[Sample], asked: list[Sample]) -> Array:
    """Each patch's log2 µm/px, by ridge regression on the other sources."""
    rows = np.array([sample.textures.mean(axis=0) for sample in taught])
    truth = np.log2([sample.mpp for sample in taught])
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    rows = (rows - mean) / spread
    ridge = rows.T @ rows + _PENALTY * len(rows) * np.eye(rows.shape[1])
    weights = np.linalg.solve(ridge, rows.T @ (truth - truth.mean())) / spread
    return np.array(
        [np.resize((one.textures - mean) @ weights + truth.mean(), _PATCHES) for one in asked]
    )


def main() -> None:
    """Print the share of answers within half an octave, for each way to estimate."""
    args = data_parser(__doc__).parse_args()
    rng = np.random.default_rng(args.seed)
    samples = [one for known in known_scales(args.data) for one in samples_of(*known, rng)]
    sources = np.array([sample.source for sample in samples])
    truth = np.log2([sample.mpp for sample in samples])
    names = list(dict.fromkeys(sources))
    print_header("Estimate", *names, "All")

    def report(title: str, estimates: Array, answered: Array) -> None:
        close = np.abs(estimates - truth) <= _CLOSE_OCTAVES + 1e-9
        groups = [answered & (sources == name) for name in names] + [answered]
        print_row(
            title, *(f"{close[g].mean():.0%} of {g.sum()}" if g.any() else "" for g in groups)
        )

    everything = np.ones(len(samples), bool)
    report("Always 20x", np.full(len(samples), np.log2(ASSUMED_MPP)), everything)
    for title, estimate in (("Nuclear size", by_nuclear_size), ("Texture", by_texture)):
        patches, limits = np.empty((len(samples), _PATCHES)), np.empty(len(samples))
        for name in names:
            taught = [sample for sample in samples if sample.source != name]
            patches[sources == name] = estimate(taught, [s for s in samples if s.source == name])
            limits[sources == name] = np.median(estimate(taught, taught).std(axis=1))
        report(title, patches.mean(axis=1), everything)
        report(
            f"{title}, only if patches agree", patches.mean(axis=1), patches.std(axis=1) < limits
        )


if __name__ == "__main__":
    main()
