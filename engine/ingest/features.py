"""Adding slides as ready-made feature files."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_discovery import find_feature_files
from engine.exchange.features import FeatureBag, lie_within, read_features
from engine.exchange.names import feature_stem
from engine.exchange.tables import LabelTable
from engine.folders import Paths
from engine.ingest.identity import Arrival, FileKind, identify
from engine.ingest.labels import with_name_labels
from engine.ingest.outcomes import failed
from engine.ingest.reports import report_of, taking_in, unchanged_results
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.sets import EmbeddingSet, Member
from engine.records.slides import FileResult, IndexReport, SlideRecord
from engine.slides.identity import content_id, file_stamp
from engine.store.catalog import Entry
from engine.store.folder import Store
from engine.store.vectors import ArrayName

_SECONDS_BETWEEN_COMMITS = 15
_FILES_THAT_VOTE = 15
_TELLING_PATCHES = 100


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
    by_name: bool = True,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Add feature files and folders. With `by_name`, features join the slide of their name."""
    asked_at = store.asked_at or time.time()
    files = find_feature_files(paths)
    width = bag_width(store, embedding_set.name) or _commonest_width(files.files)
    run = _Import(store, embedding_set, width, asked_at)
    run.results += [FileResult(bad.path, None, "failed", error=bad.error) for bad in files.refused]
    kind = FileKind(
        False, feature_stem, run.is_resaved, run.may_join if by_name else lambda *_: False
    )
    with taking_in(store):
        found = identify(store, files.files, kind, table, asked_at, portion(on_progress, 0, 0.2))
        run.results += found.failures
        run.add(found.arrivals, portion(on_progress, 0.2, 1))
    return report_of(store, run.results, found.notes, found.arrivals)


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
        self, store: Store, embedding_set: EmbeddingSet, width: int | None, asked_at: float
    ) -> None:
        self.results: list[FileResult] = []
        self._store, self._set, self._width, self._asked_at = store, embedding_set, width, asked_at

    def is_resaved(self, slide: SlideRecord, path: Path) -> bool:
        """Whether the file has features that the slide has, or others of the very same patches."""
        members = self._store.catalog.snapshot().members.values()
        keys = [held[slide.slide_id].key for held in members if slide.slide_id in held]
        with suppress(SlideScoutError):
            bag = read_features(path)
            return any(self._same_bag(key, bag) or self._same_patches(key, bag) for key in keys)
        return False

    def may_join(self, slide: SlideRecord, path: Path) -> bool:
        """A namesake is another slide if it is too small, or has other features of this encoder."""
        with suppress(SlideScoutError):  # A bad file is reported when it is added.
            size = slide.width, slide.height
            if slide.has_pixels and not lie_within(read_features(path).boxes, *size):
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
        self.results += unchanged_results(self._store, self._set.name, rest)

    def _entry(self, arrival: Arrival) -> Entry | None:
        slide, member = arrival.slide, self._member(arrival.slide)
        is_own_file = arrival.is_copy or slide.path == self._store.stored_path(arrival.path)
        if member and is_own_file and not arrival.succeeds:
            return None
        bag = self._checked_bag(arrival.path)
        if member and not is_own_file and self._same_bag(member.key, bag):
            return None
        arrays: dict[ArrayName, Array] = {"bag": bag.vectors}
        if bag.boxes is not None:
            arrays["bag_boxes"] = bag.boxes
        key = self._store.vectors.write(arrays)
        member = Member(slide.slide_id, key, len(bag.vectors))
        return Entry(slide, {self._set.name: member}, arrival.succeeds)

    def _commit(self, pending: Mapping[Path, Entry]) -> None:
        if pending:
            ids = self._store.catalog.add([self._set], list(pending.values()), self._asked_at)
            self.results += [
                FileResult(str(path), slide_id, "indexed", entry.members[self._set.name].count)
                for slide_id, (path, entry) in zip(ids, pending.items(), strict=True)
                if slide_id
            ]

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
        boxes = self._store.vectors.boxes(key)
        if boxes is None or bag.boxes is None or not np.array_equal(boxes, bag.boxes):
            return False
        grid = len(np.unique(boxes[:, 0])) * len(np.unique(boxes[:, 1]))
        return _TELLING_PATCHES <= len(boxes) < 0.9 * grid and bool(
            np.ptp(boxes[:, :2], axis=0).all()
        )
