"""Result tables as text, and the papers' figures apart from them."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.dashboard import parts
from engine.dashboard.evaluation.bars import bar_rows, bars_chart, with_interval
from engine.records.published import published
from engine.records.runs import TOP_SCORE, Figure

OWN_METHODS = ("dense", "auto")
"""The methods that the Search page uses. The rest are there for comparison."""

_MEANINGS = {
    "mIoU": "overlap with the true region",
    "mSim": "similarity to the true region",
    "precision": "hits in other patients with the query's label",
    "mAP": "right hits, weighted by rank",
    "weak_right": "right hits that are called weak",
    "mTPQ": "seconds a query",
    "mMV": "majority vote is right (also called Acc_MV)",
    "NDCG": "right labels, weighted by rank",
    "order_quality": "agreement with the search's order",
    "mean_similarity": f"mean score, from 0 to {TOP_SCORE}",
    "consistency": "how alike the five scores are",
}
_GREYS = ("#c9c9d1", "#a9a9b4", "#8b8d98", "#6c6d78", "#4d4e58")


def meaning(metric: str) -> str | None:
    """A metric in plain words, or None for one that is not charted."""
    return _MEANINGS.get(metric.partition("@")[0])


def show_table(figures: Sequence[Figure], rows: str, columns: str) -> None:
    """Figures as text, with one of their fields down the side and another along the top."""
    cells: dict[str, dict[str, str]] = {}
    title = (figures[-1].split_by if rows == "subset" else rows).capitalize() if figures else ""
    for figure in figures:
        name = getattr(figure, rows)
        row = cells.setdefault(name, {title: name, "Queries": f"{figure.queries:,}"})
        row[getattr(figure, columns)] = with_interval(figure)
    st.dataframe(pd.DataFrame(cells.values()).fillna(""), hide_index=True, height="content")


def show_published(metric: str) -> None:
    """What the papers report for this metric, in grey and apart from anything measured here."""
    tables = published(metric)
    if not tables:
        parts.remark(f"Neither paper reports {metric} by site.")
    for source, figures in tables.items():
        with st.container(border=True):
            parts.notice(f"Published on other data, not measured here. {source}.", "warning")
            methods = list(dict.fromkeys(figure.method for figure in figures))
            greys = _GREYS[:: (len(_GREYS) - 1) // max(1, len(methods) - 1)]
            chart = bars_chart(bar_rows(figures), methods, 310, colours=greys)
            st.altair_chart(chart, alt=f"Published figures for {metric}")
