"""What a visitor last asked of an archive, so that the Search page is as they left it."""

from dataclasses import dataclass, field

import streamlit as st

from engine.archive import Archive
from engine.geometry import Region
from engine.records.regions import RegionOptions

USUAL_HITS = 12


@dataclass
class Memory:
    """`box` lies round the shape last sought, on the slide whose content is `box_content`."""

    way: str = ""
    options: RegionOptions = field(default_factory=lambda: RegionOptions(USUAL_HITS))
    box: Region | None = None
    box_content: str | None = None
    others_only: bool = True


def memory_of(archive: Archive) -> Memory:
    """This visitor's, until the tab is reloaded."""
    memory: Memory = st.session_state.setdefault(f"memory-{archive.path}", Memory())
    return memory
