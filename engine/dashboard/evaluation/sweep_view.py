"""Measuring search at several strides, to confirm what the bounds recommend."""

from collections.abc import Sequence

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts
from engine.dashboard.charts import Chart
from engine.dashboard.evaluation.run_bar import choose_run, run_menu, show_losses, show_notes
from engine.dashboard.evaluation.stride_view import apply_button
from engine.dashboard.evaluation.tables import meaning
from engine.dashboard.theme import ACCENT
from engine.records.experiments import MOST_QUERIES, MOST_SLIDES, SweepSettings, stride_name
from engine.records.runs import Figure, Run

_STRIDES = (20, 30, 40, 60, 80, 112, 160, 224)
_QUALITY = ("mIoU@1", "mSim@5", "precision@1")
_COSTS = {
    "anchors": "Anchors",
    "megabytes": "Vector files, MB",
    "index_seconds": "Seconds to encode",
    "mTPQ": "Seconds a query",
}


def show_sweep(archive: Archive, calibration: Run) -> None:
    """The way to start a sweep, over the results of one."""
    advice = archive.experiments.strides.advise(calibration)
    suggested = advice.strides_to_try
    with st.container(horizontal=True, vertical_alignment="bottom"):
        offered, key = sorted({*_STRIDES, *suggested}), f"strides-{calibration.run_id}"
        strides = st.multiselect("Strides", offered, suggested, key=key, persist_state="session")
        slides = _number("Slides", MOST_SLIDES, SweepSettings.slides)
        count = _number("Queries", MOST_QUERIES, SweepSettings.count)
        title, icon = "Sweeping strides", ":material/play_arrow:"
        if strides and job_status.start_button(archive, "Measure", title, icon=icon):
            settings = SweepSettings(strides, slides, count, calibration.settings["seed"])
            job_status.start(archive, title, archive.experiments.strides.sweep, settings)
    sweeps = archive.experiments.runs.latest("sweep")
    if not sweeps:
        parts.empty_state(
            "No stride has been measured yet",
            "A few slides are indexed at each stride, apart from the archive, and asked the same "
            "queries. The archive's own sets do not change.",
        )
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        run = choose_run(sweeps)
        run_menu(archive, run)
        tried = run.settings["strides"]
        nearest = min(tried, key=lambda stride: abs(stride - advice.recommended.stride))
        apply_button(
            archive,
            st.selectbox(
                "Stride to apply",
                tried,
                tried.index(nearest),
                format_func="{} px".format,
                label_visibility="collapsed",
                width=110,
                key=f"stride-{run.run_id}",
                persist_state="session",
            ),
        )
    show_losses(run)
    figures = archive.experiments.runs.figures(run)
    measured = [name for name in _QUALITY if any(f.metric == name for f in figures)]
    for titles, height in (({name: name for name in measured}, 210), (_COSTS, 160)):
        for column, (metric, title) in zip(st.columns(len(titles)), titles.items(), strict=True):
            with column:
                parts.heading(title, meaning(title) or "", level=3)
                own = [figure for figure in figures if figure.metric == metric]
                st.altair_chart(_by_stride(own, tried, height), alt=f"{title} by stride")
    show_notes(run)


def _number(label: str, most: int, usual: int) -> int:
    key = f"sweep-{label}"
    return st.number_input(label, 1, most, usual, width=130, key=key, persist_state="session")


def _by_stride(figures: Sequence[Figure], strides: Sequence[int], height: int) -> Chart:
    rows = pd.DataFrame(map(vars, figures))
    rows["stride"] = rows["method"].map({stride_name(stride): stride for stride in strides})
    base = alt.Chart(rows, height=height).encode(
        x=alt.X(
            "stride:Q",
            title="Stride, px",
            axis=alt.Axis(values=list(strides)),
            scale=alt.Scale(zero=False, nice=False, padding=12),
        ),
        tooltip=["stride:Q", alt.Tooltip("value:Q", format=",.3~f")],
    )
    # Cosines differ little, so their axis does not start at zero.
    scale = alt.Scale(zero=not figures[0].metric.startswith("mSim"))
    line = base.mark_line(color=ACCENT, point=alt.OverlayMarkDef(color=ACCENT, size=50))
    line = line.encode(y=alt.Y("value:Q", title=None, scale=scale))
    if rows["low"].isna().all():
        return line
    band = base.mark_area(color=ACCENT, opacity=0.18).encode(y="low:Q", y2="high:Q")
    return alt.layer(band, line)
