"""Which labels a run's methods mistake for which."""

from collections import Counter

import streamlit as st

from engine.archive import Archive
from engine.dashboard import charts, parts
from engine.dashboard.choices import choose_site
from engine.dashboard.evaluation import tables
from engine.naming import folded
from engine.records.runs import Run, majority

_NO_ANSWER = "No hit"


def show_confusion(archive: Archive, run: Run) -> None:
    """One method's majority votes against the confirmed labels, at one site or all."""
    by_slide = run.kind == "slides"
    trials = [
        t for t in archive.experiments.runs.trials(run) if by_slide or "precision@1" in t.scores
    ]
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
    pairs = Counter(
        (
            str(t.query.label),
            majority([h.label for h in (t.hits if by_slide else t.others)]) or _NO_ANSWER,
        )
        for t in trials
        if t.method == method and (site is None or folded(site) == folded(t.site))
    )
    # By site, so that the labels that are confused lie together.
    known = [str(t.query.label) for t in sorted(trials, key=lambda t: (t.site, t.query.label))]
    used = {label for pair in pairs for label in pair}
    classes = [label for label in dict.fromkeys([*known, *sorted(used)]) if label in used]
    counts = [[pairs[true, voted] for voted in classes] for true in classes]
    if classes:
        chart = charts.confusion_chart(classes, counts)
        st.altair_chart(
            chart, width=max(620, 42 * len(classes)), alt="Confirmed labels against voted ones"
        )
