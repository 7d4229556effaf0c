"""The chart of a concept's shares: a point for each patient, by the values of a label column."""

from collections.abc import Sequence

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.charts import Chart
from engine.dashboard.choices import other_columns
from engine.dashboard.concepts.address import open_concept
from engine.dashboard.concepts.words import colour_of, percent
from engine.dashboard.search.filters import spoken
from engine.records.concepts import Concept, Group, Measurement

_MOST_GROUPS, _ROW = 30, 74
_GOLDEN = 0.618


def show_shares(archive: Archive, concept: Concept, found: Sequence[Measurement]) -> None:
    """A click on a point opens the patient's slide with the greatest share."""
    slides = [archive.slide(one.slide_id) for one in found]
    named = [name for name in ("site", "hospital") if any(one.value(name) for one in slides)]
    columns = ["label", *named, *other_columns(slides)]
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading("Patients", level=2)
        column = st.selectbox(
            "Group by",
            columns,
            format_func=lambda name: f"By {spoken(name)}",
            label_visibility="collapsed",
            width=190,
            key="shares_by",
            persist_state="session",
        )
    groups = archive.concepts.results.groups(concept.name, column, found)
    if not groups:
        parts.remark("No slide has a figure to chart.")
        return
    largest = sorted(groups, key=lambda group: -len(group.patients))[:_MOST_GROUPS]
    shown = [group for group in groups if group in largest]
    chosen = st.altair_chart(
        shares_chart(shown, f"No {spoken(column)}", colour_of(concept)),
        on_select="rerun",
        selection_mode="patient",
        key=f"shares-{concept.name}-{column}",
        alt="The concept's share of each patient's tissue, by group",
    )
    remarks = [
        "A point is a patient: click it to open the slide. The bar is the mean, and the band its "
        "95% interval."
    ]
    if any(slide.patient is None for slide in slides):
        remarks.append("A slide with no patient counts as one.")
    if len(shown) < len(groups):
        remarks.append(f"These are the {len(shown)} largest groups of {len(groups):,}.")
    parts.remark(" ".join(remarks))
    for point in chosen["selection"].get("patient") or []:
        if point.get("slide"):
            open_concept(archive, concept.name, slide=point["slide"])


def shares_chart(groups: Sequence[Group], no_value: str, colour: str) -> Chart:
    """Each group's name is over its row, where a phone has room for it."""
    rows = pd.DataFrame(
        {
            "name": _described(group, no_value),
            "mean": group.mean,
            "low": group.interval and group.interval[0],
            "high": group.interval and group.interval[1],
            "title_at": number + 0.2,
            "top": number + 0.35,
            "bottom": number + 0.87,
        }
        for number, group in enumerate(groups)
    ).astype({"low": float, "high": float})
    patients = pd.DataFrame(
        {
            "Patient": one.patient,
            "Share": one.share,
            "Slides": one.slides,
            "slide": one.slide_id,
            # Spread evenly by rank, so that patients with the same share can each be clicked.
            "at": number + 0.42 + 0.38 * ((0.5 + rank * _GOLDEN) % 1),
        }
        for number, group in enumerate(groups)
        for rank, one in enumerate(sorted(group.patients, key=lambda one: one.share))
    )
    down = alt.Scale(domain=[0, len(groups)], reverse=True, nice=False)
    axis = alt.Axis(format="%", tickCount=5, grid=True, orient="top", title="Share of the tissue")

    def x(field: str) -> alt.X:
        return alt.X(f"{field}:Q", axis=axis, scale=alt.Scale(zero=True))

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", axis=None, scale=down)

    quiet = alt.Chart(rows).encode(tooltip="name:N")
    bands = quiet.mark_rect(color="#888888", opacity=0.22, cornerRadius=3).encode(
        x=x("low"), x2="high:Q", y=y("top"), y2="bottom:Q"
    )
    means = quiet.mark_rule(strokeWidth=2.5, color="currentColor").encode(
        x=x("mean"), y=y("top"), y2="bottom:Q"
    )
    names = quiet.mark_text(
        align="left", fontSize=13, color="currentColor", limit=alt.ExprRef("width")
    ).encode(x=alt.value(0), y=y("title_at"), text="name:N")
    points = (
        alt.Chart(patients)
        .mark_circle(size=85, color=colour, stroke="#333", strokeWidth=0.7, cursor="pointer")
        .encode(
            x=x("Share"),
            y=y("at"),
            tooltip=["Patient:N", alt.Tooltip("Share:Q", format=".1%"), "Slides:Q"],
        )
        .add_params(alt.selection_point("patient", fields=["slide"]))
    )
    return alt.layer(bands, means, names, points, height=60 + max(_ROW * len(groups), 130))


def _described(group: Group, no_value: str) -> str:
    share = percent(group.mean)
    if group.interval:
        share += f" ({' to '.join(map(percent, group.interval))})"
    return f"{group.value or no_value}: {share}, {wording.count(len(group.patients), 'patient')}"
