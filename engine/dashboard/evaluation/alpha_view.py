"""A calibration's estimates of α."""

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.charts import Chart
from engine.dashboard.evaluation.run_bar import show_losses, show_notes
from engine.figures import captions
from engine.records.runs import OVERALL, Run, result_rows
from engine.records.strides import PAPER_ALPHA

_HEIGHT = 340
_COLUMNS = {
    "subset": "Sampled from",
    "queries": "Samples",
    "patients": "Patients",
    "alpha_q1": "Lower quartile",
    "alpha_median": "Median",
    "alpha_median_low": "Median, from",
    "alpha_median_high": "Median, to",
    "alpha_q3": "Upper quartile",
    "alpha_max": "Maximum",
}


def show_alpha(archive: Archive, run: Run) -> None:
    """The headline figures, three charts, and the table by site and magnification."""
    show_losses(run)
    runs = archive.experiments.runs
    rows = result_rows(runs.figures(run))
    overall = next(row for row in rows if row["split_by"] == OVERALL)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.metric(
            "Median α",
            f"{overall['alpha_median']:.2f}",
            help=f"The paper uses {PAPER_ALPHA:g}, with the UNI encoder on TCGA",
        )
        st.metric("Quartiles", f"{overall['alpha_q1']:.2f} to {overall['alpha_q3']:.2f}")
        st.metric("Maximum", f"{overall['alpha_max']:.1f}", help="The paper's formula takes this")
        stride = archive.experiments.strides.advise(run).recommended.stride
        st.metric("Recommended stride", f"{stride} px", help="From the median. See the next view")
        colour = st.segmented_control(
            "Colour by",
            ["Site", "Magnification"],
            default="Site",
            required=True,
            key="alpha_colour",
            persist_state="session",
        )
    samples = pd.DataFrame(
        {
            **t.scores,
            "Site": t.site,
            "Magnification": captions.magnification(t.scale),
            "Slide": t.query.slide_id,
        }
        for t in runs.trials(run)
        if t.scale
    )
    if not samples.empty:
        base = alt.Chart(samples, height=_HEIGHT).encode(
            color=alt.Color(
                f"{colour}:N", legend=alt.Legend(orient="bottom", title=None, columns=3)
            )
        )
        panels = {
            "Sorted values": _sorted_chart(base, colour),
            "Distribution": _distribution_chart(base, samples["alpha"].quantile(0.95)),
            "Similarity against overlap": _overlap_chart(base),
        }
        for column, (title, chart) in zip(st.columns(3, gap="medium"), panels.items(), strict=True):
            with column:
                parts.heading(title, level=3)
                st.altair_chart(chart, alt=title)
    parts.heading("By site and magnification", "with the median's 95% interval", level=3)
    table = pd.DataFrame(rows).reindex(columns=list(_COLUMNS)).round(3).rename(columns=_COLUMNS)
    st.dataframe(table, hide_index=True, height="content", placeholder="")
    show_notes(run)


def _sorted_chart(base: alt.Chart, colour: str) -> Chart:
    return (
        base.transform_window(share="percent_rank()", sort=[{"field": "alpha"}], groupby=[colour])
        .mark_line()
        .encode(
            x=alt.X("share:Q", title="Share of samples", axis=alt.Axis(format="%")),
            y=alt.Y("alpha:Q", title="α", scale=alt.Scale(type="sqrt")),
        )
    )


def _distribution_chart(base: alt.Chart, most: float) -> Chart:
    return (
        base.transform_calculate(capped=f"min(datum.alpha, {most})")
        .mark_bar()
        .encode(
            x=alt.X(
                "capped:Q", bin=alt.Bin(maxbins=24), title="α (the top 5% are in the last bar)"
            ),
            y=alt.Y("count()", title="Samples"),
        )
    )


def _overlap_chart(base: alt.Chart) -> Chart:
    return base.mark_circle(size=26, opacity=0.75).encode(
        x=alt.X("overlap:Q", title="Overlap δ of two windows", scale=alt.Scale(domain=[0.25, 1])),
        y=alt.Y("rho_ac:Q", title="Their cosine", scale=alt.Scale(zero=False)),
        tooltip=["Slide:N", "Site:N", "Magnification:N", alt.Tooltip("alpha:Q", format=".3f")],
    )
