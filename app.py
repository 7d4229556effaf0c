"""The dashboard's navigation. `slidescout serve` runs it."""

import streamlit as st

from engine.dashboard.frame import framed
from engine.dashboard.navigation import PageName, page_path

PAGES: tuple[tuple[PageName, str, str], ...] = (
    ("search", "Search", "search"),
    ("results", "Results", "grid_view"),
    ("archive", "Archive", "inventory_2"),
    ("memory_bank", "Memory bank", "hub"),
    ("metrics", "Metrics", "bar_chart"),
    ("calibration", "Calibration", "tune"),
    ("reader_study", "Reader study", "rate_review"),
)


def main() -> None:
    """Draw the page that the address names."""
    # The icon is part of the title: given as `icon`, the browser would fetch it from Google.
    pages = [
        st.Page(page_path(name), title=f":material/{icon}: {title}")
        for name, title, icon in PAGES
        if page_path(name).exists()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title.partition(' ')[2]} · SlideScout")
    with framed():
        page.run()


if __name__ == "__main__":
    main()
