"""Adding slides as ready-made feature files."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_discovery import find_feature_files
from engine.exchange.features import FeatureBag, Layout, read_features, read_layout
from engine.exchange.names import feature_stem
from engine.exchange.tables import LabelTable
from engine.folders import Paths
from engine.ingest.attaching import SlideFiles
from engine.ingest.identity import Arrival, FileKind, identify
from engine.ingest.labels import with_name_labels
from engine.ingest.outcomes import failed
from engine.ingest.patch_fit import misfit
from engine.ingest.reports import report_of, taking_in, unchanged_results
from engine.notes import Note, Remedy
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.sets import EmbeddingSet, Member
from engine.records.slides import ASSUMED_MPP, FileResult, IndexReport, SlideRecord
from engine.sets.placing import place_patches, stored_layout, write_bag
from engine.slides.identity import content_id, file_stamp
from engine.slides.images import load_image
from engine.store.catalog import Entry
from engine.store.folder import Store
from engine.wording import tally

_SECONDS_BETWEEN_COMMITS = 15
_FILES_THAT_VOTE = 15
_TELLING_PATCHES = 100
_NO_SCALE = Note(
    f"Its coordinates are in µm, and are turned into pixels at a guess of {ASSUMED_MPP} µm/px.",
    Remedy.GIVE_SCALE,
)
_UNCHECKED = "Its features have no coordinates, so only its name tells that this is its slide."


def feature_record(store: Store, path: Path) -> SlideRecord:
    """The record that a feature file would have as a new slide."""
    stored, stamp = store.stored_path(path), file_stamp(path)
    return with_name_labels(
        SlideRecord(
            feature_stem(path), stored, content_id(path), has_pixels=False, file_stamp=stamp
        )
    )


def bag_width(store: Store, set_name: str) -> int | None:
    """How many values a patch has in that set, or None while it is empty."""
    for member in store.catalog.snapshot().members.get(set_name, {}).values():
        return store.vectors.bag(member.key).shape[1]
    return None


def import_feature_files(
    store: Store,
    paths: Paths,
    embedding_set: EmbeddingSet,
    *,
    table: LabelTable | None = None,
    slides: Paths | None = None,
    by_name: bool = True,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Add feature files and folders, with the pixels of their namesakes among the files `slides`.

    With `by_name`, features join the archive's slide of their name.
    """
    asked_at = store.asked_at or time.time()
    files, slide_files = find_feature_files(paths), SlideFiles(store, slides) if slides else None
    width = bag_width(store, embedding_set.name) or _commonest_width(files.files)
    run = _Import(store, embedding_set, width, asked_at, slide_files)
    run.results += [FileResult(bad.path, None, "failed", error=bad.error) for bad in files.refused]
    kind = FileKind(
        False, feature_stem, run.is_resaved, run.may_join if by_name else lambda *_: False
    )
    with taking_in(store):
        joined, checking = run.of_attached_slides(files.files), portion(on_progress, 0, 0.2)
        others = [path for path in files.files if path not in joined]
        found = identify(store, others, kind, table, asked_at, checking, joined)
        run.results += found.failures
        run.add(found.arrivals, portion(on_progress, 0.2, 1))
    unmatched = slide_files.unmatched if slide_files else []
    notes = [*found.notes, *tally(unmatched, "No slide file has the name of these features")]
    return report_of(store, run.results, notes, found.arrivals)


