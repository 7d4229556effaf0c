"""Result tables as bars and as text, and the papers' figures beside them."""

from collections.abc import Sequence

import altair as alt
import pandas as pd
import streamlit as st

from engine.dashboard import parts
from engine.dashboard.charts import Chart
from engine.evaluation.metrics import TOP_SCORE
from engine.evaluation.published import published
from engine.store.runs import Figure

BAR = "bar"
"""The name of the selection that a click on a bar makes."""

_MEANINGS = {
    "mIoU": "overlap with the true region",
    "mSim": "similarity to the true region",
    "precision": "hits in other patients with the query's label",
    "mTPQ": "seconds a query",
    "mMV": "majority vote is right (also called Acc_MV)",
    "NDCG": "right labels, weighted by rank",
    "order_quality": "agreement with the search's order",
    "mean_similarity": f"mean score, from 0 to {TOP_SCORE}",
    "consistency": "how alike the five scores are",
}
_TOPS = {"mTPQ": None, "mean_similarity": TOP_SCORE}
_GREYS = ("#c9c9d1", "#a9a9b4", "#8b8d98", "#6c6d78", "#4d4e58")
_SLANT_FROM = 8


def meaning(metric: str) -> str | None:
    """A metric in plain words, or None for one that is not charted."""
    return _MEANINGS.get(metric.partition("@")[0])


def bars_chart(
    figures: Sequence[Figure], methods: Sequence[str], height: int, colours: Sequence[str] = ()
) -> Chart:
    """One metric's figures with their intervals. `methods` fixes each one's colour and place."""
    metric, rows = figures[0].metric, pd.DataFrame(map(vars, figures))
    rows["shown"] = list(map(with_interval, figures))
    present = [method for method in methods if method in set(rows["method"])]
    subsets = list(dict.fromkeys(rows["subset"]))
    alone = figures[0].split_by == "overall"
    names = present if alone else subsets
    axis = alt.Axis(
        labelAngle=-30 if len(names) > _SLANT_FROM and not alone else 0,
        labelLimit=170,
        labelOverlap=False,
    )
    base = alt.Chart(rows, height=height).encode(
        x=alt.X("method:N" if alone else "subset:N", sort=names, title=None, axis=axis),
        tooltip=[
            alt.Tooltip("method:N", title="Method"),
            alt.Tooltip("subset:N", title="Queries of"),
            alt.Tooltip("shown:N", title=metric),
            alt.Tooltip("queries:Q", title="Queries"),
            alt.Tooltip("patients:Q", title="Patients"),
        ][: 5 if figures[0].queries else 3],
    )
    if not alone:
        base = base.encode(xOffset=alt.XOffset("method:N", sort=present))
    top = _TOPS.get(metric, 1)
    scale = alt.Scale(domainMax=top) if top else alt.Scale()
    palette = alt.Scale(domain=list(methods), range=list(colours) or alt.Undefined)
    legend = (
        None
        if alone or len(methods) == 1
        else alt.Legend(orient="top", title=None, values=present, labelLimit=220)
    )
    bars = base.mark_bar(cornerRadiusEnd=2, cursor="pointer").encode(
        y=alt.Y("value:Q", title=metric.replace("_", " "), scale=scale),
        color=alt.Color("method:N", scale=palette, legend=legend),
    )
    whiskers = base.mark_rule(color="currentColor", opacity=0.8).encode(y="low:Q", y2="high:Q")
    # A bar of no height is the one most worth clicking, so its whole column takes the click.
    columns = base.mark_bar(opacity=0, cursor="pointer").encode(
        y=alt.value(0), y2=alt.value("height")
    )
    layers = [bars, whiskers.transform_filter("isValid(datum.low)")]
    if alone:
        text = base.transform_calculate(end="max(datum.value, datum.high || 0)")
        layers.append(
            text.mark_text(dy=-9, color="currentColor", fontSize=12).encode(
                y="end:Q", text=alt.Text("value:Q", format=".2f")
            )
        )
    pick = alt.selection_point(BAR, fields=["method", "subset"])
    return alt.layer(*layers, columns.add_params(pick))


def with_interval(figure: Figure) -> str:
    """A figure and its interval, as text."""
    if figure.low is None or figure.high is None:
        return f"{figure.value:.3f}"
    return f"{figure.value:.3f} ({figure.low:.2f} to {figure.high:.2f})"


def show_table(figures: Sequence[Figure], rows: str, columns: str) -> None:
    """Figures as text, with one of their fields down the side and another along the top."""
    cells: dict[str, dict[str, str]] = {}
    for figure in figures:
        name = getattr(figure, rows)
        row = cells.setdefault(name, {rows.capitalize(): name, "Queries": f"{figure.queries:,}"})
        row[getattr(figure, columns)] = with_interval(figure)
    st.dataframe(pd.DataFrame(cells.values()).fillna(""), hide_index=True, height="content")


def show_published(metric: str) -> None:
    """What the papers report for this metric, in grey and apart from anything measured here."""
    tables = published(metric)
    if not tables:
        parts.remark(f"Neither paper reports {metric} by site.")
    for table in tables:
        with st.container(border=True):
            parts.notice(f"Published on other data, not measured here. {table.source}.", "warning")
            methods = list(dict.fromkeys(figure.method for figure in table.figures))
            greys = _GREYS[:: max(1, len(_GREYS) // len(methods) + (len(methods) == 3))]
            chart = bars_chart(table.figures, methods, 260, greys)
            st.altair_chart(chart, alt=f"Published figures for {metric}")
