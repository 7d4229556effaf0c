"""Concepts: teach a tissue type, then find and measure it across the archive."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.concepts.address import concept_called
from engine.dashboard.concepts.listing import show_concepts
from engine.dashboard.concepts.opened import show_concept
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides

archive = current_archive()
require_slides(archive)
name = st.query_params.get("concept")
if archive.sets.serving("similar") is None:
    parts.empty_state(
        "These slides cannot be taught on",
        "A concept needs to know where on a slide each patch lies. Add slide files on the "
        "Archive page.",
    )
elif name and ("new" in st.query_params or concept_called(archive, name)):
    show_concept(archive, name)
else:
    if name:
        parts.notice(f"There is no concept called {name}: it was renamed or removed.", "warning")
    show_concepts(archive)
