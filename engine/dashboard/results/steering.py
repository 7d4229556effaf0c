"""Changing an open search: its marks, its filters and its length."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.concepts.address import concept_called
from engine.limits import MAX_HITS
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.searches import RegionSearch
from engine.records.slides import SlideInfo

Change = Callable[[RegionOptions], RegionOptions]

_MOST_AT_ONCE = 48
# A second click starts a run while the first still searches, and must build on its result.
_refining: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Marker:
    """What a tick or a cross under a hit does, and those that were `given`, by the hit's id."""

    mark: Callable[[SlideRegion, bool], None]
    given: Mapping[str, bool]


def ask_for(search_id: str, change: Change) -> None:
    """Have the search changed before its page is next drawn."""
    _waiting_changes(search_id).append(change)


def ask_to(search_id: str, call: Callable[[], None]) -> None:
    """The same for a call that changes the search itself, such as adding a picture."""
    _waiting_calls(search_id).append(call)


def brought_up_to_date(archive: Archive, search_id: str) -> RegionSearch:
    """The search with what was asked for. If that is refused, it stays as it was."""
    waiting, waiting_calls = _waiting_changes(search_id), _waiting_calls(search_id)
    news = st.container(key="ss-news")
    with news, parts.showing_errors(), st.spinner("Ranking again"), _refining[search_id]:
        changes, waiting[:] = waiting[:], []
        calls, waiting_calls[:] = waiting_calls[:], []
        if changes or calls:
            _refine(archive, search_id, changes, calls)
    return _region_search(archive, search_id)


def marking(place: SlideRegion, liked: bool | None) -> Change:
    """A tick, a cross or, for None, no mark."""
    return lambda options: options.with_mark(place, liked)


def marker(archive: Archive, search_id: str, search: RegionSearch) -> Marker:
    """Marks steer a search. On a concept's hits they teach the concept."""
    if not (name := search.concept):
        return Marker(lambda place, liked: ask_for(search_id, marking(place, liked)), {})

    def teach(place: SlideRegion, liked: bool) -> None:
        options = _region_search(archive, search_id).options
        # A concept that has been removed must not come back with this one example.
        known = archive.concepts.get(name).name
        archive.concepts.teach(known, [place] * liked, [place] * (not liked))
        archive.history.refine(search_id, options)

    concept = concept_called(archive, name)
    given = {
        one.place.id: one.verdict == "like"
        for one in (concept.examples if concept else ())
        if one.place and one.source == "marked"
    }
    return Marker(lambda place, liked: ask_to(search_id, partial(teach, place, liked)), given)


def longer(options: RegionOptions) -> RegionOptions:
    """More hits."""
    return replace(options, k=min(options.k + min(options.k, _MOST_AT_ONCE), MAX_HITS))


def of_one_patient(options: RegionOptions) -> bool:
    """Whether the hits are kept to chosen patients, or to one slide."""
    return options.only.in_slide is not None or "patient" in dict(options.only.where)


def of_all_patients(options: RegionOptions) -> RegionOptions:
    """The options without that."""
    where = tuple(pair for pair in options.only.where if pair[0] != "patient")
    return replace(options, only=replace(options.only, where=where, in_slide=None))


def of_patient(slide: SlideInfo) -> Change:
    """Hits from that slide's patient alone, however many."""

    def change(options: RegionOptions) -> RegionOptions:
        only = of_all_patients(options).only
        if slide.patient:
            only = replace(only, where=(*only.where, ("patient", (slide.patient,))))
        else:
            only = replace(only, in_slide=slide.slide_id)
        return replace(options, only=only, per_patient=None)

    return change


def _waiting_changes(search_id: str) -> list[Change]:
    changes: list[Change] = st.session_state.setdefault(f"changes-{search_id}", [])
    return changes


def _waiting_calls(search_id: str) -> list[Callable[[], None]]:
    waiting_calls: list[Callable[[], None]] = st.session_state.setdefault(f"calls-{search_id}", [])
    return waiting_calls


def _refine(
    archive: Archive, search_id: str, changes: Sequence[Change], calls: Sequence[Callable[[], None]]
) -> None:
    before = _region_search(archive, search_id)
    if changes:
        archive.history.steer(search_id, partial(reduce, lambda now, change: change(now), changes))
    for call in calls:
        call()
    # The address names the opened hit by its rank, which may now be another's.
    ranks = {str(rank): hit.id for rank, hit in enumerate(before.result.hits, 1)}
    now = [hit.id for hit in _region_search(archive, search_id).result.hits]
    if (opened := ranks.get(st.query_params.get("hit", ""))) in now:
        st.query_params["hit"] = str(now.index(opened) + 1)
    elif "hit" in st.query_params:
        del st.query_params["hit"]


def _region_search(archive: Archive, search_id: str) -> RegionSearch:
    search = archive.history.get(search_id)
    assert isinstance(search, RegionSearch)
    return search
