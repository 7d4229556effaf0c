"""`Archive`: the one face that pages, the command line and scripts use."""

from collections.abc import Sequence
from pathlib import Path

from engine.cases.ranking import Filter
from engine.records.cases import CaseResult, TrainingResult
from engine.folders import Paths
from engine.ingest.cluster import choose_runner
from engine.ingest.removal import finish_erasure, remove_slides
from engine.sets.settings import choose_set
from engine.progress import OnProgress, ignore_progress
from engine.records.slides import Failure, IndexReport, SlideInfo, SlideLabels
from engine.regions.filters import SlideFilter
from engine.regions.libraries import Libraries
from engine.records.regions import SearchResult
from engine.services.collection import Collection
from engine.evaluation.experiments import Experiments
from engine.upkeep.doctor import Health
from engine.history import History
from engine.services.intake import Intake
from engine.jobs.queue import Jobs
from engine.pictures import Pictures
from engine.services.regions import QuerySource, RegionOptions, Regions
from engine.cases.options import CaseOptions
from engine.cases.service import Cases
from engine.store.folder import Store


class Archive:
    """A folder of indexed slides. It holds no file open, and threads and processes may share it.

    Its methods are the public interface. Its attributes other than `path` are the dashboard's
    and the command line's way in, and may change between releases. Get one from `open`.
    """

    path: Path

    def __init__(self, path: str | Path, *, create: bool = True) -> None:
        self.store = store = Store(Path(path), create=create)
        finish_erasure(store)
        self.path = store.folder
        self.libraries = libraries = Libraries(store)
        self.collection = Collection(store, libraries)
        self.regions = Regions(store, libraries)
        self.cases = Cases(store)
        self.intake = Intake(store, self.cases.bank)
        self.pictures = Pictures(store)
        self.experiments = Experiments(store, libraries)
        self.health = Health(store)
        self.jobs = Jobs(store)
        self.history = History(store)

    @classmethod
    def open(cls, path: str | Path, *, create: bool = True) -> "Archive":
        """Open the archive in a folder, making it first if need be and `create` allows."""
        return cls(path, create=create)

    def index(
        self,
        paths: Paths,
        *,
        labels: str | Path | None = None,
        mpp: float | None = None,
        encoder: str | None = None,
        weights: str | Path | None = None,
        method: str | None = None,
        finest_mpp: float | None = None,
        stride: int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Add slide files and folders. A file that fails is reported, and the rest go on.

        `labels` is a label table, and `mpp` serves for slides that state no scale. The encoder,
        method, finest scale and stride choose the embedding set, and default to those of the
        archive's default set. Slides are encoded in this process, on so many local `workers`, or
        through a Dask `scheduler`.
        """
        embedding_set = choose_set(
            self.store.catalog.snapshot(),
            method=method,
            encoder=encoder,
            weights=Path(weights).expanduser() if weights else None,
            finest_mpp=finest_mpp,
            stride=stride,
        )
        runner = choose_runner(scheduler, workers)
        return self.intake.index(
            paths, embedding_set, labels=labels, mpp=mpp, runner=runner, on_progress=on_progress
        )

    def search(
        self,
        query: QuerySource,
        *,
        k: int = 10,
        mpp: float | None = None,
        site: str | None = None,
        label: str | None = None,
        exclude_patient: str | tuple[str, ...] | None = None,
        in_slide: str | None = None,
        embedding_set: str | None = None,
    ) -> SearchResult:
        """Find the same tissue, then similar tissue, for an image or a `SlideRegion`.

        An image is a path, encoded bytes, a Pillow image or an RGB array, at any angle and zoom;
        `mpp` states its scale. `embedding_set` is a set's name or a method.
        """
        only = SlideFilter(site, label, exclude_patient, in_slide)
        return self.regions.search(query, RegionOptions(k, mpp, only, embedding_set))

    def import_features(
        self,
        paths: Paths,
        *,
        encoder: str,
        labels: str | Path | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Add slides as ready-made feature files. `encoder` names what made them, in free text."""
        return self.intake.import_features(paths, encoder, labels, on_progress)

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
        return [self.collection.describe(slide) for slide in self.collection.slides()]

    def slide(self, slide_id: str) -> SlideInfo:
        """One slide."""
        return self.collection.describe(self.collection.slide(slide_id))

    def embedding_sets(self) -> list[str]:
        """The names that `embedding_set` may take."""
        return [known.name for known in self.collection.sets()]

    def failures(self) -> list[Failure]:
        """The files that could not be added, with the cause."""
        return self.store.catalog.failures()

    def apply_labels(self, table: str | Path) -> tuple[str, ...]:
        """Label the archive's slides from a table, and return notes on what matched."""
        return self.collection.apply_labels(Path(table).expanduser())

    def edit(self, slide_id: str, labels: SlideLabels) -> tuple[str, ...]:
        """Change one slide's labels or scale, and return notes on what follows from it."""
        return self.collection.edit(slide_id, labels)

    def remove(self, slide_ids: str | Sequence[str]) -> tuple[str, ...]:
        """Remove slides with all that derives from them, and return notes on what follows.

        Of their own files, only uploaded ones are deleted.
        """
        return remove_slides(self.store, [slide_ids] if isinstance(slide_ids, str) else slide_ids)
