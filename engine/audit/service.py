"""Auditing an archive's cohort, and deciding what to do about each finding."""

from collections.abc import Sequence

from engine.audit.bags import find_same_bags
from engine.audit.findings import findings_of
from engine.audit.outliers import find_outliers
from engine.audit.rescans import find_rescans
from engine.cases.banks import Banks
from engine.errors import SlideScoutError
from engine.learning.labels import DEFAULT_TARGET
from engine.notes import Note, Remedy
from engine.progress import OnProgress, ignore_progress, portion, step_of
from engine.records.audits import AuditFinding, AuditReport, AuditStatus, FindingState, Outlier
from engine.records.sets import EmbeddingSet
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSets
from engine.sets.roles import sets_for
from engine.store.audits import AuditTables
from engine.store.bank import BankTables
from engine.store.folder import Store
from engine.store.snapshot import Snapshot
from engine.wording import some_of


class Audit:
    """Finds repeated tissue, conflicting labels, leaks between splits, and outliers."""

    def __init__(self, store: Store, open_sets: OpenSets) -> None:
        self._store, self._open_sets = store, open_sets
        self._tables = AuditTables(store.database)

    def run(self, *, on_progress: OnProgress = ignore_progress) -> AuditReport:
        """Compare the slides that no audit has with all the others, and judge every label."""
        snapshot = self._store.catalog.snapshot()
        if not snapshot.slides:
            raise SlideScoutError("The archive has no slides to audit.", Remedy.ADD_SLIDES)
        notes, compared = _uncomparable(snapshot), _compared_sets(snapshot)
        outliers: list[Outlier] = []
        unjudged = ["Outliers were not sought: no set describes whole slides."]
        for number, chosen in enumerate(compared):
            report = step_of(portion(on_progress, 0, 0.95), number, len(compared))
            if kind_of(chosen).from_pixels:
                notes += find_rescans(self._open_sets.open(chosen), self._tables, report)
            else:
                members = snapshot.members[chosen.name]
                find_same_bags(self._store.vectors, members, self._tables, report)
        if sets_for(snapshot, "slide"):
            opened = Banks(self._store).get(None, portion(on_progress, 0.95, 0.97))
            bank, judging = opened.bank, portion(on_progress, 0.97, 1)
            vectors = bank.descriptions.pooled
            outliers, unjudged = find_outliers(bank.slides, vectors, opened.target, judging)
        self._tables.finish(outliers, unjudged, snapshot.slides)
        found = tuple(finding for finding in self.findings() if finding.state == "open")
        return AuditReport(len(snapshot.slides), found, (*notes, *unjudged))

    def findings(self) -> list[AuditFinding]:
        """Open, resolved and dismissed ones. A conflict goes as soon as its label is corrected."""
        snapshot = self._store.catalog.snapshot()
        serving = sets_for(snapshot, "slide")
        target = serving and BankTables(self._store.database).target(serving[0].name)
        return findings_of(self._tables.load(), snapshot.slides, target or DEFAULT_TARGET)

    def status(self) -> AuditStatus:
        """Whether the findings are of the archive as it is now."""
        snapshot, met = self._store.catalog.snapshot(), self._tables.met()
        members = (m for s in _compared_sets(snapshot) for m in snapshot.members[s.name].values())
        unchecked = {member.slide_id for member in members if not met.get(member.key)}
        finished_at, unjudged = self._tables.finished()
        return AuditStatus(finished_at, len(unchecked), (*_uncomparable(snapshot), *unjudged))

    def resolve(self, finding_ids: str | Sequence[str]) -> None:
        """Record that findings are right, and have been dealt with."""
        self._decide(finding_ids, "resolved")

    def dismiss(self, finding_ids: str | Sequence[str]) -> None:
        """Record that findings are no fault."""
        self._decide(finding_ids, "dismissed")

    def reopen(self, finding_ids: str | Sequence[str]) -> None:
        """Take back either decision."""
        self._decide(finding_ids, "open")

    def _decide(self, finding_ids: str | Sequence[str], state: FindingState) -> None:
        wanted = {finding_ids} if isinstance(finding_ids, str) else set(finding_ids)
        slides = self._store.catalog.snapshot().slides
        findings = [finding for finding in self.findings() if finding.id in wanted]
        if unknown := wanted - {finding.id for finding in findings}:
            raise SlideScoutError(
                f"The audit has no finding {some_of(sorted(map(repr, unknown)))}. Its slides or "
                "their labels may have changed: take an id from the present findings."
            )
        self._tables.decide(findings, state, slides)


def _compared_sets(snapshot: Snapshot) -> list[EmbeddingSet]:
    """One set of keypoints, and every set of features that came without pixels."""
    keypoints = [s for s in sets_for(snapshot, "locate") if "similar" not in kind_of(s).roles]
    fullest = sorted(keypoints, key=lambda one: -len(snapshot.members[one.name]))[:1]
    return fullest + [s for s in sets_for(snapshot, "slide") if not kind_of(s).from_pixels]


def _uncomparable(snapshot: Snapshot) -> list[str]:
    keypoints = [s for s in _compared_sets(snapshot) if kind_of(s).from_pixels]
    held = snapshot.members[keypoints[0].name] if keypoints else {}
    lacking = [name for name, one in snapshot.slides.items() if one.has_pixels and name not in held]
    cause = f"The tissue of {some_of(lacking)} was not compared, for lack of keypoints."
    return [Note(f"{cause} The dense method makes them.", Remedy.INDEX_AGAIN)] if lacking else []
