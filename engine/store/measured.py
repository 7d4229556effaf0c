"""Storing what was measured on slides that may have left the archive in the meantime."""

from collections.abc import Mapping

from engine.records.slides import SlideRecord
from engine.store.rows import Connection


def still_here(connection: Connection, slides: Mapping[str, SlideRecord]) -> set[str]:
    """The ids that name the same content now. Ask in the transaction that writes them."""
    now = dict(connection.execute("SELECT slide_id, content_id FROM slides").fetchall())
    return {slide_id for slide_id, slide in slides.items() if now.get(slide_id) == slide.content_id}
