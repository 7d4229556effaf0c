"""An indexing run: identify files, encode, commit slide by slide, and leave the sets searchable."""

import errno
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.exchange.features import lie_within
from engine.exchange.tables import LabelTable
from engine.folders import Paths
from engine.ingest.encoding import task_for
from engine.ingest.identity import Arrival, FileKind, identify
from engine.ingest.outcomes import failed, record_failure, record_outcomes
from engine.ingest.reports import report_of, taking_in, unchanged_results
from engine.ingest.runners import Runner, run_here
from engine.ingest.scenes import is_resaved
from engine.limits import check_mpp
from engine.notes import Note, Remedy
from engine.pictures import require_in_place
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.sets import EmbeddingSet
from engine.records.slides import ASSUMED_MPP, FileResult, IndexReport, SlideRecord
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSets
from engine.sets.scales import is_stale
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.identity import file_stamp
from engine.slides.opening import count_scenes, open_slide
from engine.store.catalog import Entry
from engine.store.folder import Store

# Searches scan new slides exactly, so the index takes them in before they are many.
_MOST_LOOSE_SLIDES, _MOST_LOOSE_VECTORS = 32, 300_000
_FIRST_BATCH = 64
_NO_SCALE = Note(
    f"No scale is stated, so a 20x scan ({ASSUMED_MPP} µm/px) is assumed.", Remedy.GIVE_SCALE
)


