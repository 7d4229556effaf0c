"""One run's results on the Metrics page, alone or beside another run's."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.evaluation import bars, tables, tissue_view
from engine.dashboard.evaluation.bars import with_interval
from engine.dashboard.evaluation.comparing import (
    choose_other,
    show_differences,
    show_legend,
    show_set_differences,
)
from engine.dashboard.evaluation.confusion import show_confusion
from engine.dashboard.evaluation.run_bar import show_losses, show_notes
from engine.dashboard.navigation import go
from engine.records.experiments import compares_sets
from engine.records.runs import EMPTIED, OVERALL, ROUNDS, SPLITS, Figure, Run, figures_of

_HEADLINES = {"regions": "mIoU@1", "tissue": "precision@5", "slides": "mMV@5"}
_BARS_A_LINE, _MOST_LINES = 110, 8
_CONFUSION = "confusion"
_CLICKS = "metrics_clicks"


def show_results(archive: Archive, run: Run, others: Sequence[Run]) -> None:
    """The controls, then a chart or a confusion matrix, then tables and notes."""
    figures = [f for f in archive.experiments.runs.figures(run) if tables.meaning(f.metric)]
    if not figures:
        parts.empty_state("No query is left", EMPTIED)
        return
    show_losses(run)
    metrics = list(dict.fromkeys(figure.metric for figure in figures))
    of_sets = run.kind == "regions" and compares_sets(run.settings["methods"])
    of_tissue = run.kind == "tissue"
    names = {"subtype": "class"} if of_tissue else {}
    headline = "mSim@5" if of_sets else _HEADLINES[run.kind]
    with st.container(horizontal=True, vertical_alignment="center"):
        view = parts.view_switch(
            SPLITS if of_tissue else [*SPLITS, _CONFUSION],
            "tissue_view" if of_tissue else "metrics_view",
            "subtype" if of_tissue else "site",
            lambda name: f"By {names.get(name, name)}" if name in SPLITS[1:] else name.capitalize(),
        )
        if view != _CONFUSION:
            metric = st.selectbox(
                "Metric",
                metrics,
                index=metrics.index(headline),
                format_func=lambda name: f"{name}: {tables.meaning(name)}",
                label_visibility="collapsed",
                key=f"metric-{headline}-{len(metrics)}",
                persist_state="session",
            )
            other = choose_other(run, others)
            papers = not of_tissue and st.toggle(
                "Published figures",
                help="The papers' own, on their own data",
                key="metrics_published",
                persist_state="session",
            )
    if view == _CONFUSION:
        show_confusion(archive, run)
    else:
        if of_tissue:
            tissue_view.show_finding(archive, run, figures, metric)
            show_set_differences(archive, run, metric)
        elif of_sets:
            show_set_differences(archive, run, metric)
        elif view != OVERALL:
            _show_weakest(archive, run, figures_of(figures, view, metric))
        if other:
            show_legend(run, other)
        _show_bars(archive, run, other, figures, view, metric)
        if of_tissue:
            tissue_view.explain_methods(run)
        if papers:
            tables.show_published(metric)
        if other:
            show_differences(archive, run, other, metric)
        if view != OVERALL:
            parts.heading(f"{metric} by {names.get(view, view)}", level=3)
            shown = figures_of(figures, view, metric)
            titled = [replace(figure, split_by=names.get(view, view)) for figure in shown]
            tables.show_table(titled, "subset", "method")
        parts.heading("Every metric", "over all queries", level=3)
        tables.show_table([f for f in figures if f.split_by == OVERALL], "method", "metric")
    show_notes(run)


def _show_weakest(archive: Archive, run: Run, figures: Sequence[Figure]) -> None:
    """Where the method that the Search page uses does worst, with the way to those queries."""
    own = [figure for figure in figures if figure.method in tables.OWN_METHODS]
    if len({round(figure.value, 2) for figure in own}) < 2:
        return
    worst = (max if own[0].metric == "mTPQ" else min)(own, key=lambda figure: figure.value)
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.notice(
            f"The weakest {worst.split_by} for {worst.method}, which the Search page uses, is "
            f"{worst.subset}: {with_interval(worst)}."
        )
        if st.button("See its queries"):
            where = {"method": worst.method, "split": worst.split_by, "subset": worst.subset}
            go(archive, "metrics", run=run.run_id, metric=worst.metric, **where)


def _show_bars(
    archive: Archive, run: Run, other: Run | None, figures: list[Figure], split_by: str, metric: str
) -> None:
    methods = _methods(figures)
    wanted = st.pills(
        "Methods",
        methods,
        format_func=parts.literal,
        selection_mode="multi",
        default=methods,
        label_visibility="collapsed",
        key=f"methods-{run.run_id}",
        persist_state="session",
    )
    ours = [f for f in figures_of(figures, split_by, metric) if f.method in wanted]
    theirs = figures_of(archive.experiments.runs.figures(other), split_by, metric) if other else []
    theirs = [f for f in theirs if f.method in wanted or f.method not in methods]
    if not ours and not theirs:
        parts.notice(f"None of the chosen methods has a figure for {metric}.")
        return
    clicks = st.session_state.setdefault(_CLICKS, 0)
    for number, rows in enumerate(_in_lines(bars.bar_rows(ours, theirs))):
        chart = bars.bars_chart(rows, _methods([*figures, *theirs]), 340, clickable=True)
        event = st.altair_chart(
            chart, on_select="rerun", key=f"bars-{clicks}-{number}", alt=f"{metric} of each method"
        )
        for bar in event["selection"].get(bars.BAR, []):
            st.session_state[_CLICKS] += 1  # Or the same bar would open again on the way back.
            source = other if other and bar["run"] == bars.OTHER_RUN else run
            where = {"method": bar["method"], "split": split_by, "subset": bar["subset"]}
            go(archive, "metrics", run=source.run_id, metric=metric, **where)
    parts.remark(
        ("auto is the method that the Search page uses. " if "auto" in wanted else "")
        + f"Lines are 95% intervals from {ROUNDS:,} bootstrap rounds over patients. "
        "Click a bar to see its queries, worst first."
    )


def _in_lines(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """The bars in as many charts as keep them wide enough to click."""
    subsets = rows["subset"].unique()
    lines = min(math.ceil(len(rows) / _BARS_A_LINE), len(subsets), _MOST_LINES)
    return [rows[rows["subset"].isin(own)] for own in np.array_split(np.array(subsets), lines)]


def _methods(figures: Sequence[Figure]) -> list[str]:
    return list(dict.fromkeys(figure.method for figure in figures))
