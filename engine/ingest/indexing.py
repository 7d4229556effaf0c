"""An indexing run: plan, encode, commit slide by slide, and leave the set ready to search."""

import errno
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.exchange.tables import LabelTable
from engine.folders import Paths
from engine.ingest.encoding import EncodingTask
from engine.ingest.identity import Arrival, FileKind, identify
from engine.ingest.outcomes import failed, record_outcomes
from engine.ingest.reports import report_of, taking_in, unchanged_results
from engine.ingest.runners import Runner, run_here
from engine.ingest.staleness import is_stale
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.slides import EmbeddingSet, FileResult, IndexReport, SlideRecord
from engine.sets.scales import ASSUMED_MPP
from engine.regions.libraries import Libraries
from engine.sets.refitting import load_projection, refit_if_due
from engine.regions.slide_files import require_in_place
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.identity import file_stamp
from engine.slides.images import load_image
from engine.slides.opening import open_slide
from engine.slides.resaving import shows_the_same
from engine.slides.tissue import detect_tissue
from engine.store.catalog import DEFAULT_REGION_SET, Entry
from engine.store.folder import Store

# Searches scan new slides exactly, so the index takes them in before they are many.
_MOST_LOOSE_SLIDES, _MOST_LOOSE_KEYPOINTS = 32, 300_000
_FIRST_BATCH = 64


