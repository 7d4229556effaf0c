"""The options of a region search."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import wording
from engine.dashboard.choices import column_values
from engine.limits import MPP_RANGE
from engine.records import SlideRecord
from engine.regions.filters import SlideFilter
from engine.services.regions import RegionOptions

MOST_HITS_SHOWN = 60
_USUAL_HITS = 12


def region_options(archive: Archive, slides: Sequence[SlideRecord]) -> RegionOptions:
    """A button that opens the filters, with those in force named beside it."""
    with st.popover("Filters", icon=":material/filter_list:", key="filters"):
        site = _any_of("Only this site", column_values(slides, "site"), "Any site")
        label = _any_of("Only this diagnosis", column_values(slides, "label"), "Any diagnosis")
        patients = sorted({slide.patient_or_id for slide in slides})
        patient = _any_of("Leave out this patient", patients, "No one")
        k = st.slider("Number of results", 1, MOST_HITS_SHOWN, _USUAL_HITS)
        mpp = st.number_input(
            "Scale of the image, in µm per pixel",
            *MPP_RANGE,
            value=None,
            placeholder="Unknown: it is worked out",
        )
        sets = [known.name for known in archive.collection.region_sets()]
        embedding_set = _any_of("Index", sets, "The default") if len(sets) > 1 else None
    return RegionOptions(k, mpp, SlideFilter(site, label, patient), embedding_set)


def described(options: RegionOptions) -> str:
    """The options that narrow a search, in words; empty if none does."""
    only = options.only
    return wording.joined(
        only.site and f"only {only.site}",
        only.label and f"only {only.label}",
        only.exclude_patient and f"without {only.exclude_patient}",
        options.embedding_set,
    )


def _any_of(label: str, values: Sequence[str], placeholder: str) -> str | None:
    return st.selectbox(
        label, values, index=None, placeholder=placeholder, disabled=not values, key=label
    )
