"""`Archive.sets`: listing the sets, giving them roles, updating and removing them."""

from collections.abc import Collection, Iterator

from engine.errors import SlideScoutError
from engine.ingest.indexing import index_slides
from engine.ingest.offers import encoder_offers, set_like
from engine.notes import Note, Remedy
from engine.progress import OnProgress, Progress, ignore_progress, step_of
from engine.records.sets import ROLES, EmbeddingSet, EncoderOffer, Role, SetInfo
from engine.records.slides import FileResult, IndexReport, SlideRecord
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSets
from engine.sets.roles import choices_for, roles_of, set_for, sets_for
from engine.sets.scales import is_stale
from engine.store.folder import Store
from engine.store.sweep import delete_path, sweep
from engine.wording import some_of


class Sets:
    """A set's vectors are compared only with each other. One set serves each role."""

    def __init__(self, store: Store, open_sets: OpenSets) -> None:
        self._store, self._open_sets = store, open_sets

    def all(self) -> list[SetInfo]:
        """Every set, by name."""
        snapshot = self._store.catalog.snapshot()
        serving = {role: sets_for(snapshot, role)[:1] for role in ROLES}
        return [
            SetInfo(
                **{name: getattr(one, name) for name in ("name", "method", "encoder", "stride")},
                slides=len(snapshot.members[one.name]),
                roles=roles_of(snapshot, one),
                serves=tuple(role for role in ROLES if one in serving[role]),
                from_pixels=kind_of(one).from_pixels,
            )
            for one in snapshot.sets.values()
        ]

    def able(self, role: Role) -> list[SetInfo]:
        """The sets that can serve a role, starting with the one that does."""
        first = [one.name for one in sets_for(self._store.catalog.snapshot(), role)]
        able = {one.name: one for one in self.all() if role in one.roles and one.slides}
        return [able[name] for name in dict.fromkeys([*first, *able]) if name in able]

    def serving(self, role: Role) -> SetInfo | None:
        """The set that serves a role, if any can."""
        return next((one for one in self.all() if role in one.serves), None)

    def vector_counts(self, name: str, slide_ids: Collection[str] | None = None) -> dict[str, int]:
        """How many vectors each of those slides, or each of all, has in a set that holds it."""
        members = self._store.catalog.snapshot().members.get(name, {})
        wanted = members if slide_ids is None else filter(members.__contains__, slide_ids)
        return {slide_id: members[slide_id].count for slide_id in wanted}

    def describe_index(self, name: str) -> str:
        """The size and kind of a set's index, in a few words."""
        snapshot = self._store.catalog.snapshot()
        chosen = snapshot.embedding_set(name)
        if roles_of(snapshot, chosen) == ("slide",):
            return "searched exactly"
        if kind_of(chosen).learns and chosen.projection is None:
            # Opening it now would fit the projection, for a caller who may not even search.
            return "being built"
        opened = self._open_sets.open(chosen)
        return str(opened.files.index.describe(opened.shards))

    def check(self, role: Role, name: str) -> None:
        """Refuse a set that cannot serve a role."""
        if role not in ROLES:
            raise SlideScoutError(f"There is no role {role!r}. Choose one of {', '.join(ROLES)}.")
        set_for(self._store.catalog.snapshot(), role, name)

    def offers(self) -> list[EncoderOffer]:
        """Other encoders to find similar tissue with, and what each would take."""
        return encoder_offers(self._store.catalog.snapshot())

    def add(self, encoder: str, on_progress: OnProgress = ignore_progress) -> str:
        """Fill and name a set like that for similar tissue, with another encoder. No role moves."""
        catalog, snapshot = self._store.catalog, self._store.catalog.snapshot()
        present = set_for(snapshot, "similar")
        if not kind_of(present).from_pixels:
            cause = f"{present.name} was imported, so no set like it can be encoded."
            raise SlideScoutError(f"{cause} Index the slide files with {encoder}.")
        chosen = set_like(snapshot, present, encoder)
        slides = [snapshot.slides[name] for name in snapshot.members[present.name]]
        catalog.choose({"similar": present.name})
        report = index_slides(self._store, slides, [chosen], on_progress)
        if errors := [result.error for result in report.files if result.error]:
            raise SlideScoutError(f"{chosen.name} lacks {len(errors):,} of the slides. {errors[0]}")
        return chosen.name

    def use(self, role: Role, name: str, on_progress: OnProgress = ignore_progress) -> IndexReport:
        """Have a set serve a role, once it holds every slide that the role finds now."""
        self.check(role, name)
        snapshot = self._store.catalog.snapshot()
        if role == "locate" and name in (one.name for one in sets_for(snapshot, "similar")):
            report = self.switch("similar", snapshot.sets[name], on_progress)
            both = Note(
                f"{name} locates and ranks in one step, so it now finds similar tissue too."
            )
            return IndexReport(report.files, (both, *report.notes))
        return self.switch(role, set_for(snapshot, role, name), on_progress)

    def switch(self, role: Role, chosen: EmbeddingSet, on_progress: OnProgress) -> IndexReport:
        """The same for a set that may be new. If a slide cannot join it, nothing is switched."""
        store, snapshot, kind = self._store, self._store.catalog.snapshot(), kind_of(chosen)
        found = [snapshot.slides[name] for name in snapshot.members[set_for(snapshot, role).name]]
        partner = kind.partner(chosen) if role == "similar" else None
        report = IndexReport(())
        if kind.from_pixels:
            slides = [slide for slide in found if slide.has_pixels]
            report = index_slides(store, slides, [chosen, *filter(None, [partner])], on_progress)
        if errors := [result.error for result in report.files if result.error]:
            raise SlideScoutError(
                f"{chosen.name} would lose {len(errors):,} of the slides, so it is not used. "
                f"{errors[0]}"
            )
        store.catalog.choose(choices_for(store.catalog.snapshot(), role, chosen.name))
        return IndexReport(report.files, self.lacking_notes(role, [s.slide_id for s in found]))

    def idle_notes(self, name: str) -> tuple[Note, ...]:
        """A note if slides went into that set, while another finds similar tissue."""
        snapshot = self._store.catalog.snapshot()
        if not snapshot.members.get(name) or (used := set_for(snapshot, "similar").name) == name:
            return ()
        cause = f"These slides are in the set {name}, and search uses {used}."
        return (Note(cause, Remedy.SWITCH_SET),)

    def lacking_notes(self, role: Role, slide_ids: Collection[str]) -> tuple[Note, ...]:
        """A note if the set that serves a role lacks any of those slides."""
        snapshot = self._store.catalog.snapshot()
        for serving in sets_for(snapshot, role)[:1]:
            if absent := [name for name in slide_ids if name not in snapshot.members[serving.name]]:
                cause = (
                    f"The set {serving.name} is used to {ROLES[role]}, and lacks {some_of(absent)}."
                )
                kind = kind_of(serving)
                if kind.from_pixels and not any(snapshot.slides[one].has_pixels for one in absent):
                    return (Note(f"{cause} Those have only features.", Remedy.NAME_SET),)
                can_switch = role == "similar" and kind.from_pixels
                return (Note(cause, Remedy.SWITCH_SET if can_switch else kind.how_to_add),)
        return ()

    def remove(self, name: str) -> None:
        """Delete a set with its vectors and model, and its keypoints unless they are shared.

        Slides and labels stay.
        """
        store, snapshot = self._store, self._store.catalog.snapshot()
        snapshot.embedding_set(name)
        partners = {s.name: p.name for s in snapshot.sets.values() if (p := kind_of(s).partner(s))}
        partner = partners.pop(name, None)
        for gone in [name, *([partner] if partner and partner not in partners.values() else [])]:
            store.catalog.remove_set(gone)
            delete_path(store.cache_folder(gone))
            delete_path(store.set_folder(gone))
        sweep(store)

    def make_searchable(self, name: str, on_progress: OnProgress = ignore_progress) -> None:
        """Fit and index a set that slides have joined, so that its first search need not."""
        chosen = self._store.catalog.snapshot().embedding_set(name)
        on_progress(Progress(0, "Building the index"))
        kind_of(chosen).settle(self._store, chosen)
        if chosen.name in (one.name for one in sets_for(self._store.catalog.snapshot(), "similar")):
            self._open_sets.open(chosen).update_index()

    def follow_scales(self) -> None:
        """Have corrected scales take effect in the sets that need not be encoded again for it."""
        for chosen in self._store.catalog.snapshot().sets.values():
            kind_of(chosen).follow_scales(self._store, chosen)

    def stale(self) -> list[str]:
        """The slides whose scale was corrected after they were encoded."""
        return sorted({slide.slide_id for slide, _ in self._stale()})

    def encode_stale(self, on_progress: OnProgress = ignore_progress) -> IndexReport:
        """Encode those slides again, for every set that holds them."""
        groups: dict[tuple[EmbeddingSet, ...], list[SlideRecord]] = {}
        sets_of: dict[str, list[EmbeddingSet]] = {}
        for slide, chosen in self._stale():
            sets_of.setdefault(slide.slide_id, []).append(chosen)
        for slide_id, sets in sets_of.items():
            groups.setdefault(tuple(sets), []).append(
                self._store.catalog.snapshot().slide(slide_id)
            )
        results: list[FileResult] = []
        for number, (group, slides) in enumerate(groups.items()):
            report = step_of(on_progress, number, len(groups))
            results += index_slides(self._store, slides, group, report).files
        return IndexReport(tuple(results))

    def _stale(self) -> Iterator[tuple[SlideRecord, EmbeddingSet]]:
        snapshot = self._store.catalog.snapshot()
        for chosen in snapshot.sets.values():
            if kind_of(chosen).from_pixels:
                for slide_id, member in snapshot.members[chosen.name].items():
                    slide = snapshot.slides[slide_id]
                    if slide.mpp != member.mpp and is_stale(slide, member):
                        yield slide, chosen
