"""Which reader study a visitor is in. It changes only when they ask for another."""

from collections.abc import Mapping

import streamlit as st

from engine.dashboard import parts, wording
from engine.dashboard.navigation import current_archive
from engine.figures import captions
from engine.records.studies import Study

_STUDY = "study"


def current_study(known: Mapping[str, Study]) -> Study:
    """The study in the address, or the one this visitor was last in, or else the newest."""
    newest = next(iter(known.values()))
    study_id = st.query_params.get(_STUDY) or st.session_state.get(_last_in(), newest.study_id)
    if study_id not in known:
        offer_study("The study that you were in has been deleted. The newest is", newest)
        st.stop()
    _enter(study_id)
    return known[study_id]


def choose_study(known: Mapping[str, Study], current: Study) -> None:
    """A list of the studies."""
    key = f"study-{current.study_id}"
    st.session_state[key] = current.study_id
    st.selectbox(
        "Study",
        list(known),
        format_func=lambda study_id: _name(known[study_id]),
        label_visibility="collapsed",
        key=key,
        on_change=lambda: _enter(st.session_state[key]),
    )


def offer_study(lead: str, study: Study) -> None:
    """A sentence that ends in a study's name, and the way there."""
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.notice(f"{lead} {_name(study)}.")
        st.button("Open it", key=f"open-{lead}", on_click=_enter, args=[study.study_id])


def leave_study() -> None:
    """Go to the newest study, on the next run of the page."""
    st.session_state.pop(_last_in(), None)
    st.query_params.pop(_STUDY, None)


def _enter(study_id: str) -> None:
    st.session_state[_last_in()] = study_id
    if st.query_params.get(_STUDY) != study_id:
        st.query_params[_STUDY] = study_id


def _last_in() -> str:
    """Where the session keeps the study, apart for each archive."""
    return f"last-study-{current_archive().path}"


def _name(study: Study) -> str:
    return captions.joined(study.title, wording.moment(study.created_at), study.study_id)
