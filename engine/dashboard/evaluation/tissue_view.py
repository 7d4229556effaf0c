"""A run of similar tissue: what it comes to in words, and its queries beside their hits."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, theme, urls
from engine.dashboard.cards import Card, show_card
from engine.dashboard.evaluation.bars import with_interval
from engine.dashboard.navigation import go
from engine.dashboard.search.asking import find_from_slide
from engine.figures.drawing import SAME_TISSUE
from engine.records.experiments import BY_LABEL, CHANCE, LOOKS, MARKED, PLAIN, UNMARKED
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.runs import OVERALL, Figure, Place, Run, Trial, figures_of

_METHODS = {
    CHANCE: "picks tissue at random",
    PLAIN: "compares one plain vector for each image",
    LOOKS: "is the search as it starts",
    BY_LABEL: "also learns from other patients' labels",
    UNMARKED: "is the next ten hits",
    MARKED: "is the next ten after a tick or a cross on each of the first ten",
}
_WRONG = "#ff8a80"
_CARD_WIDTH = 150


def show_finding(archive: Archive, run: Run, figures: Sequence[Figure], metric: str) -> None:
    """The search's own figure beside chance, with the way to its worst queries."""
    overall = {figure.method: figure for figure in figures_of(figures, OVERALL, metric)}
    first = run.settings["embedding_sets"][0]
    if (own := overall.get(LOOKS) or overall.get(first)) is None:
        return
    text = f"By looks alone, {metric} is {with_interval(own)}"
    text += f" with {first}" if own.method == first else ""
    text += f", where chance is {overall[CHANCE].value:.2f}." if CHANCE in overall else "."
    if MARKED in overall and UNMARKED in overall:
        before, after = overall[UNMARKED].value, overall[MARKED].value
        text += f" Ten marks take the next ten hits from {before:.2f} to {after:.2f}."
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.notice(text)
        if st.button("See the worst queries"):
            where = {"method": own.method, "split": OVERALL, "subset": own.subset}
            go(archive, "metrics", run=run.run_id, metric=metric, **where)


def explain_methods(run: Run) -> None:
    """What each bar is."""
    told = [f"{name} {_METHODS[name]}" for name in run.settings["methods"] if name in _METHODS]
    if told:
        parts.remark(f"{'; '.join(told)}.")


def show_tissue_trial(archive: Archive, run: Run, trial: Trial) -> None:
    """The query and its hits, each tagged right or wrong."""
    query = trial.query
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if st.button("Search with it", help="By looks alone, in other patients") and query.region:
            sets = run.settings["embedding_sets"]
            options = RegionOptions(embedding_set=trial.method if trial.method in sets else sets[0])
            find_from_slide(archive, SlideRegion(query.slide_id, query.region), options, True)
        parts.slide_heading(archive.slide(query.slide_id))
    with st.container(horizontal=True):
        _show_place(archive, query, "Query", theme.QUERY)
        for rank, hit in enumerate(trial.hits, 1):
            right = hit.label == query.label
            tag = f"{rank} {'right' if right else 'wrong'}"
            _show_place(archive, hit, tag, SAME_TISSUE if right else _WRONG)
    if trial.method == CHANCE:
        parts.remark("Chance is worked out, so it has no hits to show.")
    elif not trial.hits:
        parts.remark("The method found nothing for this query.")


def _show_place(archive: Archive, place: Place, tag: str, colour: str) -> None:
    slide = archive.slide(place.slide_id)
    picture = urls.crop(archive, slide, place.region) if place.region else None
    title = place.label or "Not annotated"
    with st.container(width=_CARD_WIDTH):
        show_card(Card(title, [place.slide_id], picture, tag=tag, tag_colour=colour))
