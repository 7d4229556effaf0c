"""Taking a concept and its figures away, and changing or removing it."""

from functools import partial
from pathlib import Path

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.concepts.words import example_counts
from engine.dashboard.dialogs import dialog
from engine.dashboard.downloads import FOR_QUPATH, Download, written_table
from engine.dashboard.navigation import go
from engine.dashboard.uploads import safe_name
from engine.records.concepts import COLOURS, Concept


def concept_downloads(archive: Archive, concept: Concept) -> list[Download]:
    """Its measurements, with those of the concepts that it competed with, and then itself."""
    results, stem = archive.concepts.results, safe_name(concept.column)
    found = results.by_slide(concept.name)
    names = [concept.name, *sorted({name for one in found for name in one.measured_with})]

    def write(by_patient: bool, path: Path) -> None:
        rows = results.table(results.by_slide(names), by_patient=by_patient)
        archive.exchange.write_table(rows, path)

    downloads = [
        written_table(
            f"By {row} ({kind})",
            f"{stem}-by-{row}.{kind.lower()}",
            partial(write, row == "patient"),
        )
        for row in (("slide", "patient") if found else ())
        for kind in ("CSV", "Parquet")
    ]
    if not all(one.out_of_date for one in found):
        label, outlines = "Outlines for QuPath (GeoJSON)", partial(results.outlines_zip, names)
        downloads.append(
            Download(label, f"{stem}-qupath.zip", "application/zip", outlines, FOR_QUPATH)
        )
    if concept.count("like"):
        label, held = "The concept, for another archive", "It holds pictures of the examples"
        packed = partial(archive.concepts.export, concept.name)
        downloads.append(Download(label, f"{stem}-concept.zip", "application/zip", packed, held))
    return downloads


@dialog("Change the concept")
def ask_for_changes(archive: Archive, concept: Concept) -> None:
    """Its name and colour, which leave its measurements as they are, or its removal."""
    with st.form("change_concept", border=False):
        name = st.text_input("Name", concept.name)
        now = [*COLOURS.values()].index(concept.colour)
        colour = st.selectbox("Colour", list(COLOURS), now, str.capitalize)
        if st.form_submit_button("Save", type="primary"):
            with parts.showing_errors():
                amended = archive.concepts.amend(concept.name, rename=name, colour=colour)
                st.query_params["concept"] = amended.name
                st.rerun()
    with st.expander("Remove the concept"):
        parts.remark(
            f"Its {example_counts(concept)} and measurements go with it. This cannot be undone."
        )
        if st.button("Remove for good", icon=":material/delete:"):
            with parts.showing_errors():
                archive.concepts.remove(concept.name)
                go(archive, "concepts")
