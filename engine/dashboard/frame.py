"""What surrounds every page: the style, running jobs, the status line and signing out."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from engine.archive import Archive
from engine.dashboard import dialogs, job_status, parts
from engine.dashboard.navigation import current_archive
from engine.dashboard.routes import SIGN_OUT, STATIC
from engine.figures import captions

# A form, since a link could be followed for the visitor by another site. The sign-in page tells
# the browser's other tabs, which reload and so stop showing the archive.
_SIGN_OUT_FORM = f"""
<form method="post" action="{SIGN_OUT}">
  <button style="padding: 0.15rem 0.7rem; border: 1px solid #8886; border-radius: 0.55rem;
    background: none; color: inherit; font-size: 0.9rem; white-space: nowrap">Sign out</button>
</form>
<script>
  window.signedOut ??= new BroadcastChannel("slidescout-signed-out");
  window.signedOut.onmessage = () => location.reload();
</script>
"""


@contextmanager
def framed(title: str) -> Iterator[None]:
    """Draw the frame round a page, and show the page's errors as messages."""
    st.set_page_config(f"{title} · SlideScout", page_icon=STATIC / "icon.svg", layout="wide")
    st.logo(STATIC / "logo.svg", size="large")
    st.html(STATIC / "style.css")
    archive = current_archive()
    dialogs.note_closed()
    # One container, so that the page's own elements keep their places as jobs come and go.
    with st.container(key="ss-jobs"), parts.showing_errors():
        job_status.show_jobs(archive, title)
    body = st.container()
    # Before the page, which may stop the run.
    with st.container(key="ss-footer", horizontal=True, vertical_alignment="center"):
        with parts.showing_errors():
            parts.remark(_status(archive))
        st.html(_SIGN_OUT_FORM, width="content", unsafe_allow_javascript=True)
    with body, parts.showing_errors():
        yield


def show_fault(error: Exception) -> bool:
    """Show an error that nobody foresaw in one line. Streamlit logs the rest."""
    parts.notice(
        f"SlideScout met a fault of its own ({type(error).__name__}). Reload the page; the "
        "details are in the terminal that started it.",
        "error",
    )
    return True


def _status(archive: Archive) -> str:
    return captions.joined(
        "For research and teaching, not for diagnosis",
        f"Archive: {archive.path.name}",
        f"Device: {archive.upkeep.device()}",
        _set_status(archive),
    )


def _set_status(archive: Archive) -> str | None:
    serving = archive.sets.serving("similar") or archive.sets.serving("slide")
    if serving is None:
        return None
    return f"Set: {serving.name} ({archive.sets.describe_index(serving.name)})"
