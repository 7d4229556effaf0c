"""Collections: hits that were chosen across searches, with notes, to be taken out together."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.collections.showing import show_collections
from engine.dashboard.navigation import current_archive, go

archive = current_archive()
if names := list(archive.collections.sizes()):
    show_collections(archive, names)
else:
    parts.empty_state(
        "No collections yet",
        "Open a hit of any search and choose Collect. Hits gather here with your notes, to "
        "become a hand-out, a quiz or tiles for training.",
    )
    if st.container(horizontal_alignment="center").button("Go to Search", type="primary"):
        go(archive, "search")
