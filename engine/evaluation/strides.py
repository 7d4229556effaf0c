"""Choosing the stride between anchors: estimate α, try some strides, and apply one."""

from dataclasses import asdict, dataclass, replace

from engine.evaluation.alpha import AlphaSettings, measure_alpha, median_alpha
from engine.evaluation.bounds import PAPER_STRIDE, STRIDES, recommend_stride
from engine.evaluation.runs import Runs
from engine.evaluation.stride_cost import Cost, CostModel, measure_costs
from engine.evaluation.stride_sweep import SweepSettings, measure_strides
from engine.ingest.sets import Sets
from engine.limits import check_range
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.slides import IndexReport
from engine.sets.opened import OpenSets
from engine.sets.settings import region_set
from engine.store.folder import Store
from engine.store.runs import Run

_SWEEP_ENDS = (40, 160)


@dataclass(frozen=True)
class Advice:
    """The `recommended` stride's estimated cost, beside that of the stride that was calibrated."""

    alpha: float
    tolerance: float
    recommended: Cost
    current: Cost

    @property
    def caveat(self) -> str:
        """What the recommendation is worth."""
        ends = {
            STRIDES[0]: "This is the narrowest stride that can be indexed. ",
            STRIDES[-1]: "This is the cap, half a window: the paper's analysis goes no wider. ",
        }
        loose = "The bounds are loose, so confirm a stride with a measured sweep."
        return ends.get(self.recommended.stride, "") + loose

    @property
    def strides_to_try(self) -> list[int]:
        """Both strides, the paper's, and one to either side."""
        return sorted({self.recommended.stride, self.current.stride, PAPER_STRIDE, *_SWEEP_ENDS})


class Strides:
    """All of this concerns the set that finds similar tissue."""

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
        return Advice(alpha, tolerance, costs.at(stride), costs.at(costs.stride))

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


def check_tolerance(tolerance: float) -> None:
    """Refuse a tolerance that is out of range."""
    check_range("tolerance", tolerance, 0.0001, 10_000)
