"""Choosing, exporting and deleting stored runs."""

from collections.abc import Callable, Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.downloads import csv_download, export_menu
from engine.figures import captions
from engine.records.runs import Run, run_rows, trial_rows


def run_names(runs: Sequence[Run]) -> dict[str, str]:
    """Each run in a list, by id. Runs of one title begin with the settings in which they differ."""
    return {
        run.run_id: captions.joined(
            differences(run, [other for other in runs if other.title == run.title]),
            run.title,
            wording.moment(run.finished_at),
            run.run_id,
        )
        for run in runs
    }


def differences(run: Run, others: Sequence[Run]) -> str:
    """The run's settings that are not the same in all of the others."""
    return "; ".join(
        _setting(name, value)
        for name, value in run.settings.items()
        if not isinstance(value, dict) and any(one.settings.get(name) != value for one in others)
    )


def _setting(name: str, value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    spoken = name.removeprefix("embedding_").replace("_", " ")
    return f"{spoken}: {'none' if value in (None, '') else value}"


def choose_run(runs: Sequence[Run]) -> Run:
    """A list of runs of one kind. It goes to a new run, or to the one `chosen` in the address."""
    names, key = run_names(runs), f"run-{runs[0].run_id}-{len(runs)}"
    if (asked := st.query_params.pop("chosen", None)) in names:
        st.session_state[key] = asked
    chosen = st.selectbox(
        "Run",
        list(names),
        format_func=names.__getitem__,
        label_visibility="collapsed",
        key=key,
        persist_state="session",
    )
    return next(run for run in runs if run.run_id == chosen)


def run_menu(archive: Archive, run: Run) -> None:
    """A run's exports, and the way to delete it."""
    runs = archive.experiments.runs
    name = f"{run.kind}-{run.run_id}"
    downloads = [
        csv_download(archive, "Result table (CSV)", name, lambda: run_rows(run, runs.figures(run))),
        csv_download(
            archive, "Every query (CSV)", f"{name}-queries", lambda: trial_rows(runs.trials(run))
        ),
    ]
    export_menu(downloads, key=f"export-{run.kind}")
    delete_button("run", run.run_id, lambda: runs.delete(run))


def delete_button(noun: str, identity: str, delete: Callable[[], None]) -> None:
    """Deleting takes two clicks, since it cannot be undone."""
    with st.popover("Delete", icon=":material/delete:", key=f"delete-{identity}"):
        st.button(f"Delete this {noun} for good", on_click=delete, key=f"really-delete-{identity}")


def show_losses(run: Run) -> None:
    """Say above a run's figures that they are of fewer queries than it asked."""
    if run.lost:
        parts.notice(
            f"Removed slides took {run.lost:,} of this run's queries with them. Every figure is of "
            "the rest. Start a new run to measure the archive as it is.",
            "warning",
        )


def show_notes(run: Run) -> None:
    """What a reader of the run's figures must know, and how it was set up."""
    parts.heading("How to read this run", level=3)
    settings = (
        _setting(name, value)
        for name, value in run.settings.items()
        if value is not None and not isinstance(value, dict)
    )
    parts.bullet_list([*run.notes, f"Settings. {'; '.join(settings)}."])
