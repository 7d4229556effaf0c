"""Choosing the stride between anchors: estimate α, try some strides, and apply one."""

from dataclasses import asdict, replace

from engine.evaluation.alpha import measure_alpha, median_alpha
from engine.evaluation.bounds import bounds_by_stride, eta, recommend_stride
from engine.evaluation.runs import Runs
from engine.evaluation.stride_cost import CostModel, measure_costs
from engine.evaluation.stride_sweep import measure_strides
from engine.ingest.sets import Sets
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.experiments import AlphaSettings, SweepSettings
from engine.records.runs import Run
from engine.records.slides import IndexReport
from engine.records.strides import Advice, check_tolerance
from engine.sets.opened import OpenSets
from engine.sets.settings import region_set
from engine.store.folder import Store


class Strides:
    """All of this concerns the set that finds similar tissue."""

    bounds = staticmethod(bounds_by_stride)

    def __init__(self, store: Store, open_sets: OpenSets, runs: Runs) -> None:
        self._store, self._open_sets, self._runs = store, open_sets, runs

    def calibrate(self, settings: AlphaSettings, on_progress: OnProgress = ignore_progress) -> Run:
        """Estimate α, and measure what the set costs as it is."""
        searched = self._open_sets.similar()
        measured = measure_alpha(searched, settings, portion(on_progress, 0, 0.9))
        costs = {"costs": asdict(measure_costs(searched))}
        return self._runs.save(
            "calibration", replace(measured, settings={**measured.settings, **costs})
        )

    def advise(self, run: Run, tolerance: float = 1.0, alpha: float | None = None) -> Advice:
        """The stride for a calibration's median α, or for another `alpha`."""
        check_tolerance(tolerance)
        if alpha is None:
            alpha = median_alpha(self._runs.figures(run))
        costs = CostModel(**run.settings["costs"])
        stride = recommend_stride(alpha, tolerance)
        return Advice(alpha, tolerance, eta(tolerance), costs.at(stride), costs.at(costs.stride))

    def sweep(self, settings: SweepSettings, on_progress: OnProgress = ignore_progress) -> Run:
        """Measure search at each stride, on a few slides. The archive's own sets do not change."""
        return self._runs.save(
            "sweep", measure_strides(self._open_sets.similar(), settings, on_progress)
        )

    def apply(self, stride: int, on_progress: OnProgress = ignore_progress) -> IndexReport:
        """Index the set's slides at that stride. If none fails, the new set takes over."""
        snapshot = self._store.catalog.snapshot()
        old, new = self._open_sets.similar().embedding_set, region_set(snapshot, stride=stride)
        report = Sets(self._store, self._open_sets).switch("similar", new, on_progress)
        note = f"Search now uses {new.name}."
        if new.name != old.name:
            note += f" {old.name} is kept, to compare with or to go back to."
        return IndexReport(report.files, (note, *report.notes))
