"""Metrics: how well each method searches this archive."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.evaluation import run_bar, starting
from engine.dashboard.evaluation.queries import show_queries
from engine.dashboard.evaluation.results import show_results
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides
from engine.records.runs import RunKind

views: dict[str, tuple[RunKind, starting.Experiment]] = {
    "Regions": ("regions", starting.REGIONS),
    "Tissue": ("tissue", starting.TISSUE),
    "Slides": ("slides", starting.SLIDES),
}
archive = current_archive()
require_slides(archive)
stored = archive.experiments.runs
if "run" in st.query_params:
    bar = (st.query_params.get(name, "") for name in ("method", "split", "subset", "metric"))
    show_queries(archive, stored.get(st.query_params["run"]), *bar)
    st.stop()
asked = st.query_params.pop("view", "").capitalize()
if asked in views:
    st.session_state["metrics_experiment"] = asked

with st.container(horizontal=True, vertical_alignment="center"):
    title = st.container(width=165)
    usual = "Regions" if archive.sets.serving("locate") else "Slides"
    kind, experiment = views[parts.view_switch(list(views), "metrics_experiment", usual)]
    runs = stored.latest(kind, emptied=True)
    run = run_bar.choose_run(runs) if runs else None
    with title:
        parts.heading("Metrics", generated=bool(run and run.generated))
    if run:
        if st.button("New run", icon=":material/add:", type="primary"):
            experiment.ask(archive)
        run_bar.run_menu(archive, run)

if run:
    others = [other for other in stored.latest(run.kind) if other.run_id != run.run_id]
    show_results(archive, run, others)
elif kind == "slides" or starting.has_pixels_or_says_so(archive):
    experiment.invite(archive)