def index_files(
    store: Store,
    paths: Paths,
    sets: Sequence[EmbeddingSet],
    *,
    table: LabelTable | None = None,
    mpp: float | None = None,
    generated: bool = False,
    runner: Runner = run_here,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Add slide files and folders to some sets. The report counts vectors in the first.

    Work that is already done is not repeated. `generated` slides show no real tissue.
    """
    check_mpp(mpp)
    run, files = _Run(store, sets, runner), find_slides(paths)
    run.results += [failed(Path(bad.path), SlideScoutError(bad.error)) for bad in files.refused]
    kind = FileKind(True, slide_stem, partial(is_resaved, store), partial(_may_join, store))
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
    sets: Sequence[EmbeddingSet],
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Bring archived slides into some sets, each from the very file that was indexed."""
    run, arrivals = _Run(store, sets, run_here), []
    for slide in slides:
        path = store.path_of(slide)
        try:
            if run.lacking(slide):
                require_in_place(store, slide)
                slide = replace(slide, file_stamp=file_stamp(path))
            arrivals.append(Arrival(path, slide))
        except SlideScoutError as error:
            run.results.append(failed(path, error))
    with taking_in(store):
        run.add(arrivals, on_progress)
    return report_of(store, run.results, (), arrivals)


def _may_join(store: Store, slide: SlideRecord, path: Path) -> bool:
    if slide.has_pixels:
        return False
    members = store.catalog.snapshot().members.values()
    keys = [held[slide.slide_id].key for held in members if slide.slide_id in held]
    # Of several scenes, it is the first that would join.
    with suppress(SlideScoutError), open_slide(path, int(count_scenes(path) > 1)) as opened:
        return all(lie_within(store.vectors.boxes(k), opened.width, opened.height) for k in keys)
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
    """Encodes and commits slides, and keeps their sets searchable meanwhile."""

    def __init__(self, store: Store, sets: Sequence[EmbeddingSet], runner: Runner) -> None:
        for chosen in sets:
            check_weights(chosen)
        self.results: list[FileResult] = []
        self.asked_at = store.asked_at or time.time()
        self._store, self._sets, self._runner = store, list(sets), runner
        self._open_sets = OpenSets(store)
        self._loose_slides = self._loose_vectors = 0

    def lacking(self, slide: SlideRecord) -> list[EmbeddingSet]:
        """The sets that do not have this content at its present scale."""
        snapshot = self._store.catalog.snapshot()
        members = ((chosen, snapshot.member(chosen.name, slide)) for chosen in self._sets)
        return [chosen for chosen, member in members if member is None or is_stale(slide, member)]

    def add(self, arrivals: Sequence[Arrival], on_progress: OnProgress) -> None:
        """Encode what the sets lack, and give every file its result.

        Sets learn between batches that double, so the order in which workers end is immaterial.
        """
        record_outcomes(self._store, self.results)
        by_content: dict[str, Arrival] = {}
        for one in sorted(arrivals, key=lambda one: one.is_copy):
            if self.lacking(one.slide):
                slide = replace(one.slide, file_stamp="") if one.is_copy else one.slide
                by_content.setdefault(slide.content_id, replace(one, slide=slide))
        due, done = list(by_content.values()), 0
        learning = any(kind_of(chosen).learns for chosen in self._sets)
        while done < len(due):
            if done:
                self._settle()
            end = min(len(due), max(_FIRST_BATCH, 2 * done)) if learning else len(due)
            share = 0.95 / len(due)
            self._encode(due[done:end], portion(on_progress, done * share, end * share))
            done = end
        on_progress(Progress(0.95, "Building the index"))
        self._settle()
        encoded = {(one.path, one.slide.content_id) for one in due}
        rest = [one for one in arrivals if (one.path, one.slide.content_id) not in encoded]
        self.results += unchanged_results(self._store, self._sets[0].name, rest)

    def _encode(self, arrivals: Sequence[Arrival], on_progress: OnProgress) -> None:
        succeeds = {one.slide.content_id: one.succeeds for one in arrivals}
        tasks = [
            # Another writer may have done a slide since, and it is then done again.
            task_for(self._store, one.path, one.slide, self.lacking(one.slide) or self._sets)
            for one in arrivals
        ]
        with closing(self._runner(tasks, on_progress)) as outcomes:
            for task, outcome in outcomes:
                if isinstance(outcome, Entry):
                    self._commit(
                        task.path, replace(outcome, succeeds=succeeds[task.slide.content_id])
                    )
                elif isinstance(outcome, OSError) and outcome.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise outcome
                else:
                    self.results.append(record_failure(self._store, task.path, outcome))

    def _commit(self, path: Path, entry: Entry) -> None:
        catalog, slide, first = self._store.catalog, entry.slide, self._sets[0].name
        (slide_id,) = catalog.add(self._sets, [entry], self.asked_at)
        if slide_id is None:
            return
        member = entry.members.get(first) or catalog.snapshot().member(first, slide)
        warnings = slide.warnings if slide.mpp else (*slide.warnings, _NO_SCALE)
        count = member.count if member else 0
        self.results.append(FileResult(str(path), slide_id, "indexed", count, warnings=warnings))
        self._loose_slides += 1
        self._loose_vectors += max(member.count for member in entry.members.values())
        if self._loose_slides >= _MOST_LOOSE_SLIDES or self._loose_vectors >= _MOST_LOOSE_VECTORS:
            self._update_indexes()

    def _settle(self) -> None:
        """Let each set learn from its slides, and bring the indexes up to date."""
        catalog = self._store.catalog
        for at, chosen in enumerate(self._sets):
            snapshot, kind = catalog.snapshot(), kind_of(chosen)
            if not snapshot.members.get(chosen.name):
                continue
            if snapshot.sets[chosen.name].weights != chosen.weights:
                catalog.save_set(replace(snapshot.sets[chosen.name], weights=chosen.weights))
            if "similar" in kind.roles and snapshot.chosen("similar") is None:
                catalog.choose({"similar": chosen.name})
            kind.settle(self._store, chosen)
            self._sets[at] = catalog.snapshot().sets[chosen.name]
        self._update_indexes()

    def _update_indexes(self) -> None:
        for chosen in self._sets:
            if kind_of(chosen).indexed and self._store.catalog.snapshot().members.get(chosen.name):
                self._open_sets.open(chosen).update_index()
        self._loose_slides = self._loose_vectors = 0
