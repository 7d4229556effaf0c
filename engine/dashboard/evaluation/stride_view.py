"""The similarity bounds against stride, the stride that they recommend, and applying it."""

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording
from engine.dashboard.charts import Chart
from engine.dashboard.evaluation import starting
from engine.dashboard.navigation import go
from engine.dashboard.theme import ACCENT
from engine.records.experiments import RegionSettings
from engine.records.runs import Run
from engine.records.strides import PAPER_ALPHA, PAPER_STRIDE, STRIDES, Advice

_APPLYING = "Indexing at stride"
_HEIGHT = 290
_COMPARED_QUERIES = 40
_LARGEST_ALPHA = 10.0
_TOLERANCES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_STRIDE_AXIS = alt.X(
    "stride:Q",
    title="Stride, px",
    scale=alt.Scale(domain=[STRIDES[0], STRIDES[-1]], nice=False),
)


def show_strides(archive: Archive, run: Run) -> None:
    """Sliders over two charts, then the recommendation and its cost."""
    strides = archive.experiments.strides
    measured = strides.advise(run).alpha
    left, right = st.columns(2, gap="large")
    alpha = left.slider(
        f"α (measured: {measured:.2f}; the paper's: {PAPER_ALPHA:g})",
        0.01,
        _LARGEST_ALPHA,
        min(max(round(measured, 2), 0.01), _LARGEST_ALPHA),
        step=0.01,
        key=f"alpha-{run.run_id}",
        persist_state="session",
    )
    tolerance = right.select_slider(
        "Tolerance",
        _TOLERANCES,
        1.0,
        format_func=lambda times: f"{times:g}×",
        help="The paper gives none. By convention, 1× is the η that yields its stride of "
        f"{PAPER_STRIDE} at its α of {PAPER_ALPHA:g}",
        key="stride_tolerance",
        persist_state="session",
    )
    advice = strides.advise(run, tolerance, alpha)
    curves = pd.DataFrame(map(vars, strides.bounds(alpha)))
    marker = alt.Chart(pd.DataFrame({"stride": [advice.recommended.stride]}))
    chosen = marker.mark_rule(color="currentColor", strokeDash=[4, 4]).encode(_STRIDE_AXIS)
    with left:
        parts.heading("Similarity between anchors", "if all four anchors score 0.75", level=3)
        st.altair_chart(alt.layer(_band_chart(curves), chosen), alt="Similarity bounds by stride")
    with right:
        parts.heading("Length of the interval", "summed over the square", level=3)
        chart = alt.layer(_length_chart(curves, advice.eta), chosen)
        st.altair_chart(chart, alt="The closed form and a Monte Carlo estimate by stride")
    _show_advice(archive, advice)


def apply_button(archive: Archive, stride: int) -> None:
    """Index at that stride and search it from now on, unless it is in use."""
    default = archive.sets.serving("similar")
    effect = "Index every slide into a new set, and search that from now on. The old one is kept"
    if default is not None and default.stride == stride:
        st.button(f"Stride {stride} is in use", disabled=True)
    elif job_status.start_button(
        archive, f"Apply stride {stride}", _APPLYING, primary=True, help=effect
    ):
        title = f"{_APPLYING} {stride}"
        job_status.start(archive, title, archive.experiments.strides.apply, stride)
    _offer_sets(archive)


def _offer_sets(archive: Archive) -> None:
    """Once a stride is applied there are two sets, to compare and to choose between."""
    names = [known.name for known in archive.sets.able("similar")]
    if len(names) < 2:
        return
    with st.popover("Compare or go back"):
        title, effect = starting.REGIONS.title, "The same queries for each, shown in Metrics"
        if job_status.start_button(archive, "Compare the sets", title, help=effect):
            # Altered queries are closer to real screenshots than plain crops are.
            settings = RegionSettings(names, "altered", count=_COMPARED_QUERIES)
            archive.jobs.start(title, archive.experiments.regions, settings)
            go(archive, "metrics", view="regions")
        if st.button("Choose the set to search", help="On the Archive page, under Sets"):
            go(archive, "archive", view="Sets")


def _show_advice(archive: Archive, advice: Advice) -> None:
    new, old = advice.recommended, advice.current
    costs = {
        "Recommended stride": (f"{new.stride} px", f"{old.stride} px"),
        "Anchors": (f"{new.anchors:,}", f"{old.anchors:,}"),
        "Vector files": (f"{new.megabytes:,.1f} MB", f"{old.megabytes:,.1f} MB"),
        "Time to encode": (wording.duration(new.seconds), wording.duration(old.seconds)),
    }
    with st.container(horizontal=True, vertical_alignment="center"):
        for name, (then, now) in costs.items():
            st.metric(name, then, f"before: {now}", delta_color="off", delta_arrow="off")
        apply_button(archive, new.stride)
    parts.remark(f"{advice.caveat} Costs are estimates, and leave out the set's index.")


def _band_chart(curves: pd.DataFrame) -> Chart:
    base = alt.Chart(curves, height=_HEIGHT).encode(_STRIDE_AXIS)
    lower = alt.Y("lower:Q", title="Upper and lower bound", scale=alt.Scale(domain=[0, 1]))
    band = base.mark_area(color=ACCENT, opacity=0.25).encode(y=lower, y2="upper:Q")
    line = base.mark_line(color=ACCENT)
    return alt.layer(band, line.encode(y=lower), line.encode(y="upper:Q"))


def _length_chart(curves: pd.DataFrame, eta: float) -> Chart:
    names = {"closed_form": "Closed form", "monte_carlo": "Monte Carlo", "eta": "Tolerance η"}
    lines = curves.assign(eta=eta).rename(columns=names).melt("stride", list(names.values()))
    return (
        alt.Chart(lines[lines["value"] > 0], height=_HEIGHT)
        .mark_line()
        .encode(
            _STRIDE_AXIS,
            y=alt.Y(
                "value:Q",
                title="px²",
                scale=alt.Scale(type="log"),
                axis=alt.Axis(format="~g", tickCount=5),
            ),
            color=alt.Color("variable:N", legend=alt.Legend(orient="top", title=None)),
        )
    )
