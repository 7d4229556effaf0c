"""The dashboard's navigation. `slidescout serve` runs it."""

import streamlit as st

from engine.dashboard.frame import framed
from engine.dashboard.navigation import PageName, page_path

# No icons: Streamlit would have the browser fetch a page's icon from Google.
TITLES: dict[PageName, str] = {
    "search": "Search",
    "results": "Results",
    "concepts": "Concepts",
    "collections": "Collections",
    "archive": "Archive",
    "memory_bank": "Memory bank",
    "audit": "Audit",
    "metrics": "Metrics",
    "calibration": "Calibration",
    "reader_study": "Reader study",
}


def main() -> None:
    """Draw the page that the address names."""
    pages = [st.Page(page_path(name), title=title) for name, title in TITLES.items()]
    page = st.navigation(pages, position="top")
    with framed(page.title):
        page.run()


if __name__ == "__main__":
    main()
