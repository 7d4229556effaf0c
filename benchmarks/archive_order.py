"""Does it matter which organ an archive begins with?

Each colon image is a query among those of other patients. The projection is fitted on those images,
on another organ alone (as a final projection is), or on both (as an archive that holds both has it,
in either order). Figures are label precision@5, and its change from the first row, with a 95%
interval over patients.
"""

import csv
import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.support import data_parser, print_header, print_row
from engine.arrays import Array, unit_rows
from engine.encoders.loading import load_dense_encoder
from engine.ingest.encoding import open_section
from engine.progress import ignore_progress
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets import encoding
from engine.sets.anchors import AnchorEncoding
from engine.sets.compaction import compact
from engine.sets.pairs import sample_differences
from engine.sets.projection import Projection, fit_projection
from engine.sets.refitting import SAMPLED_ANCHORS

_SOURCES = {
    "ebhi": ("ebhi", None),
    "kather": ("kather", 0.495),
    "glas": ("glas", 0.62),
    "luad": ("luad/images", 1.0),
    "slides": ("slides", 1.0),
}
_COLON = ("ebhi", "kather", "glas")
_ATLAS_ORGANS = {
    "Lung slides": ("lung",),
    "Liver slides": ("glycogen", "pdac"),
    "Stomach slides": ("helicobacter",),
    "One skin slide": ("molluscum",),
}
_HITS, _ROUNDS = 5, 2000
_FIRST_SLIDES = 64

Encoded = dict[str, Array]


@dataclass(frozen=True)
class Cohort:
    """The pooled anchors of each image's finest level, with its label and patient."""

    pooled: list[Array]
    labels: Array
    patients: Array


