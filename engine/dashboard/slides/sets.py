"""The archive's sets, and which of them serves each role."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording
from engine.dashboard.dialogs import dialog
from engine.dashboard.slides.encoders import offer_encoders
from engine.records.sets import ROLES, Role, SetInfo


def show_sets(archive: Archive) -> None:
    """A choice of set for each role, other encoders to try, and the list of sets."""
    parts.remark(
        "A set is the slides as one encoder describes them. Each kind of search uses one set. "
        "Slides that a set lacks are added to it before it is used."
    )
    for column, role in zip(st.columns(len(ROLES), border=True), ROLES, strict=True):
        with column:
            _choose(archive, role)
    offer_encoders(archive)
    parts.heading("Every set", level=3)
    for one in archive.sets.all():
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            with st.container(gap="xxsmall"):
                parts.heading(one.name, level=3)
                parts.remark(f"{wording.count(one.slides, 'slide')}. {_uses(one)}")
            if st.button("Remove", icon=":material/delete:", key=f"remove-set-{one.name}"):
                _confirm_removal(archive, one)


def _choose(archive: Archive, role: Role) -> None:
    names = [one.name for one in archive.sets.able(role)]
    serving = archive.sets.serving(role)
    now = serving and serving.name
    chosen = st.selectbox(
        f"To {ROLES[role]}",
        names,
        index=0 if serving else None,
        placeholder="Choose a set" if names else "No set can do this yet",
        disabled=not names,
        key=f"set-for-{role}-{now}",
    )
    if chosen and chosen != now:
        title, key = f"Switching to {chosen}", f"use-{role}"
        if job_status.start_button(archive, "Use this set", title, primary=True, key=key):
            job_status.start(archive, title, archive.sets.use, role, chosen)


def _uses(one: SetInfo) -> str:
    if one.serves:
        return f"Used to {' and to '.join(ROLES[role] for role in one.serves)}."
    return f"Not in use. It can {' or '.join(ROLES[role] for role in one.roles)}."


@dialog("Remove this set?")
def _confirm_removal(archive: Archive, one: SetInfo) -> None:
    parts.notice(f"{one.name}: {_uses(one)}", "warning" if one.serves else "plain")
    st.write(
        "Any model trained on it goes too, and getting it back means encoding or importing the "
        "slides again. Slides and labels stay."
    )
    if st.button("Remove the set", type="primary"):
        with parts.showing_errors():
            archive.sets.remove(one.name)
            st.rerun()
