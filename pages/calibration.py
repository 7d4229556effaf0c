"""Calibration: estimate α on this archive, and choose the stride between anchors."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.evaluation import run_bar, starting
from engine.dashboard.evaluation.alpha_view import show_alpha
from engine.dashboard.evaluation.stride_view import show_strides
from engine.dashboard.evaluation.sweep_view import show_sweep
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides

VIEWS = {"α": show_alpha, "Bounds and stride": show_strides, "Measured sweep": show_sweep}

archive = current_archive()
require_slides(archive)
if not starting.has_pixels_or_says_so(archive):
    st.stop()
runs = archive.experiments.runs.latest("calibration")
if not runs:
    starting.ALPHA.invite(archive)
    st.stop()

with st.container(horizontal=True, vertical_alignment="center"):
    title = st.container(width=200)
    view = parts.view_switch(list(VIEWS), "calibration_view")
    # A sweep is a run of its own, with its own list and menu.
    sweeping = VIEWS[view] is show_sweep
    run = runs[0] if sweeping else run_bar.choose_run(runs)
    with title:
        parts.heading("Calibration", generated=run.generated)
    if not sweeping:
        if st.button("New run", icon=":material/add:", type="primary"):
            starting.ALPHA.ask(archive)
        run_bar.run_menu(archive, run)

VIEWS[view](archive, run)
