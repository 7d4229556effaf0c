"""`Archive`: the only way in, for pages, commands and scripts alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path

from engine.audit.service import Audit
from engine.cases.service import Cases
from engine.collecting import Collections
from engine.concepts.service import Concepts
from engine.evaluation.experiments import Experiments
from engine.exchange.service import Exchange
from engine.exports.service import Exports
from engine.folders import Paths
from engine.history import History
from engine.ingest.cluster import choose_runner
from engine.ingest.features import import_feature_files
from engine.ingest.indexing import index_files
from engine.ingest.labels import with_labels
from engine.ingest.removal import finish_erasure, remove_slides
from engine.ingest.sets import Sets
from engine.ingest.tables import Tables, apply_table, check_table, take_labels, undo_table
from engine.jobs.queue import Jobs
from engine.limits import check_mpp
from engine.naming import several
from engine.notes import Note, Remedy
from engine.pictures import Pictures
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.cases import CaseOptions, CaseResult, Filter, TrainingResult
from engine.records.regions import RegionOptions, SearchResult
from engine.records.slides import Failure, IndexReport, SlideInfo, SlideLabels, SlideRecord
from engine.records.tables import Columns
from engine.regions.search import Asked, Regions
from engine.sets.imported import imported_set
from engine.sets.opened import OpenSets
from engine.sets.roles import filled_with
from engine.sets.settings import region_set
from engine.store.folder import Store
from engine.store.sweep import sweep_uploads
from engine.upkeep.doctor import Doctor
from engine.upkeep.installation import Upkeep
from engine.wording import some_of


class Archive:
    """A folder of indexed slides. It holds no file open, and threads and processes may share it.

    Its methods do the everyday jobs, and its named parts the rest. Get one from `open`.
    """

    path: Path
    upkeep = Upkeep()

    def __init__(self, store: Store) -> None:
        finish_erasure(store)
        self.path, self._store = store.folder, store
        self._open_sets = open_sets = OpenSets(store)
        self._described: dict[str, tuple[SlideRecord, SlideInfo]] = {}
        self.sets = Sets(store, open_sets)
        self.regions = Regions(store, open_sets, lambda name: self.concepts.results.column(name))
        self.concepts = Concepts(store, open_sets, self.regions)
        self.cases = Cases(store)
        self.pictures = Pictures(store)
        self.history = History(store, self.regions, self.cases, self.concepts)
        self.experiments = Experiments(store, open_sets)
        self.audit = Audit(store, open_sets)
        self.exchange = Exchange()
        self.exports = Exports(store)
        self.collections = Collections(store, self.regions)
        self.tables = Tables(store)
        self.jobs = Jobs(store)
        self.doctor = Doctor(store)

    @classmethod
    def open(cls, path: str | Path, *, create: bool = True) -> "Archive":
        """Open the archive in a folder, making it first if need be and `create` allows."""
        return cls(Store(Path(path), create=create))

    def index(
        self,
        paths: Paths,
        *,
        labels: str | Path | None = None,
        columns: Columns | None = None,
        folders_as: str | None = None,
        mpp: float | None = None,
        encoder: str | None = None,
        weights: str | Path | None = None,
        method: str | None = None,
        finest_mpp: float | None = None,
        stride: int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        generated: bool = False,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Add slide files and folders. A file that fails is reported, and the rest go on.

        `labels` is a label table, and `mpp` serves for slides that state no scale. The encoder,
        method, finest scale and stride choose the set, and default to those of the
        set for similar tissue. Slides are encoded in this process, on so many local `workers`, or
        through a Dask `scheduler`. `columns` gives the header that plays a role in the table;
        `folders_as` takes a column, such as `label`, from the name of each slide's folder.
        Slides that are `generated` are marked so wherever they are shown.
        """
        snapshot = self._store.catalog.snapshot()
        chosen = region_set(
            snapshot,
            method=method,
            encoder=encoder,
            weights=Path(weights).expanduser() if weights else None,
            finest_mpp=finest_mpp,
            stride=stride,
        )
        report = index_files(
            self._store,
            paths,
            filled_with(snapshot, chosen),
            table=take_labels(self._store, paths, labels, columns, folders_as),
            mpp=mpp,
            generated=generated,
            runner=choose_runner(scheduler, workers),
            on_progress=portion(on_progress, 0, 0.98),
        )
        self.sets.follow_scales()
        added = sorted({result.slide_id for result in report.files if result.slide_id})
        notes = (
            *report.notes,
            *(self.sets.lacking_notes("similar", added) or self.sets.idle_notes(chosen.name)),
            *self.sets.lacking_notes("slide", added),
            *self.cases.bank.refresh(portion(on_progress, 0.98, 1)),
        )
        return IndexReport(report.files, notes)

    def search(
        self,
        query: Asked,
        *,
        k: int = 10,
        mpp: float | None = None,
        site: str | None = None,
        label: str | None = None,
        exclude_patient: str | tuple[str, ...] | None = None,
        in_slide: str | None = None,
        embedding_set: str | None = None,
        where: Mapping[str, str | Sequence[str]] | None = None,
        like: Sequence[Asked] = (),
        unlike: Sequence[Asked] = (),
        by: str | None = None,
        per_patient: int | None = None,
    ) -> SearchResult:
        """Find the same tissue, then similar tissue, for an image or a `SlideRegion`.

        An image is a path, encoded bytes, a Pillow image or an RGB array, at any angle and zoom;
        `mpp` states its scale. `embedding_set` is a set's name or a method. A region may be given
        as a slide's id or a hit's. `where` gives the value, or values, wanted of any label column.
        Similar tissue is ranked by the `like` and `unlike` examples too, which take the query's
        forms, and with respect to the label column `by`.
        """
        options = RegionOptions(k, mpp, embedding_set=embedding_set, by=by, per_patient=per_patient)
        options = options.filtered(
            site=site, label=label, exclude_patient=exclude_patient, in_slide=in_slide, where=where
        )
        return self.regions.search(query, options, like=several(like), unlike=several(unlike))

    def import_features(
        self,
        paths: Paths,
        *,
        encoder: str,
        labels: str | Path | None = None,
        slides: Paths | None = None,
        columns: Columns | None = None,
        folders_as: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Add slides as ready-made feature files. `encoder` names what made them, in free text.

        Each gets the pixels of its namesake among the files and folders `slides`.
        """
        target, reading = imported_set(encoder), portion(on_progress, 0, 0.7)
        table = take_labels(self._store, paths, labels, columns, folders_as, features=True)
        report = import_feature_files(
            self._store, paths, target, table=table, slides=slides, on_progress=reading
        )
        if all(result.status == "failed" for result in report.files):
            return report
        notes, before = report.notes, self.sets.serving("slide")
        if before and before.name != target.name:
            notes += (f"Slide search now uses the set {target.name!r}.",)
        self._store.catalog.choose({"slide": target.name})
        self.sets.make_searchable(target.name, portion(on_progress, 0.7, 0.8))
        notes += self.cases.bank.refresh(portion(on_progress, 0.8, 1))
        return IndexReport(report.files, notes)

    def train(
        self,
        *,
        target: str = "label",
        seed: int = 0,
        embedding_set: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> TrainingResult:
        """Train the slide model on the `target` label column, and predict for every slide."""
        return self.cases.train(target, seed, embedding_set, on_progress).outcome()

    def similar(
        self,
        slide: str | Path,
        *,
        k: int = 5,
        filter: Filter = "auto",
        same_site: bool = False,
        site: str | None = None,
        patient: str | None = None,
        label: str | None = None,
        include_own_patient: bool = False,
        remember: bool = True,
        mpp: float | None = None,
        embedding_set: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> CaseResult:
        """Find cases like a slide, given by id or file, and predict its label.

        A new file joins the memory bank if `remember` is set. `site` is the query's site and
        narrows the search; `label` is its true label, which only the `ci` filter uses. `patient`
        is the query's, to be left out, and `mpp` serves for a file that states no scale.
        """
        options = CaseOptions(
            k=k,
            filter=filter,
            same_site=same_site,
            site=site,
            patient=patient,
            label=label,
            include_own_patient=include_own_patient,
            remember=remember,
            mpp=mpp,
            embedding_set=embedding_set,
        )
        return self.cases.similar(slide, options, on_progress)

    def slides(self) -> list[SlideInfo]:
        """Every slide, by id."""
        return list(map(self._describe, self._store.catalog.snapshot().slides.values()))

    def slide(self, slide_id: str) -> SlideInfo:
        """One slide."""
        return self._describe(self._store.catalog.snapshot().slide(slide_id))

    def embedding_sets(self) -> list[str]:
        """The names of the sets, but for the keypoints. `sets.all()` has those, and tells more."""
        return [one.name for one in self.sets.all() if one.roles != ("locate",)]

    def failures(self) -> list[Failure]:
        """The files that could not be added, with the cause."""
        return self._store.catalog.failures()

    def dismiss_failures(self, paths: str | Sequence[str]) -> None:
        """Take those paths off the list of failures. One that fails again comes back."""
        self._store.catalog.record_failures((), mended=several(paths))

    def apply_labels(
        self, table: str | Path, *, columns: Columns | None = None
    ) -> tuple[Note, ...]:
        """Label the archive's slides from a table, and return notes on what matched."""
        return tuple(map(Note, (*apply_table(self._store, table, columns), *self._rescale_notes())))

    def undo_labels(self) -> tuple[Note, ...]:
        """Take back the last table that changed a label. What was edited since stays."""
        return (Note(undo_table(self._store)), *self._rescale_notes())

    def edit(self, slide_id: str, labels: SlideLabels) -> tuple[Note, ...]:
        """Change one slide's labels or scale, and return notes on what follows from it."""
        self.slide(slide_id)
        check_mpp(labels.mpp, f"The scale of {slide_id}")
        self._store.catalog.edit({slide_id: partial(with_labels, labels=labels)})
        return self._rescale_notes() if labels.mpp else ()

    def remove(self, slide_ids: str | Sequence[str]) -> tuple[Note, ...]:
        """Remove slides with all that derives from them, and return notes on what follows.

        Of their own files, only uploaded ones are deleted.
        """
        named = [slide_ids] if isinstance(slide_ids, str) else slide_ids
        return tuple(map(Note, remove_slides(self._store, named)))

    def check_table(self, table: str | Path) -> None:
        """Refuse a label table that cannot be read, and change nothing."""
        check_table(self._store, table)

    def revision(self) -> str:
        """Text that changes whenever slides, labels, sets or models do, for caches."""
        return self._store.database.revision()

    @contextmanager
    def receiving(self) -> Iterator[Path]:
        """The folder for uploads. One that no job or slide has taken up by the end is deleted."""
        try:
            with self._store.lock("uploads"):
                yield self._store.uploads
        finally:
            sweep_uploads(self._store)

    def _describe(self, slide: SlideRecord) -> SlideInfo:
        known = self._described.get(slide.slide_id)
        if known is None or known[0] is not slide:
            values = {field.name: getattr(slide, field.name) for field in fields(SlideInfo)}
            values.update(path=self._store.path_of(slide), warnings=slide.cautions)
            values.update(columns=dict(slide.columns))
            known = self._described[slide.slide_id] = slide, SlideInfo(**values)
        return known[1]

    def _rescale_notes(self) -> tuple[Note, ...]:
        self.sets.follow_scales()
        stale = self.sets.stale()
        return (
            (Note(f"The scale of {some_of(stale)} has changed.", Remedy.INDEX_AGAIN),)
            if stale
            else ()
        )
