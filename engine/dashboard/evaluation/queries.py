"""The queries behind one bar, worst first, each with what was true and what was found."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, theme, urls, viewer
from engine.dashboard.cards import Card, show_card
from engine.dashboard.evaluation.tissue_view import show_tissue_trial
from engine.dashboard.navigation import go
from engine.dashboard.search.asking import find_cases
from engine.figures import captions
from engine.figures.drawing import SIMILAR_TISSUE
from engine.records.cases import CaseOptions
from engine.records.runs import HITS, Place, Run, Trial, majority, worst_first

_VIEWER_HEIGHT = "max(260px, calc(100vh - 470px))"


def show_queries(
    archive: Archive, run: Run, method: str, split_by: str, subset: str, metric: str
) -> None:
    """A list of the queries on the left, and the chosen one on the right."""
    trials = archive.experiments.runs.trials(run)
    own = [t for t in trials if t.method == method and t.subset(split_by) == subset]
    listed = worst_first(own, metric)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if st.button("Back", icon=":material/arrow_back:"):
            go(archive, "metrics", view=run.kind)
        wrong = sum(trial.scores[metric] == 0 for trial in listed)
        detail = captions.joined(
            f"{wrong:,} wrong of {len(listed):,}" if metric.startswith("mMV") else None,
            f"worst first by {metric}",
            f"run {run.run_id}",
        )
        parts.heading(captions.joined(method, subset), detail, generated=run.generated)
    if not listed:
        parts.empty_state("No query is left here", "Queries go when their slides are removed.")
        return
    left, right = st.columns([4, 7], gap="medium")
    left.caption("Click a query to see what it found.")
    event = left.dataframe(
        pd.DataFrame(_row(trial, metric) for trial in listed),
        hide_index=True,
        column_config={metric: st.column_config.NumberColumn(format="%.3f")},
        on_select="rerun",
        selection_mode="single-cell",
        height=560 if len(listed) > 15 else "content",
        key=f"queries-{run.run_id}-{method}-{subset}-{metric}-{len(listed)}",
    )
    trial = listed[next((row for row, _ in event["selection"]["cells"]), 0)]
    if run.kind == "tissue":
        with right:
            show_tissue_trial(archive, run, trial)
        return
    hits = trial.others if metric.startswith("precision") else trial.hits
    with right:
        if trial.query.region:
            _show_outlines(archive, trial, hits)
            parts.remark("Blue is the true region and amber what was found. They may coincide.")
        else:
            _show_slide_heading(archive, run, trial)
        if archive.slide(trial.query.slide_id).has_pixels:
            _show_cards(archive, trial.query, hits)
        else:
            _show_hit_table(archive, trial.query, hits)


def _row(trial: Trial, metric: str) -> dict[str, object]:
    row: dict[str, object] = {metric: trial.scores[metric], "Label": trial.query.label}
    if trial.query.region is None:
        k = int(metric.partition("@")[2])
        row["Answer"] = majority([hit.label for hit in trial.hits[:k]])
    return row | {"Slide": trial.query.slide_id}


def _show_slide_heading(archive: Archive, run: Run, trial: Trial) -> None:
    slide = archive.slide(trial.query.slide_id)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if st.button("Search with it", help="With the archive's own model, not this run's"):
            options = CaseOptions(same_site=True, embedding_set=run.settings["embedding_set"])
            find_cases(archive, slide, options)
        parts.slide_heading(slide)


def _show_outlines(archive: Archive, trial: Trial, hits: Sequence[Place]) -> None:
    """The true region on its slide, and beside it the first hit's slide if that is another."""
    places = [trial.query, *(hit for hit in hits[:1] if hit.slide_id != trial.query.slide_id)]
    for number, (column, place) in enumerate(zip(st.columns(len(places)), places, strict=True)):
        outlines = [
            viewer.Outline(hit.region, SIMILAR_TISSUE, f"found {rank}", faint=rank > 1)
            for rank, hit in enumerate(hits, 1)
            if hit.slide_id == place.slide_id and hit.region
        ][::-1]
        if number == 0 and place.region:
            outlines.insert(0, viewer.Outline(place.region, theme.QUERY, "true"))
        with column:
            slide = archive.slide(place.slide_id)
            parts.heading(_title(number, len(outlines)), slide.slide_id, level=3)
            # With the first hit elsewhere on this slide, only the whole slide shows both.
            apart = number == 0 and len(places) == 1 and not trial.scores["mIoU@1"]
            viewer.show_slide(
                archive,
                slide,
                key=f"trial-{number}",
                outlines=outlines,
                focus=None if apart else place.region,
                height=_VIEWER_HEIGHT,
            )


def _title(number: int, outlines: int) -> str:
    if number:
        return "Found"
    return "True and found" if outlines > 1 else "True"


def _show_cards(archive: Archive, query: Place, hits: Sequence[Place]) -> None:
    for rank, (column, place) in enumerate(zip(st.columns(HITS + 1), [query, *hits], strict=False)):
        slide = archive.slide(place.slide_id)
        picture = None
        if slide.has_pixels:
            region = place.region
            picture = (
                urls.crop(archive, slide, region) if region else urls.thumbnail(archive, slide, 448)
            )
        card = Card(
            place.label or captions.NO_LABEL,
            [place.slide_id],
            picture,
            tag=str(rank or "Query"),
            tag_colour=SIMILAR_TISSUE if rank else theme.QUERY,
        )
        with column:
            show_card(card)
    if not hits:
        parts.remark("The method found nothing for this query.")


def _show_hit_table(archive: Archive, query: Place, hits: Sequence[Place]) -> None:
    rows = [
        {
            "Rank": str(rank or "Query"),
            "Label": place.label,
            "Agrees": ("yes" if place.label == query.label else "no") if rank else "",
            "Hospital": archive.slide(place.slide_id).hospital,
            "Slide": place.slide_id,
        }
        for rank, place in enumerate([query, *hits])
    ]
    st.dataframe(pd.DataFrame(rows), hide_index=True)
