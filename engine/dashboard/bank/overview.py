"""The memory bank at a glance: its size, its growth and its map."""

from collections.abc import Sequence

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.charts import Chart
from engine.dashboard.choices import choose_site
from engine.dashboard.navigation import go
from engine.dashboard.theme import MANY_COLOURS
from engine.figures import captions
from engine.naming import folded
from engine.records.cases import BankCounts, BankSlide, MapPoint, doubts_text
from engine.records.slides import spellings

_MOST_POINTS = 5000
_MOST_STEPS = 200
_UNUSUAL = "Unusual"


def _show_counts(counts: BankCounts) -> None:
    named = {
        "Slides in the bank": (counts.slides, "Similar cases are sought among these"),
        "Confirmed": (counts.confirmed, "Their label came from a table, or from you"),
        "Only predicted": (counts.only_predicted, "Their label is the model's. See Review"),
        "Model disagrees": (counts.disputed, "The prediction is not the confirmed label"),
        "Added by a search": (counts.by_query, "Given as a query, and kept"),
    }
    with st.container(horizontal=True):
        for name, (count, meaning) in named.items():
            if count is not None:
                st.metric(name, f"{count:,}", border=True, help=meaning)


def show_overview(archive: Archive, set_name: str, entries: Sequence[BankSlide]) -> None:
    """The map, on which a click opens a slide, beside the bank's growth."""
    _show_counts(archive.cases.bank.counts(set_name))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        revision = archive.revision()
        points = _map_points(archive, str(archive.path), set_name, revision)
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            parts.heading("Map", "similar slides lie close; click one to open it", level=3)
            site = choose_site(points["Site"], "map_site")
        if site:
            points = points[points["Site"] == site]
        sampled = len(points) > _MOST_POINTS
        if sampled:
            points = points.sample(_MOST_POINTS, random_state=0)
        event = st.altair_chart(_map_chart(points), on_select="rerun", alt="A map of the slides")
        parts.remark(
            captions.joined(
                "A cross is a label that is not confirmed",
                f"a sample of {_MOST_POINTS:,} slides is drawn" if sampled else None,
            )
        )
        for picked in event["selection"].get("slide", []):
            go(archive, "archive", slide=picked["Slide"])
    with right:
        parts.heading("Growth", "slides in the bank over time", level=3)
        st.altair_chart(_growth_chart(entries), alt="The number of slides over time")


@st.cache_data(max_entries=4, show_spinner="Drawing the map")
def _map_points(_archive: Archive, folder: str, set_name: str, revision: str) -> pd.DataFrame:
    points = _archive.cases.bank.map(set_name)
    names = spellings(map(_diagnosis, points))
    sites = spellings(point.site for point in points)
    return pd.DataFrame(
        {
            "Slide": point.slide_id,
            "x": point.x,
            "y": point.y,
            "Diagnosis": names[folded(_diagnosis(point))],
            "Label is": "confirmed" if point.label else "not confirmed",
            "Doubts": doubts_text(point.unusual, point.unsure) or "none",
            "Site": sites.get(folded(point.site), ""),
        }
        for point in points
    )


def _diagnosis(point: MapPoint) -> str:
    """An unusual slide does not get the colour of a label that says nothing of it."""
    return _UNUSUAL if point.unusual else point.label or point.predicted_label or captions.NO_LABEL


def _map_chart(points: pd.DataFrame) -> Chart:
    labels = points["Diagnosis"].nunique()
    colours = alt.Scale(range=list(MANY_COLOURS))
    legend = alt.Legend(
        columns=1 if labels <= 16 else 2, title=None, symbolOpacity=1, orient="right"
    )
    shapes = alt.Scale(domain=["confirmed", "not confirmed"], range=["circle", "cross"])
    return (
        alt.Chart(points, height=340)
        .mark_point(
            filled=True, size=110 if len(points) < 300 else 22, opacity=0.8, cursor="pointer"
        )
        .encode(
            x=alt.X("x:Q", axis=None, scale=alt.Scale(zero=False, padding=12)),
            y=alt.Y("y:Q", axis=None, scale=alt.Scale(zero=False, padding=12)),
            color=alt.Color("Diagnosis:N", scale=colours, legend=legend),
            shape=alt.Shape("Label is:N", scale=shapes, legend=None),
            tooltip=["Slide:N", "Diagnosis:N", "Label is:N", "Doubts:N", "Site:N"],
        )
        .add_params(alt.selection_point("slide", fields=["Slide"]))
    )


def _growth_chart(entries: Sequence[BankSlide]) -> Chart:
    joined = pd.to_datetime([entry.joined_at for entry in entries], utc=True)
    totals = pd.crosstab(joined, pd.Index([_standing(entry) for entry in entries])).cumsum()
    totals = totals.iloc[:: -(len(totals) // _MOST_STEPS + 1)].sort_index()
    # The line starts from nothing and runs up to now, so that a single import shows as a step.
    now = pd.Timestamp.now("UTC").ceil("min")
    before = totals.index[0] - max((now - totals.index[0]) / 12, pd.Timedelta(minutes=5))
    ticks = "%H:%M" if now - before < pd.Timedelta(days=3) else "%d %b %Y"
    totals.loc[now], totals.loc[before] = totals.iloc[-1], 0
    steps = totals.rename_axis(index="Time", columns="Label").stack().rename("Slides").reset_index()
    return (
        alt.Chart(steps, height=400)
        .mark_area(interpolate="step-after", fillOpacity=0.2, line=True)
        .encode(
            x=alt.X("Time:T", title=None, axis=alt.Axis(format=ticks, tickCount=5)),
            y=alt.Y("Slides:Q", title=None, stack=None),
            color=alt.Color("Label:N", legend=alt.Legend(title=None, orient="bottom")),
        )
    )


def _standing(entry: BankSlide) -> str:
    if entry.label:
        return "Confirmed"
    return "Only predicted" if entry.predicted_label else "Unlabelled"