def index_files(
    store: Store,
    paths: Paths,
    embedding_set: EmbeddingSet,
    *,
    table: LabelTable | None = None,
    mpp: float | None = None,
    generated: bool = False,
    asked_at: float | None = None,
    runner: Runner = run_here,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Add slide files and folders to a region set. Work that is already done is not repeated.

    A slide that was removed after the work was `asked_at` stays out.
    """
    check_weights(embedding_set)
    run = _Run(store, embedding_set, runner, asked_at or time.time())
    files = find_slides(paths)
    run.results += [failed(Path(bad.path), SlideScoutError(bad.error)) for bad in files.refused]
    kind = FileKind(True, slide_stem, partial(_is_resaved, store), lambda s, _: not s.has_pixels)
    with taking_in(store):
        checking = portion(on_progress, 0, 0.01)
        found = identify(store, files.files, kind, table, run.asked_at, checking)
        run.results += found.failures
        arrivals = [
            replace(one, slide=_as_stated(one.slide, mpp, generated)) for one in found.arrivals
        ]
        _save_scales(store, arrivals)
        run.add(arrivals, portion(on_progress, 0.01, 1))
    return report_of(store, run.results, found.notes, arrivals)


def index_slides(
    store: Store,
    slides: Sequence[SlideRecord],
    embedding_set: EmbeddingSet,
    runner: Runner = run_here,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Bring archived slides into a region set, each from the very file that was indexed."""
    check_weights(embedding_set)
    run = _Run(store, embedding_set, runner, time.time())
    arrivals = []
    for slide in slides:
        path = store.path_of(slide)
        try:
            if run.needs(slide):
                require_in_place(store, slide)
                slide = replace(slide, file_stamp=file_stamp(path))
            arrivals.append(Arrival(path, slide))
        except SlideScoutError as error:
            run.results.append(failed(path, error))
    with taking_in(store):
        run.add(arrivals, on_progress)
    return report_of(store, run.results, (), arrivals)


def _is_resaved(store: Store, slide: SlideRecord, path: Path) -> bool:
    try:
        with open_slide(path) as opened:
            return (opened.width, opened.height) == (slide.width, slide.height) and shows_the_same(
                detect_tissue(opened).overview, load_image(store.thumbnail_path(slide.content_id))
            )
    except SlideScoutError:
        return False


def _as_stated(slide: SlideRecord, mpp: float | None, generated: bool) -> SlideRecord:
    if mpp and slide.mpp_source in ("unknown", "option"):
        slide = replace(slide, mpp=mpp, mpp_source="option")
    return replace(slide, generated=generated or slide.generated)


def _save_scales(store: Store, arrivals: Sequence[Arrival]) -> None:
    archived = store.catalog.snapshot().slides
    store.catalog.edit(
        {
            slide.slide_id: partial(_as_stated, mpp=slide.mpp, generated=False)
            for slide in (arrival.slide for arrival in arrivals)
            if slide.mpp_source == "option" and archived.get(slide.slide_id, slide).mpp != slide.mpp
        }
    )


class _Run:
    """Encodes and commits slides, and keeps their set searchable meanwhile."""

    def __init__(
        self, store: Store, embedding_set: EmbeddingSet, runner: Runner, asked_at: float
    ) -> None:
        self.results: list[FileResult] = []
        self.asked_at = asked_at
        self._arrivals: dict[str, Arrival] = {}
        self._store, self._set, self._runner = store, embedding_set, runner
        self._libraries = Libraries(store)
        self._loose_slides = self._loose_keypoints = 0

    def needs(self, slide: SlideRecord) -> bool:
        """Whether the set lacks this content at its present scale."""
        snapshot = self._store.catalog.snapshot()
        member = snapshot.members.get(self._set.name, {}).get(slide.slide_id)
        known = member and snapshot.slides[slide.slide_id].content_id == slide.content_id
        return not (member and known) or is_stale(slide, member)

    def add(self, arrivals: Sequence[Arrival], on_progress: OnProgress) -> None:
        """Encode what the set lacks, and give every file its result."""
        record_outcomes(self._store, self.results)
        for arrival in sorted(arrivals, key=lambda one: one.is_copy):
            slide = arrival.slide
            if self.needs(slide) and slide.content_id not in self._arrivals:
                stamped = replace(slide, file_stamp="") if arrival.is_copy else slide
                self._arrivals[slide.content_id] = replace(arrival, slide=stamped)
        self._encode([one.slide for one in self._arrivals.values()], portion(on_progress, 0, 0.95))
        on_progress(Progress(0.95, "Building the index"))
        self.settle()
        encoded = {one.path for one in self._arrivals.values()}
        rest = [arrival for arrival in arrivals if arrival.path not in encoded]
        self.results += unchanged_results(self._store, self._set.name, rest)

    def _encode(self, slides: Sequence[SlideRecord], on_progress: OnProgress) -> None:
        """Encode in doubling batches, or all at once if there is no projection to fit.

        The projection is fitted between batches, so the order in which workers end is immaterial.
        """
        done = 0
        while done < len(slides):
            if done:
                self.settle()
            learning = self._set.method == "dense" and not self._set.frozen
            end = min(len(slides), max(_FIRST_BATCH, 2 * done)) if learning else len(slides)
            report = portion(on_progress, done / len(slides), end / len(slides))
            with closing(self._runner(self._tasks(slides[done:end]), report)) as outcomes:
                for task, outcome in outcomes:
                    self._commit(task.path, outcome)
            done = end

    def settle(self) -> None:
        """Fit the projection if that is due, and bring the indexes up to date."""
        catalog, name = self._store.catalog, self._set.name
        snapshot = catalog.snapshot()
        if not snapshot.members.get(name):
            return
        if snapshot.sets[name].weights != self._set.weights:
            catalog.save_set(replace(snapshot.sets[name], weights=self._set.weights))
        if DEFAULT_REGION_SET not in snapshot.settings:
            catalog.set_setting(DEFAULT_REGION_SET, name)
        refit_if_due(self._store, name, self._set.fitted_on)
        self._set = catalog.snapshot().sets[name]
        self._update_indexes()

    def _tasks(self, slides: Sequence[SlideRecord]) -> list[EncodingTask]:
        store = self._store
        final = load_projection(store, self._set) if self._set.frozen else None
        return [
            EncodingTask(
                self._arrivals[slide.content_id].path,
                slide,
                self._set,
                final,
                store.vectors,
                store.thumbnail_path(slide.content_id),
                store.mask_path(slide.content_id),
            )
            for slide in slides
        ]

    def _commit(self, path: Path, outcome: Entry | Exception) -> None:
        if isinstance(outcome, OSError) and outcome.errno in (errno.ENOSPC, errno.EDQUOT):
            raise outcome
        if isinstance(outcome, Exception):
            self.results.append(failed(path, outcome))
            record_outcomes(self._store, self.results[-1:])
            return
        outcome = replace(outcome, succeeds=self._arrivals[outcome.slide.content_id].succeeds)
        (slide_id,) = self._store.catalog.add(self._set, [outcome], self.asked_at)
        if slide_id is None:
            return
        count, warnings = outcome.member.count, _warnings(outcome.slide)
        self.results.append(FileResult(str(path), slide_id, "indexed", count, warnings=warnings))
        self._loose_slides += 1
        self._loose_keypoints += outcome.member.keypoints
        if (
            self._loose_slides >= _MOST_LOOSE_SLIDES
            or self._loose_keypoints >= _MOST_LOOSE_KEYPOINTS
        ):
            self._update_indexes()

    def _update_indexes(self) -> None:
        self._libraries.get(self._set.name).update_indexes()
        self._loose_slides = self._loose_keypoints = 0


def _warnings(slide: SlideRecord) -> tuple[str, ...]:
    unknown = (
        f"No scale is stated, so a 20x scan ({ASSUMED_MPP} µm/px) is assumed. "
        "If that is wrong, correct it on the slide's page, in the label table, or with --mpp."
    )
    return slide.warnings if slide.mpp else (*slide.warnings, unknown)