def encode(folder: Path, mpp: float | None, encoder: str, cache: Path) -> dict[str, Encoded]:
    """Each image's arrays. Enough of them to fit a projection also get pairs."""
    paths = sorted(path for path in folder.iterdir() if path.suffix in (".jpg", ".tif"))
    cache.mkdir(parents=True, exist_ok=True)
    encoded = {}
    for number, path in enumerate(paths):
        kept = cache / f"{path.stem}.npz"
        if not kept.exists():
            seed = hashlib.sha256(path.name.encode()).hexdigest()
            record = SlideRecord(path.stem, str(path), seed, mpp=mpp)
            with open_section(path, record) as section:
                anchors = AnchorEncoding(EmbeddingSet("order", "dense", encoder), section)
                (made,) = encoding.encode(section, [anchors], ignore_progress)
            arrays = {"pooled": anchors.pooled, "places": made.arrays["places"]}
            if number % (len(paths) // _FIRST_SLIDES or 1) == 0:
                arrays["pairs"] = made.arrays["pairs"]
            np.savez(kept, allow_pickle=False, **arrays)
        with np.load(kept) as arrays:
            encoded[path.stem] = dict(arrays)
    return encoded


def with_more_pairs(path: Path, one: Encoded, draws: int, encoder: str, cache: Path) -> Encoded:
    """A slide with the pairs of `draws` slides, or few pairs would be mistaken for the organ."""
    kept = cache / f"{path.stem}-pairs.npy"
    if not kept.exists():
        seeds = [hashlib.sha256(f"{path.name}{n}".encode()).hexdigest() for n in range(draws)]
        given = load_dense_encoder(encoder, None), one["places"], one["pooled"]
        with open_section(path, SlideRecord(path.stem, str(path), "")) as section:
            seeded = (replace(section, record=replace(section.record, content_id=s)) for s in seeds)
            np.save(kept, np.concatenate([sample_differences(each, *given) for each in seeded]))
    return one | {"pairs": np.load(kept)}


def fitted_on(*groups: Sequence[Encoded]) -> Projection:
    """The projection of an archive that holds those images, each group as one organ's share."""
    pooled, pairs = [], []
    for group in groups:
        each = SAMPLED_ANCHORS // len(groups) // len(group)
        pooled += [one["pooled"][:: len(one["pooled"]) // each + 1] for one in group]
        pairs += [one["pairs"] for one in group if "pairs" in one]
    return fit_projection(np.concatenate(pooled), np.concatenate(pairs))


def cohort_of(encoded: dict[str, Encoded], table: Path) -> Cohort:
    """The images that a label table names."""
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    images = [encoded[row["slide_id"]] for row in rows]
    return Cohort(
        [one["pooled"][one["places"][:, 2] == one["places"][0, 2]] for one in images],
        np.array([row["label"] for row in rows]),
        np.array([row["patient"] for row in rows]),
    )


def compacted(cohort: Cohort, images: Sequence[Encoded]) -> Cohort:
    """The cohort as it would be stored if it were one very varied slide, with a slide's pairs."""
    pairs = np.concatenate([one["pairs"] for one in images if "pairs" in one][:3])
    restored = compact(np.concatenate(cohort.pooled), pairs).restored()
    ends = np.cumsum([len(pooled) for pooled in cohort.pooled])
    return replace(cohort, pooled=np.split(restored, ends[:-1]))


def precisions(cohort: Cohort, projection: Projection) -> Array:
    """Each query's precision. As in search, a score is half anchors and half the whole image."""
    counts = np.array([len(pooled) for pooled in cohort.pooled])
    starts = np.cumsum(counts) - counts
    anchors = projection.apply(np.concatenate(cohort.pooled))
    wholes = unit_rows(np.add.reduceat(anchors, starts))
    scores = wholes @ wholes.T
    for row, own in enumerate(np.split(anchors, starts[1:])):
        scores[row] += np.maximum.reduceat(own @ anchors.T, starts, axis=1).mean(axis=0)
    scores[cohort.patients[:, None] == cohort.patients] = -np.inf
    hits = np.argsort(-scores, axis=1)[:, :_HITS]
    return np.mean(cohort.labels[hits] == cohort.labels[:, None], axis=1)


def interval(values: Array, patients: Array, seed: int) -> Array:
    """The 95% interval of the mean, with patients drawn again."""
    _, groups = np.unique(patients, return_inverse=True)
    sums, counts = np.bincount(groups, values), np.bincount(groups)
    drawn = np.random.default_rng(seed).integers(len(sums), size=(_ROUNDS, len(sums)))
    return np.percentile(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [2.5, 97.5])


def main() -> None:
    """Print a row for each organ that might come first."""
    parser = data_parser(__doc__)
    parser.add_argument("--encoder", default="resnet18")
    parser.add_argument("--cache", type=Path, help="keep this encoder's vectors for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(args.cache or scratch)
        encoded = {
            name: encode(args.data / folder, mpp, args.encoder, cache / name)
            for name, (folder, mpp) in _SOURCES.items()
        }
        images = {name: list(some.values()) for name, some in encoded.items()}
        organs = {"Lung tiles": images["luad"]}
        for organ, prefixes in _ATLAS_ORGANS.items():
            names = [name for name in encoded["slides"] if name.startswith(prefixes)]
            more = _FIRST_SLIDES // len(names), args.encoder, cache
            organs[organ] = [
                with_more_pairs(args.data / f"slides/{name}.tif", encoded["slides"][name], *more)
                for name in names
            ]
    foreign = {organ: fitted_on(some) for organ, some in organs.items()}
    table: dict[str, list[str]] = {}
    for name in _COLON:
        cohort = cohort_of(encoded[name], args.data / name / "labels.csv")
        own = precisions(cohort, fitted_on(images[name]))
        low, high = interval(own, cohort.patients, args.seed)
        table.setdefault("The same images", []).append(
            f"{own.mean():.3f} ({low:.2f} to {high:.2f})"
        )
        rivals = {
            "Other colon images": fitted_on(*(images[other] for other in _COLON if other != name)),
            **{f"{organ} alone": projection for organ, projection in foreign.items()},
            **{f"{organ}, and these": fitted_on(images[name], organs[organ]) for organ in organs},
        }
        measured = {title: precisions(cohort, projection) for title, projection in rivals.items()}
        measured["The same images, compacted as one slide"] = precisions(
            compacted(cohort, images[name]), fitted_on(images[name])
        )
        for title, shares in measured.items():
            change = shares - own
            low, high = interval(change, cohort.patients, args.seed)
            table.setdefault(title, []).append(f"{change.mean():+.3f} ({low:+.3f} to {high:+.3f})")
    print_header("Fitted on", *_COLON)
    for title, cells in table.items():
        print_row(title, *cells)


if __name__ == "__main__":
    main()
