"""How well concepts are measured on images that did not teach them, beside a colour classifier.

`luad` is tumour in lung images, and `pieced` seven tissue types on slides pieced together from
real tiles. Each fold of the images is left out in turn. Outlines are scored over the tissue that
the annotations mark, and Dice is pooled over the images.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

from benchmarks.labelled_sets import build
from benchmarks.support import data_parser, print_header, print_row, scratch_archive
from engine.archive import Archive
from engine.arrays import Array, Pixels
from engine.concepts.measuring import Measurer, concept_map
from engine.exchange.annotations import read_annotations
from engine.geometry import Region
from engine.outlines import shape_of
from engine.progress import ignore_progress
from engine.records.regions import SlideRegion

_MARK_SIDES = {"luad": 48, "pieced": 112}
_MEASURED = {"luad": ("Tumor",), "pieced": ()}
_STEP = 2
"""Every second pixel is scored."""
_COLOUR_PIXELS = 20_000


@dataclass(frozen=True)
class Image:
    """A slide's pixels, and the mask of each class, at every `_STEP`."""

    slide_id: str
    file: Path
    pixels: Pixels
    classes: Mapping[str, Array]

    @cached_property
    def colours(self) -> Array:
        """The colour classifier's features."""
        return _colours(self.pixels)

    @cached_property
    def tissue(self) -> Array:
        """What any class marks."""
        return np.asarray(np.any(list(self.classes.values()), axis=0))


class Tally:
    """One method's errors of share, and overlaps, by class."""

    def __init__(self) -> None:
        self._rows: dict[str, list[tuple[float, ...]]] = defaultdict(list)

    def add(self, image: Image, name: str, found: Array, share: float | None = None) -> None:
        """Count one image. `share` is what was reported, where that is not the mask's."""
        tissue = image.tissue
        found, true = found & tissue, image.classes.get(name, np.zeros_like(tissue))
        outlined, real = found.sum() / tissue.sum(), true.sum() / tissue.sum()
        errors = abs(outlined - real), abs((outlined if share is None else share) - real)
        self._rows[name].append((*errors, 2 * (found & true).sum(), found.sum() + true.sum()))

    def print(self, taught: str, method: str) -> None:
        """A row for each class, and one for their mean."""
        sums = {name: np.mean(rows, axis=0) for name, rows in sorted(self._rows.items())}
        figures = {n: (100 * one[0], 100 * one[1], one[2] / one[3]) for n, one in sums.items()}
        if len(figures) > 1:
            figures["Mean"] = tuple(np.mean(list(figures.values()), axis=0))
        for name, (outlined, reported, dice) in figures.items():
            print_row(taught, method, name, f"{outlined:.1f}", f"{reported:.1f}", f"{dice:.3f}")


def main() -> None:
    """Print the error of the share, in points, and Dice, for each way of teaching."""
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(_MEASURED), default=list(_MEASURED))
    parser.add_argument("--marks", nargs="+", type=int, default=(0, 10, 30, 100), help="0: files")
    parser.add_argument("--ticks-only", action="store_true", help="no crosses among the marks")
    parser.add_argument("--methods", nargs="+", default=("measure", "estimate", "colour"))
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--archives", type=Path, help="keep archives here, each named as its set")
    args = parser.parse_args()
    for name in args.sets:
        with scratch_archive(args.archives and args.archives / name) as archive:
            folder = build(archive, name, args.data, None)
            assert folder is not None
            images = [_image(archive, slide.slide_id, folder) for slide in archive.slides()]
            classes = _MEASURED[name] or sorted({one for image in images for one in image.classes})
            print(f"\n## {name}{' (generated)' * (name == 'pieced')}")
            print_header("Taught by", "Method", "Class", "Error, outline", "Error, share", "Dice")
            for count in args.marks:
                tallies = {method: Tally() for method in args.methods}
                for fold in range(args.folds):
                    asked = images[fold :: args.folds]
                    taught = [one for at, one in enumerate(images) if at % args.folds != fold]
                    chance = np.random.default_rng([args.seed, fold])
                    marks = {
                        one: _marks(taught, one, count, _MARK_SIDES[name], args.ticks_only, chance)
                        for one in classes
                    }
                    _run_fold(archive, taught, asked, marks, tallies)
                for method, tally in tallies.items():
                    tally.print(f"{count} marks" if count else "annotations", method)


Marks = Sequence[tuple[Image, SlideRegion, bool]]


