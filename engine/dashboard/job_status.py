"""Starting long work from a page, and showing how it is going."""

import time
from collections.abc import Callable
from typing import ParamSpec

import streamlit as st

from engine.archive import Archive
from engine.dashboard import dialogs, parts, wording
from engine.figures import captions
from engine.records.jobs import Job, has_turn

Call = ParamSpec("Call")

BUILDING_DEMO, READING_SLIDE = "Building the demo", "Reading the slide"
DOWNLOADING_SLIDES = "Downloading real slides"
_WHAT_NEXT = {
    BUILDING_DEMO: "Click an example to search.",
    READING_SLIDE: "Its similar cases are ready, under Results.",
}
_POLL_SECONDS = 1.5
_WATCHED = "watched_jobs"
_SEEN_ON = "outcomes_seen_on"
_TONES: dict[str, parts.Tone] = {"done": "good", "failed": "error", "cancelled": "warning"}


def watch(job: Job) -> None:
    """Show a job that was just started at the top of every page, and then its outcome."""
    _watched().add(job.job_id)
    st.rerun()


def start(
    archive: Archive,
    title: str,
    task: Callable[Call, object],
    *args: Call.args,
    **kwargs: Call.kwargs,
) -> None:
    """Make a call in a worker, and watch it."""
    watch(archive.jobs.start(title, task, *args, **kwargs))


def start_button(
    archive: Archive,
    label: str,
    title: str,
    *,
    primary: bool = False,
    icon: str | None = None,
    key: str | None = None,
    help: str | None = None,
) -> bool:
    """A button for work that must not be queued twice. It is off while a job's title begins so."""
    busy = any(job.title.startswith(title) for job in archive.jobs.latest(0) if job.active)
    clicked = st.button(
        label,
        key,
        "This is under way" if busy else help,
        type="primary" if primary else "secondary",
        icon=icon,
        disabled=busy,
    )
    # A second click, or one in another tab, comes from a button that was not yet off.
    return clicked and not busy


def show_jobs(archive: Archive, page: str) -> None:
    """Every job under way, and the outcome of each that this visitor has seen running.

    Word of a success stays on the page where it was first seen, until another job is started. A
    failure follows the visitor.
    """
    jobs = archive.jobs.latest()
    active = [job.job_id for job in reversed(jobs) if job.active]
    _watched().update(active)
    seen_on = st.session_state.setdefault(_SEEN_ON, {})
    for job in jobs:
        outdated = job.job_id in seen_on and (job.finished_at or 0) < jobs[0].queued_at
        if job.state == "done" and (seen_on.setdefault(job.job_id, page) != page or outdated):
            _watched().discard(job.job_id)
        if not job.active and job.job_id in _watched():
            with st.container(horizontal=True, vertical_alignment="center"):
                show_outcome(archive, job, key="watched")
                st.button(
                    "Dismiss",
                    key=f"dismiss-{job.job_id}",
                    type="tertiary",
                    on_click=_watched().discard,
                    args=[job.job_id],
                )
    if active:
        _follow(archive, active)


def show_outcome(archive: Archive, job: Job, *, key: str) -> None:
    """How a job ended, with its notes a click away, and a way to go on if it did not finish."""
    lead = f"{job.title} is done." if job.state == "done" else f"{job.title}:"
    parts.notice(f"{lead} {job.message or _WHAT_NEXT.get(job.title, '')}", _TONES[job.state])
    if job.notes:
        with st.popover(wording.count(len(job.notes), "note"), key=f"{key}-{job.job_id}"):
            parts.bullet_list(job.notes)
    if job.repeatable and st.button(
        "Run again", f"{key}-repeat-{job.job_id}", "It goes on from what was finished"
    ):
        _watched().discard(job.job_id)
        watch(archive.jobs.repeat(job))


@st.fragment(run_every=_POLL_SECONDS)
def _follow(archive: Archive, job_ids: list[str]) -> None:
    active = [job for job in reversed(archive.jobs.latest(0)) if job.active]
    if [job.job_id for job in active] != job_ids and not dialogs.is_open():
        st.rerun()
    for job in active:
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            with st.container(gap="xsmall"):
                parts.heading(job.title, _status(job, has_turn(job, active)), level=3)
                st.progress(job.fraction)
            st.button(
                "Cancel",
                key=f"cancel-{job.job_id}",
                disabled=job.cancelling,
                on_click=archive.jobs.cancel,
                args=[job.job_id],
            )


def _status(job: Job, its_turn: bool) -> str:
    if job.cancelling:
        return "Stopping"
    if job.state == "queued":
        return "Starting" if its_turn else "Waiting for its turn"
    left = job.seconds_left(time.time())
    estimate = None if left is None else f"about {wording.duration(left)} left"
    return captions.joined(f"{job.fraction:.0%}", estimate, job.message)


def _watched() -> set[str]:
    return st.session_state.setdefault(_WATCHED, set())
