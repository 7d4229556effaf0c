"""What a slide search is asked beside its slide, and whether a bank can answer that."""

from dataclasses import dataclass
from typing import get_args

from engine.learning.labels import LabelSpace
from engine.cases.ranking import Bank, Filter
from engine.errors import SlideScoutError
from engine.ingest.labels import with_labels
from engine.limits import check_hit_count, check_mpp
from engine.naming import folded
from engine.records.slides import SlideLabels, SlideRecord, labels_in


@dataclass(frozen=True)
class CaseOptions:
    """See `Archive.similar`. `site` and `patient` override the query slide's own."""

    k: int = 5
    filter: Filter = "auto"
    same_site: bool = False
    site: str | None = None
    patient: str | None = None
    label: str | None = None
    include_own_patient: bool = False
    remember: bool = True
    mpp: float | None = None
    embedding_set: str | None = None

    def __post_init__(self) -> None:
        check_hit_count(self.k)
        check_mpp(self.mpp)
        if self.filter not in get_args(Filter):
            raise SlideScoutError(
                f"There is no filter {self.filter!r}. Choose auto, none, sr or ci."
            )
        if self.label and self.filter != "ci":
            raise SlideScoutError("Only the ci filter takes a label. Add --filter ci.")

    @property
    def origin(self) -> SlideLabels:
        """What is said of the query's patient and site."""
        return SlideLabels(patient=self.patient or None, site=self.site or None)

    def as_asked(self, name: str, slide: SlideRecord, bank: Bank) -> SlideRecord:
        """The slide as it is described here. Refuses a filter that lacks its model or label."""
        slide = with_labels(slide, self.origin)
        if self.filter not in ("sr", "ci"):
            return slide
        labels = bank.labels_for(self.filter)
        return slide if self.filter == "sr" else _with_known_label(name, slide, self.label, labels)


def _with_known_label(
    name: str, slide: SlideRecord, given: str | None, labels: LabelSpace
) -> SlideRecord:
    wanted = given or slide.value(labels.target)
    matches = [label for label in labels.classes if folded(label) == folded(wanted)]
    if not matches:
        raise SlideScoutError(
            f"{name}: the ci filter needs the query's true label. "
            f"Give --label, as one of: {', '.join(labels.classes)}."
        )
    return with_labels(slide, labels_in(labels.target, matches[0]))