def _run_fold(
    archive: Archive,
    taught: Sequence[Image],
    asked: Sequence[Image],
    marks: Mapping[str, Marks],
    tallies: Mapping[str, Tally],
) -> None:
    concepts, learner = archive.concepts, archive.concepts._learner
    for concept in concepts.all():
        concepts.remove(concept.name)
    if not any(marks.values()):
        concepts.teach_annotations([image.file for image in taught])
    for name, own in marks.items():
        if own:
            like, unlike = ([p for _, p, liked in own if liked == side] for side in (True, False))
            concepts.teach(name, like, unlike)
    rows = [learner.ready(name) for name in marks]
    for method, features in (
        ("measure", learner.finest_features()),
        ("estimate", learner.stored_features()),
    ):
        if method not in tallies:
            continue
        measurer = Measurer(learner, features, rows, ignore_progress)
        for image in asked:
            reading = measurer.read(features.searched.position(image.slide_id), ignore_progress)
            for at, row in enumerate(rows):
                found = _mask(concept_map(reading, at, row).outline, image.pixels)
                tallies[method].add(image, row.name, found, reading.measurements[at].share)
    if "colour" in tallies:
        for name, own in marks.items():
            forest = _colour_forest(taught, name, own)
            for image in asked:
                found = np.zeros_like(image.tissue)
                found[image.tissue] = forest.predict(image.colours[image.tissue])
                tallies["colour"].add(image, name, found)


def _image(archive: Archive, slide_id: str, folder: Path) -> Image:
    with archive.pictures.open(slide_id) as slide:
        pixels = slide.read(0, 0, (slide.width // _STEP, slide.height // _STEP), _STEP)
    file, shapes = folder / f"{slide_id}.geojson", defaultdict(list)
    for one in read_annotations(file):
        if one.class_name and not one.class_name.endswith("*"):
            shapes[one.class_name].append(shape_of(one.outline, one.region))
    classes = {name: _mask(shapely.union_all(own), pixels) for name, own in shapes.items()}
    return Image(slide_id, file, pixels, classes)


def _mask(area: shapely.Geometry, pixels: Pixels) -> Array:
    ys, xs = (np.indices(pixels.shape[:2]) + 0.5) * _STEP + 0.25
    shapely.prepare(area)
    return np.asarray(shapely.contains_xy(area, xs, ys))


def _marks(
    images: Sequence[Image],
    name: str,
    count: int,
    side: int,
    ticks_only: bool,
    chance: np.random.Generator,
) -> Marks:
    """Boxes, ticks and crosses in turn, in which four fifths of the tissue is what they say."""
    marks: list[tuple[Image, SlideRegion, bool]] = []
    while len(marks) < count:
        image, liked = images[int(chance.integers(len(images)))], ticks_only or len(marks) % 2 == 0
        top, left = chance.integers(np.subtract(image.pixels.shape[:2], side // _STEP))
        box = np.s_[top : top + side // _STEP, left : left + side // _STEP]
        tissue = image.tissue[box]
        own = image.classes[name][box].sum() if name in image.classes else 0
        if tissue.mean() > 0.5 and (own if liked else tissue.sum() - own) > 0.8 * tissue.sum():
            x, y = (float(corner * _STEP + side / 2) for corner in (left, top))
            marks.append((image, SlideRegion(image.slide_id, Region(x, y, side, side)), liked))
    return marks


def _colours(pixels: Pixels) -> Array:
    """Like the features of QuPath's pixel classifier: each channel smoothed, and its edges."""
    filters = ndimage.gaussian_filter, ndimage.gaussian_gradient_magnitude, ndimage.gaussian_laplace
    channels = pixels.astype(np.float32).transpose(2, 0, 1)
    return np.dstack([f(one, sigma) for one in channels for f in filters for sigma in (1, 2, 4)])


def _colour_forest(taught: Sequence[Image], name: str, marks: Marks) -> RandomForestClassifier:
    rows, wanted = [], []
    for image in taught:
        known, liked = image.tissue, image.classes.get(name, np.zeros_like(image.tissue))
        if marks:
            known, liked = np.zeros_like(known), np.zeros_like(known)
        for _, place, verdict in (mark for mark in marks if mark[0] is image):
            within = _mask(shape_of(None, place.region), image.pixels)
            known, liked = known | within, liked | (within & verdict)
        if known.any():
            rows.append(image.colours[known])
            wanted.append(liked[known])
    features, classes = np.concatenate(rows), np.concatenate(wanted)
    some = np.random.default_rng(0).permutation(len(features))[:_COLOUR_PIXELS]
    forest = RandomForestClassifier(25, max_depth=16, random_state=0)
    return forest.fit(features[some], classes[some])


if __name__ == "__main__":
    main()
