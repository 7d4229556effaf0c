"""Results: the search that the address names, or else a list of past ones."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.navigation import current_archive, go
from engine.dashboard.results.cases import show_case_search
from engine.dashboard.results.opening import requested_search
from engine.dashboard.results.recent import show_past
from engine.dashboard.results.regions import show_region_search
from engine.records.searches import RegionSearch

archive = current_archive()
if requested := requested_search(archive):
    search_id, search = requested
    if isinstance(search, RegionSearch):
        show_region_search(archive, search_id)
    else:
        show_case_search(archive, search_id, search)
elif not show_past(archive):
    parts.empty_state("No searches yet", "Results appear here, and are kept to open again.")
    if st.container(horizontal_alignment="center").button("Go to Search", type="primary"):
        go(archive, "search")
