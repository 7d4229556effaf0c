"""Memory bank: the slides that slide search knows, their labels, and the model."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.bank import encoding, exports, overview, review, training
from engine.dashboard.downloads import export_menu
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides
from engine.wording import OUTDATED_MODEL

archive = current_archive()
require_slides(archive)
names = [known.name for known in archive.sets.able("slide")]
if not names:
    parts.empty_state(
        "The memory bank is empty",
        "On the Archive page, add feature files, or slides with the method dense under Options.",
    )
    st.stop()

with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-title"):
    parts.heading("Memory bank", "every slide that a whole-slide search is compared with")
    set_name = names[0]
    if len(names) > 1:
        set_name = st.selectbox(
            "Set",
            names,
            label_visibility="collapsed",
            width=220,
            key=f"bank_set-{archive.path}-{set_name}",
            persist_state="session",
        )
    model = archive.cases.model(set_name)
    training.offer_training(archive, set_name, model)

if model and model.outdated:
    parts.notice(OUTDATED_MODEL, "warning")
entries = archive.cases.bank.slides(set_name)
with st.container(horizontal=True, vertical_alignment="center"):
    view = parts.view_switch(["Overview", "Review", "Model"], "bank_view")
    st.space("stretch")
    if archive.sets.serving("similar") and st.button(
        "Another encoder", help="Encode every slide again, to find similar cases by other features"
    ):
        encoding.encode_patches(archive)
    export_menu(exports.bank_downloads(archive, set_name))
if view == "Review":
    review.show_review(archive, model, entries)
elif view == "Model":
    training.show_model(archive, model)
else:
    overview.show_overview(archive, set_name, entries)