def _commonest_width(files: Sequence[Path]) -> int | None:
    """A new set takes the width of most of its files, so an odd first file cannot bar the rest."""
    widths: Counter[int] = Counter()
    for path in files[:: max(1, len(files) // _FILES_THAT_VOTE)]:
        with suppress(SlideScoutError):
            widths[read_features(path).vectors.shape[1]] += 1
    return widths.most_common(1)[0][0] if widths else None


class _Import:
    """One run. Slides are committed in batches, since each commit opens the database."""

    def __init__(
        self,
        store: Store,
        embedding_set: EmbeddingSet,
        width: int | None,
        asked_at: float,
        slide_files: SlideFiles | None,
    ) -> None:
        self.results: list[FileResult] = []
        self._store, self._set, self._width, self._asked_at = store, embedding_set, width, asked_at
        self._slide_files = slide_files
        self._warnings: dict[Path, tuple[str, ...]] = {}
        self._attached: dict[str, SlideRecord] = {}
        """Each slide that has gained its pixels, by the content of its feature file."""

    def of_attached_slides(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Those files whose slide the archive has with its pixels, and those slides' ids.

        They were imported before it was attached, or its very file is given with them.
        """
        slides = self._store.catalog.snapshot().slides.values()
        former = {path: s for s in slides if s.has_pixels for path in s.provenance.other_paths}
        apart = {slide.path for slide in slides if not slide.has_pixels}
        found = {}
        for path in paths:
            stored = self._store.stored_path(path)
            if (slide := former.get(stored)) and self.is_resaved(slide, path):
                found[path] = slide.slide_id
            elif self._slide_files and stored not in apart:
                given = self._slide_files.archived_slides(path)
                if len(fitting := {one.slide_id for one in given if self.may_join(one, path)}) == 1:
                    found[path] = fitting.pop()
        return found

    def is_resaved(self, slide: SlideRecord, path: Path) -> bool:
        """Whether the file has features that the slide has, or others of the very same patches."""
        members = self._store.catalog.snapshot().members.values()
        keys = [held[slide.slide_id].key for held in members if slide.slide_id in held]
        with suppress(SlideScoutError):
            bag = read_features(path)
            return any(
                self._same_bag(key, bag) or self._same_patches(key, bag)
                for key in keys
                if self._store.vectors.has(key, "bag")
            )
        return False

    def may_join(self, slide: SlideRecord, path: Path) -> bool:
        """A namesake is another slide if its file, tissue or features of this encoder differ."""
        if self._slide_files and self._slide_files.gives_another(path, slide):
            return False
        if slide.has_pixels:
            with suppress(SlideScoutError):  # A bad file is reported when it is added.
                if misfit(read_features(path), slide, self._tissue(slide)):
                    return False
        return self._member(slide) is None or self.is_resaved(slide, path)

    def add(self, arrivals: Sequence[Arrival], on_progress: OnProgress) -> None:
        """Store the features that the set lacks, and give every file its result."""
        pending: dict[Path, Entry] = {}
        rest, seen, due = [], set(), time.monotonic() + _SECONDS_BETWEEN_COMMITS
        for number, arrival in enumerate(sorted(arrivals, key=lambda one: one.is_copy)):
            on_progress(Progress(number / len(arrivals), f"Reading {arrival.path.name}"))
            try:
                if arrival.slide.slide_id not in seen and (entry := self._entry(arrival)):
                    pending[arrival.path] = entry
                else:
                    rest.append(arrival)
            except SlideScoutError as error:
                self.results.append(failed(arrival.path, error))
            seen.add(arrival.slide.slide_id)
            if time.monotonic() > due:
                self._commit(pending)
                pending, due = {}, time.monotonic() + _SECONDS_BETWEEN_COMMITS
        self._commit(pending)
        rest = [replace(a, slide=self._attached.get(a.slide.content_id, a.slide)) for a in rest]
        self.results += unchanged_results(self._store, self._set.name, rest)

    def _entry(self, arrival: Arrival) -> Entry | None:
        """What the file adds: features, their places, or their slide's pixels."""
        path, slide, succeeds = arrival.path, arrival.slide, arrival.succeeds
        member = self._member(slide)
        bag, layout = self._news(arrival, member)
        if layout.nominal_mpp and slide.mpp is None and not slide.has_pixels:
            slide = replace(slide, mpp=layout.nominal_mpp, mpp_source="option")
        if self._slide_files and not arrival.is_copy:
            slide = self._slide_files.attach(path, slide, layout)
        warnings: tuple[str, ...] = (_NO_SCALE,) * (layout.in_microns and slide.mpp is None)
        if slide.content_id != arrival.slide.content_id:
            succeeds = succeeds or arrival.slide.content_id
            warnings += slide.warnings + (_UNCHECKED,) * (layout.boxes is None)
            self._attached[arrival.slide.content_id] = slide
        elif bag is None:
            return None
        if bag:
            key = write_bag(self._store.vectors, bag.vectors, bag, slide)
            member = Member(slide.slide_id, key, len(bag.vectors))
        assert member is not None
        self._warnings[path] = warnings
        return Entry(slide, {self._set.name: member}, succeeds)

    def _news(self, arrival: Arrival, member: Member | None) -> tuple[FeatureBag | None, Layout]:
        """The file's bag if it is to be stored, and the layout that the slide will then have."""
        path = arrival.path
        if member is None or arrival.succeeds:
            return (bag := self._checked_bag(path)), bag
        stored = stored_layout(self._store.vectors, member.key)
        if arrival.is_copy:
            return None, stored
        if arrival.slide.path == self._store.stored_path(path):
            given = read_layout(path, member.count)
            if not _adds_places(given, stored):
                return None, stored if given.boxes is None else given
        bag = self._checked_bag(path)
        if self._same_bag(member.key, bag) and not _adds_places(bag, stored):
            return None, stored if bag.boxes is None else bag
        return bag, bag

    def _commit(self, pending: Mapping[Path, Entry]) -> None:
        if pending:
            ids = self._store.catalog.add([self._set], list(pending.values()), self._asked_at)
            for slide_id, (path, entry) in zip(ids, pending.items(), strict=True):
                count, warnings = entry.members[self._set.name].count, self._warnings.pop(path)
                if slide_id:
                    result = FileResult(str(path), slide_id, "indexed", count, warnings=warnings)
                    self.results.append(result)
        place_patches(self._store, self._set)

    def _tissue(self, slide: SlideRecord) -> Array:
        """With its mask lost, any of a slide may be tissue."""
        path = self._store.previews_of(slide)[1]
        return load_image(path)[..., 0] > 0 if path.exists() else np.ones((64, 64), bool)

    def _member(self, slide: SlideRecord) -> Member | None:
        return self._store.catalog.snapshot().members.get(self._set.name, {}).get(slide.slide_id)

    def _checked_bag(self, path: Path) -> FeatureBag:
        bag = read_features(path)
        width = bag.vectors.shape[1]
        self._width = self._width or width
        if width != self._width:
            raise SlideScoutError(
                f"{path}: has {width} values a patch, but the other {self._set.encoder} features "
                f"have {self._width}. Import it under the name of the encoder that made it."
            )
        return bag

    def _same_bag(self, key: str, bag: FeatureBag) -> bool:
        return np.array_equal(self._store.vectors.bag(key), bag.vectors)

    def _same_patches(self, key: str, bag: FeatureBag) -> bool:
        """Patches follow the tissue's outline, unless they are few or fill a grid."""
        boxes = stored_layout(self._store.vectors, key).boxes
        if boxes is None or bag.boxes is None or not np.array_equal(boxes, bag.boxes):
            return False
        grid = len(np.unique(boxes[:, 0])) * len(np.unique(boxes[:, 1]))
        return _TELLING_PATCHES <= len(boxes) < 0.9 * grid and bool(
            np.ptp(boxes[:, :2], axis=0).all()
        )


def _adds_places(given: Layout, stored: Layout) -> bool:
    """Whether a file places its patches, and otherwise than they are stored."""
    if given.boxes is None or stored.boxes is None:
        return given.boxes is not None
    return given.in_microns != stored.in_microns or not np.array_equal(given.boxes, stored.boxes)
