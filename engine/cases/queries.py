"""From what a user names, an id or a file, to a slide that the memory bank can compare."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.cases.banks import Banks, OpenBank
from engine.cases.ranking import Bank, Query
from engine.errors import SlideScoutError
from engine.exchange.features import read_features
from engine.exchange.names import FEATURE_SUFFIXES
from engine.ingest.encoding import open_section
from engine.ingest.features import bag_width, feature_record, import_feature_files
from engine.ingest.indexing import index_files, index_slides
from engine.ingest.labels import with_labels, with_name_labels
from engine.learning.labels import LabelSpace
from engine.learning.model import describe_bags
from engine.naming import folded
from engine.notes import Note, Remedy
from engine.pictures import is_in_place
from engine.progress import OnProgress
from engine.records.cases import CaseOptions
from engine.records.sets import EmbeddingSet
from engine.records.slides import FileResult, SlideLabels, SlideRecord, labels_in
from engine.sets.encoding import encode
from engine.sets.kinds import kind_of
from engine.sets.roles import filled_with, set_for, sets_for
from engine.sets.settings import region_set
from engine.slides.discovery import slide_stem
from engine.slides.identity import content_id
from engine.slides.opening import count_scenes, open_slide
from engine.store.folder import Store
from engine.wording import some_of


@dataclass(frozen=True)
class _Request:
    """One query on its way. `name` is what errors call it."""

    name: str
    options: CaseOptions
    on_progress: OnProgress

    def asking(self, **changes: Any) -> "_Request":
        return replace(self, options=replace(self.options, **changes))


@dataclass(frozen=True)
class Subject:
    """A query, and the bank it belongs to. `row` is its place there, if it has one."""

    opened: OpenBank
    query: Query
    row: int | None
    joined: bool = False
    notes: tuple[str, ...] = ()


class CaseQueries:
    """Finds or makes a query's features, and lets a new slide join. It changes no other slide."""

    def __init__(self, store: Store, banks: Banks) -> None:
        self._store, self._banks = store, banks

    def resolve(self, source: str | Path, options: CaseOptions, report: OnProgress) -> Subject:
        """Text is taken for a slide's id first, and then for a path."""
        request = _Request(str(source), options, report)
        if self._store.read_only:
            request = request.asking(remember=False)
        slides = self._store.catalog.snapshot().slides
        if isinstance(source, str) and source in slides:
            return self._archived(slides[source], request)
        path = Path(source).expanduser().absolute()
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on too long a name)
            longer = [slide_id for slide_id in slides if slide_id.startswith(str(source))]
            hint = f"Try {some_of(longer)}." if longer else Remedy.LIST_SLIDES.value
            raise SlideScoutError(f"{source}: is neither a file nor a slide in the archive. {hint}")
        if path.is_dir() and path.suffix.lower() != ".zarr":
            raise SlideScoutError(f"{source}: is a folder. Name one slide or feature file.")
        if path.suffix.lower() in FEATURE_SUFFIXES:
            return self._feature_file(path, request)
        return self._slide_file(path, request)

    def _archived(self, slide: SlideRecord, request: _Request) -> Subject:
        snapshot = self._store.catalog.snapshot()

        def can_hold(candidate: EmbeddingSet) -> bool:
            is_member = slide.slide_id in snapshot.members[candidate.name]
            return is_member or (slide.has_pixels and kind_of(candidate).from_pixels)

        chosen = set_for(snapshot, "slide", request.options.embedding_set, can_hold)
        if slide.slide_id in snapshot.members[chosen.name] or not can_hold(chosen):
            return self._member(chosen, slide.slide_id)
        if not is_in_place(self._store, slide):
            raise SlideScoutError(
                f"{self._store.path_of(slide)}: has moved or changed, and {slide.slide_id} is not "
                f"yet in the set {chosen.name!r}. Index it again."
            )
        self._check(request, chosen, slide)
        return self._from_pixels(slide, chosen, request)

    def _slide_file(self, path: Path, request: _Request) -> Subject:
        content = content_id(path)
        if known := self._with_content(content):
            return self._archived(known, request)
        snapshot = self._store.catalog.snapshot()
        if (count := count_scenes(path)) > 1:
            held = [one.slide_id for one in snapshot.slides.values() if one.file_id == content]
            hint = f"Name one: {some_of(held)}." if held else "Index it, then name one by its id."
            raise SlideScoutError(f"{path}: holds {count} scenes, and each is a slide. {hint}")
        chosen = set_for(
            snapshot, "slide", request.options.embedding_set, lambda s: kind_of(s).from_pixels
        )
        if not kind_of(chosen).from_pixels:
            raise SlideScoutError(
                f"{path}: is a slide, but the bank holds imported {chosen.encoder} features. "
                "Extract its features in the same way, and search with that file."
            )
        slide = SlideRecord(slide_stem(path), self._store.stored_path(path), content)
        with open_slide(path) as opened:
            stated = opened.mpp
        if stated:
            slide = replace(slide, mpp=stated, mpp_source="file")
        elif request.options.mpp:
            slide = replace(slide, mpp=request.options.mpp, mpp_source="option")
        slide = with_name_labels(slide)
        self._check(request, chosen, slide)
        if not request.options.remember:
            return self._from_pixels(slide, chosen, request)
        namesake = snapshot.slides.get(slide.slide_id)
        features_alone = namesake if namesake and not namesake.has_pixels else None
        if rival := self._with_path(slide.path) or features_alone:
            outsider = self._from_pixels(slide, chosen, request.asking(remember=False))
            return _kept_out(outsider, rival, Remedy.INDEX_FILE)
        sets = filled_with(snapshot, region_set(snapshot))
        sets += [] if chosen.name in (one.name for one in sets) else [chosen]
        mpp, report = request.options.mpp, request.on_progress
        indexed = index_files(self._store, [path], sets, mpp=mpp, on_progress=report)
        slide = self._welcome(_sole(indexed.files), request)
        return replace(self._member(chosen, slide.slide_id), joined=True)

    def _from_pixels(self, slide: SlideRecord, chosen: EmbeddingSet, request: _Request) -> Subject:
        store, report = self._store, request.on_progress
        if request.options.remember:
            _sole(index_slides(store, [slide], [chosen], report).files)
            return self._member(chosen, slide.slide_id)
        start = kind_of(chosen).encoder(store, chosen, slide)
        with open_section(store.path_of(slide), replace(slide, file_stamp="")) as section:
            (encoded,) = encode(section, [start(section)], report)
        return self._outsider(chosen, slide, encoded.arrays["bag"])

    def _feature_file(self, path: Path, request: _Request) -> Subject:
        bag, file = read_features(path).vectors, feature_record(self._store, path)
        snapshot, known = self._store.catalog.snapshot(), self._with_content(file.content_id)
        slide = known or file
        fitting = self._sets_that_fit(path, bag.shape[1], request.options.embedding_set)
        for candidate in fitting:
            if member := self._member_with_bag(candidate, slide, bag):
                return self._member(candidate, member)
        if len(fitting) > 1:
            raise SlideScoutError(
                f"{path}: is as wide as the features of {some_of([s.name for s in fitting])}.",
                Remedy.NAME_SET,
            )
        (chosen,) = fitting
        self._check(request, chosen, slide)
        if not request.options.remember:
            return self._outsider(chosen, slide, bag)
        rival = self._with_path(file.path) or known
        if rival and (rival != known or rival.slide_id in snapshot.members[chosen.name]):
            return _kept_out(self._outsider(chosen, slide, bag), rival, Remedy.IMPORT_FEATURES)
        slide_id = _sole(import_feature_files(self._store, [path], chosen, by_name=False).files)
        if known:
            return self._member(chosen, slide_id)
        return replace(self._member(chosen, self._welcome(slide_id, request).slide_id), joined=True)

    def _sets_that_fit(self, path: Path, width: int, set_name: str | None) -> list[EmbeddingSet]:
        snapshot = self._store.catalog.snapshot()
        first = set_for(snapshot, "slide", set_name)
        fitting = [
            candidate
            for candidate in ([first] if set_name else sets_for(snapshot, "slide"))
            if not kind_of(candidate).from_pixels
            and bag_width(self._store, candidate.name) == width
        ]
        if not fitting:
            raise SlideScoutError(
                f"{path}: has {width} values a patch, which fits no imported set that was "
                f"searched (the set {first.name!r} has {bag_width(self._store, first.name)}). "
                "Give features of the encoder that the bank was imported from."
            )
        return fitting

    def _check(self, request: _Request, chosen: EmbeddingSet, slide: SlideRecord) -> None:
        """Refuse what the bank cannot answer, before anything is encoded or stored."""
        as_asked(request.name, slide, request.options, self._banks.get(chosen.name).bank)

    def _member_with_bag(self, chosen: EmbeddingSet, slide: SlideRecord, bag: Array) -> str | None:
        member = self._store.catalog.snapshot().members[chosen.name].get(slide.slide_id)
        same = member is not None and np.array_equal(self._store.vectors.bag(member.key), bag)
        return slide.slide_id if same else None

    def _with_content(self, content: str) -> SlideRecord | None:
        slides = self._store.catalog.snapshot().slides.values()
        return next((slide for slide in slides if slide.content_id == content), None)

    def _with_path(self, stored: str) -> SlideRecord | None:
        slides = self._store.catalog.snapshot().slides.values()
        return next((slide for slide in slides if slide.path == stored), None)

    def _welcome(self, slide_id: str, request: _Request) -> SlideRecord:
        """Record that a query added this slide, and what the query said of it."""
        self._banks.tables.note_query(slide_id)
        if request.options.origin != SlideLabels():
            self._store.catalog.edit(
                {slide_id: partial(with_labels, labels=request.options.origin)}
            )
        return self._store.catalog.snapshot().slide(slide_id)

    def _member(self, chosen: EmbeddingSet, slide_id: str) -> Subject:
        opened = self._banks.get(chosen.name)
        row = opened.row(slide_id)
        return Subject(opened, opened.bank.query(row), row)

    def _outsider(self, chosen: EmbeddingSet, slide: SlideRecord, bag: Array) -> Subject:
        opened = self._banks.get(chosen.name)
        if opened.snapshot.slides.get(slide.slide_id) != slide:
            # Under its stem it could pass for a slide of the archive, and hide that one.
            slide = replace(slide, slide_id="")
        return Subject(opened, Query(slide, describe_bags(opened.model, [bag])), None)


