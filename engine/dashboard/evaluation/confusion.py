"""Which labels a run's methods mistake for which."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import charts, parts
from engine.dashboard.choices import choose_site
from engine.dashboard.evaluation import tables
from engine.records.runs import Run


def show_confusion(archive: Archive, run: Run) -> None:
    """One method's majority votes against the confirmed labels, at one site or all."""
    trials = archive.experiments.runs.voting_trials(run)
    if not trials:
        parts.notice("A confusion matrix needs labels that two or more patients share.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading("Majority of the top five", "among other patients", level=3)
        methods = list(dict.fromkeys(trial.method for trial in trials))
        methods.sort(key=lambda name: name not in tables.OWN_METHODS)
        method = st.selectbox(
            "Method",
            methods,
            format_func="Method: {}".format,
            label_visibility="collapsed",
            width=220,
            key=f"confused-{run.run_id}",
            persist_state="session",
        )
        site = choose_site((trial.site for trial in trials), f"site-{run.run_id}")
    classes, counts = archive.experiments.runs.confusion(run, method, site)
    if classes:
        chart = charts.confusion_chart(classes, counts)
        st.altair_chart(
            chart, width=max(620, 42 * len(classes)), alt="Confirmed labels against voted ones"
        )
