"""Each set's memory bank, kept in memory and level with the catalog."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.arrays import Array
from engine.cases.ranking import Bank
from engine.errors import SlideScoutError
from engine.learning.labels import DEFAULT_TARGET
from engine.learning.model import Descriptions, SlideModel, describe_bags, joined
from engine.learning.packing import unpack
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records.cases import ModelSummary
from engine.records.sets import EmbeddingSet, Member
from engine.records.training import TrainingReport
from engine.sets.roles import set_for
from engine.store.bank import BankRows, BankTables, StoredModel, model_version
from engine.store.folder import Store
from engine.store.snapshot import Snapshot


@dataclass(frozen=True)
class OpenBank:
    """A set's bank as of one snapshot. `members` is row for row with the bank's slides."""

    snapshot: Snapshot
    embedding_set: EmbeddingSet
    version: str
    model: SlideModel | None
    summary: ModelSummary | None
    members: Sequence[Member]
    bank: Bank

    @property
    def target(self) -> str:
        """The label column that is predicted, and shown as confirmed."""
        return self.model.labels.target if self.model else DEFAULT_TARGET

    def row(self, slide_id: str) -> int:
        """A slide's row, or an error for the user."""
        if self.snapshot.slide(slide_id).slide_id not in self.bank.rows:
            raise SlideScoutError(
                f"{slide_id} has no features in the set {self.embedding_set.name!r}. "
                "Add it to that set, or choose another."
            )
        return self.bank.rows[slide_id]


class Banks:
    """A slide that any process adds is described, and stored, when its bank is next read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tables = BankTables(store.database)
        self._open: dict[str, OpenBank] = {}
        self._opening = threading.Lock()

    def get(self, set_name: str | None, on_progress: OnProgress = ignore_progress) -> OpenBank:
        """The bank of that set, or of the default one, as it stands now."""
        with self._opening:
            snapshot = self._store.catalog.snapshot()
            chosen = set_for(snapshot, "slide", set_name)
            cached = self._open.get(chosen.name)
            if cached is None or cached.snapshot is not snapshot:
                cached = self._open[chosen.name] = self._load(snapshot, chosen, cached, on_progress)
            return cached

    def holding(self, slide_ids: Sequence[str], set_name: str | None) -> OpenBank:
        """The bank of the named set, or of the first set that has all those slides."""
        snapshot = self._store.catalog.snapshot()
        chosen = set_for(
            snapshot,
            "slide",
            set_name,
            lambda s: all(one in snapshot.members[s.name] for one in slide_ids),
        )
        return self.get(chosen.name)

    def describe(
        self, model: SlideModel | None, members: Sequence[Member], on_progress: OnProgress
    ) -> BankRows:
        """What a model makes of those members' bags."""

        def read(number: int, member: Member) -> Array:
            on_progress(Progress(number / len(members), "Updating the memory bank"))
            return self._store.vectors.bag(member.key)

        described = describe_bags(model, map(read, range(len(members)), members))
        return BankRows([member.key for member in members], **vars(described))

    def _load(
        self, snapshot: Snapshot, chosen: EmbeddingSet, old: OpenBank | None, report: OnProgress
    ) -> OpenBank:
        known: list[BankRows] = []
        held, queried = snapshot.members[chosen.name], self.tables.queried()
        slides = list(map(snapshot.slides.__getitem__, held))
        if old and old.version == model_version(snapshot, chosen.name):
            if old.snapshot.members[chosen.name] is held:
                edited = replace(old.bank, slides=slides, queried=queried, before=old.bank)
                return replace(old, snapshot=snapshot, embedding_set=chosen, bank=edited)
            version, model, summary = old.version, old.model, old.summary
            known.append(BankRows([m.key for m in old.members], **vars(old.bank.descriptions)))
        else:
            stored = self.tables.load(chosen.name)
            version = stored.version
            model = unpack(SlideModel, stored.model.weights) if stored.model else None
            summary = summarise_model(chosen.name, stored.model) if stored.model else None
            known += [stored.rows] if stored.rows else []
        members = list(held.values())
        described = {key for rows in known for key in rows.keys}
        if missing := [member for member in members if member.key not in described]:
            known.append(self.describe(model, missing, report))
            self.tables.add(chosen.name, version, missing, known[-1])
        labels = model.labels if model else None
        bank = Bank(slides, _in_order(known, members), labels, queried=queried)
        return OpenBank(snapshot, chosen, version, model, summary, members, bank)


def summarise_model(set_name: str, stored: StoredModel) -> ModelSummary:
    """A stored model as callers see it."""
    return ModelSummary(
        set_name,
        stored.trained,
        TrainingReport.from_json(stored.report),
        _having(stored.parts, "train"),
        _having(stored.parts, "val"),
        stored.out_of_fold,
    )


def _having(parts: Mapping[str, str], wanted: str) -> frozenset[str]:
    return frozenset(slide_id for slide_id, part in parts.items() if part == wanted)


def _in_order(known: Sequence[BankRows], members: Sequence[Member]) -> Descriptions:
    parts = [Descriptions(rows.pooled, rows.embedding, rows.logits) for rows in known]
    keys = [key for rows in known for key in rows.keys]
    whole = joined(parts) if len(parts) > 1 else parts[0]
    if keys == [member.key for member in members]:
        return whole
    position = {key: row for row, key in enumerate(keys)}
    return whole.take([position[member.key] for member in members])
