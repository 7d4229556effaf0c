"""Rating a reader study's cases, and what the ratings add up to."""

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import drawing, parts, theme, wording
from engine.dashboard.evaluation import bars, tables
from engine.figures import captions
from engine.figures.drawing import encoded
from engine.records.runs import HITS, TOP_SCORE, Place
from engine.records.studies import BlindedCase, StudyState

_LETTERS = "ABCDE"
_SIDE = 672
_METRICS = ("order_quality", "mean_similarity", "consistency")


def show_rating(archive: Archive, state: StudyState, rater: str) -> None:
    """Ask who is rating, then show their next case."""
    if not rater:
        _ask_name()
        return
    remaining, total = state.remaining(rater), len(state.cases)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        done = f"Case {total - len(remaining) + 1} of {total}" if remaining else "Finished"
        parts.heading(done, f"rated by {rater}", level=3)
        st.progress(1 - len(remaining) / max(total, 1))
        if st.button("Change rater", type="tertiary"):
            del st.query_params["rater"]
            st.rerun()
    shown = f"case-shown-{state.study.study_id}"
    if shown in st.session_state and st.session_state.pop(shown) not in state.cases:
        parts.notice(
            "The case that you were on has left the study with a removed slide.", "warning"
        )
    if remaining:
        st.session_state[shown] = remaining[0].number
        _show_case(archive, state, rater, remaining[0])
    else:
        parts.empty_state("Every case is rated", "Thank you. The charts are under Results.")


def show_study_results(archive: Archive, state: StudyState) -> None:
    """The three metrics by site, and how order quality varies from case to case."""
    if not state.ratings:
        parts.empty_state("No ratings yet", "The charts appear with the first rated case.")
        return
    figures, study = archive.experiments.studies.figures(state), state.study
    raters = {rating.rater for rating in state.ratings}
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.remark(
            captions.joined(
                wording.count(len(state.ratings), "rating"),
                wording.count(len(raters), "rater"),
                study.set_name,
                "hits from other patients" if study.other_patients else "hits from any patient",
                "lines are 95% intervals over patients",
            )
        )
        papers = st.toggle("Published figures", help="URICA's own, on its own data")
    for column, metric in zip(st.columns(len(_METRICS), gap="medium"), _METRICS, strict=True):
        overall, *sites = (figure for figure in figures if figure.metric == metric)
        title = metric.replace("_", " ").capitalize()
        with column:
            st.metric(title, f"{overall.value:.2f}", help=tables.meaning(metric))
            chart = bars.bars_chart(bars.bar_rows(sites), [study.set_name], 260)
            st.altair_chart(chart, alt=f"{title} by site")
    if papers:
        for metric in _METRICS:
            tables.show_published(metric)
    parts.heading("Order quality, case by case", level=3)
    cases = pd.DataFrame({"Site": t.site, **t.scores} for t in state.trials)
    base = alt.Chart(cases, height=alt.Step(34)).encode(
        x=alt.X("order_quality:Q", title=None, scale=alt.Scale(domain=[0, 1])),
        y=alt.Y("Site:N", title=None),
    )
    box = base.mark_boxplot(color=theme.ACCENT, opacity=0.4, extent="min-max", size=20)
    dots = base.mark_circle(color=theme.ACCENT, size=60, opacity=0.6)
    st.altair_chart(alt.layer(box, dots), alt="Each case's order quality, by site")
    tables.show_table(figures, "subset", "metric")


def _ask_name() -> None:
    parts.empty_state("Who is rating?", "Give the same name again to resume where you stopped.")
    with st.container(horizontal_alignment="center"), st.form("rater", border=False, width=360):
        name = st.text_input("Name or code", max_chars=60)
        if st.form_submit_button("Begin", type="primary", width="stretch") and name.strip():
            st.query_params["rater"] = name.strip()
            st.rerun()


def _show_case(archive: Archive, state: StudyState, rater: str, case: BlindedCase) -> None:
    key, scores, ranks = f"{state.study.study_id}-{case.number}-{rater}", [], []
    with st.form(f"case-{key}", border=False):
        # Columns of one width, so that the query and its hits are seen at one magnification.
        first, *columns = st.columns(1 + HITS)
        with first:
            _show_picture(archive, case.query, "Query")
            parts.remark(
                f"Score how like the query each region is, from 0 (not at all) to {TOP_SCORE}. "
                "Then rank them: 1 is the most alike. They are in shuffled order."
            )
            saved = st.form_submit_button("Save and go on", type="primary", width="stretch")
        for letter, column, hit in zip(_LETTERS, columns, case.hits, strict=True):
            with column:
                _show_picture(archive, hit, letter)
                scores.append(
                    st.pills(
                        f"Score of {letter}",
                        range(TOP_SCORE + 1),
                        key=f"score-{letter}-{key}",
                        wrap=True,
                    )
                )
                ranks.append(
                    st.pills(
                        f"Rank of {letter}",
                        range(1, HITS + 1),
                        key=f"rank-{letter}-{key}",
                        wrap=True,
                    )
                )
    if saved:
        with parts.showing_errors():
            archive.experiments.studies.rate(state.study, case.number, rater, scores, ranks)
            st.rerun()


def _show_picture(archive: Archive, place: Place, name: str) -> None:
    """Not through `urls`, whose addresses name the slide."""
    region = place.region or drawing.whole_slide(archive.slide(place.slide_id))
    picture = encoded(drawing.crop(archive, place.slide_id, region, _SIDE), "JPEG")
    st.image(picture, name, width="stretch")