def _kept_out(subject: Subject, rival: SlideRecord, remedy: Remedy) -> Subject:
    note = Note(
        f"The file did not join the bank, where it would have taken the place of {rival.slide_id}.",
        remedy,
    )
    return replace(subject, notes=(note,))


def _sole(results: Sequence[FileResult]) -> str:
    """The id that the one file was given, or its error."""
    if not results:
        raise SlideScoutError("The slide was removed while it was being added. Search again.")
    if results[0].slide_id is None:
        raise SlideScoutError(str(results[0].error))
    return results[0].slide_id


def as_asked(name: str, slide: SlideRecord, options: CaseOptions, bank: Bank) -> SlideRecord:
    """The slide as the options describe it. Refuses a filter that lacks its model or label."""
    slide = with_labels(slide, options.origin)
    if options.filter not in ("sr", "ci"):
        return slide
    labels = bank.labels_for(options.filter)
    return (
        slide if options.filter == "sr" else _with_known_label(name, slide, options.label, labels)
    )


def _with_known_label(
    name: str, slide: SlideRecord, given: str | None, labels: LabelSpace
) -> SlideRecord:
    wanted = given or slide.value(labels.target)
    matches = [label for label in labels.classes if folded(label) == folded(wanted)]
    if not matches:
        raise SlideScoutError(
            f"{name}: the ci filter needs the query's true label, "
            f"one of: {', '.join(labels.classes)}.",
            Remedy.GIVE_LABEL,
        )
    return with_labels(slide, labels_in(labels.target, matches[0]))
