"""The papers' experiments on an archive. Each is seeded, and stored with its settings."""

from dataclasses import replace

from engine.evaluation.reader_study import Studies
from engine.evaluation.region_experiment import available_region_methods, measure_regions
from engine.evaluation.runs import Runs
from engine.evaluation.slide_experiment import measure_slides
from engine.evaluation.strides import Strides
from engine.evaluation.tissue_experiment import measure_tissue
from engine.exchange.headers import column_name
from engine.progress import OnProgress, ignore_progress
from engine.records.experiments import RegionSettings, SlideSettings, TissueSettings
from engine.records.runs import Run
from engine.sets.opened import OpenSets
from engine.sets.roles import set_for
from engine.store.folder import Store


class Experiments:
    """`runs` holds what has been measured, `strides` calibrates, and `studies` asks people."""

    def __init__(self, store: Store, open_sets: OpenSets) -> None:
        self._store, self._open_sets = store, open_sets
        self.runs = Runs(store)
        self.strides = Strides(store, open_sets, self.runs)
        self.studies = Studies(store, open_sets)

    def region_methods(self) -> list[str]:
        """The region methods that this archive can compare."""
        return available_region_methods(self._store.catalog.snapshot())

    def regions(self, settings: RegionSettings, on_progress: OnProgress = ignore_progress) -> Run:
        """Compare region methods on queries cut from the archive's own slides."""
        return self.runs.save("regions", measure_regions(self._open_sets, settings, on_progress))

    def tissue(self, settings: TissueSettings, on_progress: OnProgress = ignore_progress) -> Run:
        """Measure how often similar tissue in other patients has the query's class."""
        return self.runs.save("tissue", measure_tissue(self._open_sets, settings, on_progress))

    def slides(self, settings: SlideSettings, on_progress: OnProgress = ignore_progress) -> Run:
        """Compare slide methods on the archive's confirmed labels."""
        settings = replace(settings, target=column_name(settings.target))
        features = set_for(self._store.catalog.snapshot(), "slide", settings.embedding_set)
        measured = measure_slides(self._store, self._open_sets, features, settings, on_progress)
        return self.runs.save("slides", measured)
