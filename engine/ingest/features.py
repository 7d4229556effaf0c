"""Adding slides as ready-made feature bags."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError, unwritable
from engine.exchange.feature_discovery import find_feature_files
from engine.exchange.features import FeatureBag, read_features
from engine.exchange.names import feature_stem
from engine.exchange.tables import LabelTable
from engine.folders import Paths
from engine.ingest.labels import match_table, save_labels, with_name_labels
from engine.ingest.outcomes import failed, record_outcomes, require_storable_name
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records import EmbeddingSet, FileResult, IndexReport, Member, SlideRecord
from engine.slides.identity import content_id, file_stamp
from engine.store.catalog import Entry
from engine.store.folder import Store
from engine.store.sweep import sweep
from engine.store.vectors import ArrayName

_SECONDS_BETWEEN_COMMITS = 15
_FILES_THAT_VOTE = 15


def imported_set(encoder: str) -> EmbeddingSet:
    """The set that holds imported features of that encoder, whose name is free text."""
    if not encoder.strip():
        raise SlideScoutError("Name the encoder that made the features, as in --encoder uni.")
    return EmbeddingSet(f"imported-{encoder.strip()}", "imported", encoder.strip())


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
    found = find_feature_files(paths)
    width = bag_width(store, embedding_set.name) or _commonest_width(found.files)
    run = _Import(store, embedding_set, width, by_name)
    run.results += [FileResult(bad.path, None, "failed", error=bad.error) for bad in found.refused]
    try:
        with store.writing():
            for number, path in enumerate(found.files):
                on_progress(Progress(number / len(found.files), f"Reading {path.name}"))
                run.add(path)
            run.commit()
    except OSError as error:
        raise unwritable(store.folder, error) from error
    finally:
        sweep(store)
    record_outcomes(store, run.results)
    added = {result.slide_id for result in run.results if result.slide_id}
    match = match_table(table, list(store.catalog.snapshot().slides.values()), added)
    notes = (*match.notes, *save_labels(store, match.labels))
    return IndexReport(tuple(sorted(run.results, key=lambda result: result.path)), notes)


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
        self, store: Store, embedding_set: EmbeddingSet, width: int | None, by_name: bool
    ) -> None:
        self._by_name = by_name
        self._store, self._set, self._width = store, embedding_set, width
        self.results: list[FileResult] = []
        self._pending: dict[str, tuple[Path, Entry]] = {}
        self._relinked: dict[str, SlideRecord] = {}
        self._look_at_catalog()

    def add(self, path: Path) -> None:
        """Take in one file, or note why not."""
        try:
            require_storable_name(path)
            slide = self._by_path.get(self._store.stored_path(path))
            if slide and slide.slide_id in self._members and slide.file_stamp == file_stamp(path):
                self._unchanged(path, slide)
            else:
                self._add_bag(path, self._checked_bag(path), feature_record(self._store, path))
        except SlideScoutError as error:
            self.results.append(failed(path, error))
        if time.monotonic() > self._commit_due:
            self.commit()

    def commit(self) -> None:
        """Put the slides read so far into the catalog."""
        pending = list(self._pending.values())
        if pending:
            ids = self._store.catalog.add(self._set, [entry for _, entry in pending])
            self.results += [
                FileResult(str(path), slide_id, "indexed", entry.member.count)
                for slide_id, (path, entry) in zip(ids, pending, strict=True)
            ]
        self._store.catalog.edit(
            {
                name: partial(
                    replace, path=to.path, content_id=to.content_id, file_stamp=to.file_stamp
                )
                for name, to in self._relinked.items()
            }
        )
        self._pending, self._relinked = {}, {}
        self._look_at_catalog()

    def _look_at_catalog(self) -> None:
        snapshot = self._store.catalog.snapshot()
        self._slides, self._members = snapshot.slides, snapshot.members.get(self._set.name, {})
        self._by_path = {slide.path: slide for slide in self._slides.values()}
        self._by_content = {slide.content_id: slide for slide in self._slides.values()}
        self._commit_due = time.monotonic() + _SECONDS_BETWEEN_COMMITS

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

    def _add_bag(self, path: Path, bag: FeatureBag, file: SlideRecord) -> None:
        slide = self._slide_of(file, bag)
        if slide.content_id in self._pending:
            self.commit()
            slide = self._slide_of(file, bag)
        if slide is not file and self._follows(slide, file):
            self._relinked[slide.slide_id] = file
        elif slide is not file and slide.content_id == file.content_id and self._holds(slide, bag):
            original = self._store.path_of(slide)
            self._unchanged(path, slide, f"{path} is a copy of {original}, and is the same slide.")
            return
        if slide is not file and self._holds(slide, bag):
            self._unchanged(path, slide)
            return
        arrays: dict[ArrayName, Array] = {"bag": bag.vectors}
        if bag.boxes is not None:
            arrays["bag_boxes"] = bag.boxes
        if slide.path != file.path:
            arrays["source"] = np.asarray(file.path)
        member = Member(slide.slide_id, self._store.vectors.write(arrays), len(bag.vectors))
        self._pending[slide.content_id] = path, Entry(slide, member)

    def _slide_of(self, file: SlideRecord, bag: FeatureBag) -> SlideRecord:
        """The slide in the archive that the file describes, or else the file's own new record."""
        if known := self._by_path.get(file.path) or self._by_content.get(file.content_id):
            return known
        namesake = self._slides.get(file.slide_id)
        if namesake is None or not self._by_name:
            return file
        # A namesake that has other features from another file is another slide.
        member, vectors = self._members.get(namesake.slide_id), self._store.vectors
        if member is None or self._holds(namesake, bag):
            return namesake
        attached = vectors.has(member.key, "source")
        return namesake if attached and vectors.read(member.key, "source") == file.path else file

    def _follows(self, slide: SlideRecord, file: SlideRecord) -> bool:
        """Whether this is the slide's own file, rewritten or moved."""
        moved = slide.content_id == file.content_id and not self._store.path_of(slide).exists()
        return moved or slide.path == file.path

    def _holds(self, slide: SlideRecord, bag: FeatureBag) -> bool:
        member = self._members.get(slide.slide_id)
        if member is None:
            return False
        return np.array_equal(self._store.vectors.bag(member.key), bag.vectors)

    def _unchanged(self, path: Path, slide: SlideRecord, *warnings: str) -> None:
        count = self._members[slide.slide_id].count
        self.results.append(
            FileResult(str(path), slide.slide_id, "unchanged", count, None, warnings)
        )
