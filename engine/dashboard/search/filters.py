"""The options of a region search."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.choices import column_values, distinct
from engine.dashboard.scales import scale_field
from engine.records.regions import RegionOptions, SlideFilter
from engine.records.slides import SlideInfo

MOST_HITS_SHOWN = 60
_USUAL_HITS = 12


def region_options(
    archive: Archive, slides: Sequence[SlideInfo], *, picture: bool
) -> RegionOptions:
    """A button that opens the filters, and the scale if the query is a `picture`."""
    with st.popover("Filters", icon=":material/filter_list:", key="filters"):
        site = _any_of("Only this site", column_values(slides, "site"), "Any site")
        label = _any_of("Only this diagnosis", column_values(slides, "label"), "Any diagnosis")
        patients = distinct(slide.patient_or_id for slide in slides)
        patient = _any_of("Leave out this patient", patients, "No one")
        k = st.slider("Number of results", 1, MOST_HITS_SHOWN, _USUAL_HITS)
        scale = None
        if picture:
            scale = scale_field(
                "Scale of the picture", placeholder="Unknown: it is worked out", picture=True
            )
            # Here too, since the open filters cover the page's own message.
            with parts.showing_errors():
                scale()
        sets = [known.name for known in archive.sets.able("similar")]
        embedding_set = _any_of("Index", sets, "The default") if len(sets) > 1 else None
    return RegionOptions(
        k, scale() if scale else None, SlideFilter(site, label, patient), embedding_set
    )


def described(options: RegionOptions) -> str:
    """The options that narrow a search, in words; empty if none does."""
    only = options.only
    return wording.joined(
        only.site and f"only {only.site}",
        only.label and f"only {only.label}",
        f"without {', '.join(only.left_out)}" if only.left_out else None,
        f"at {options.mpp:g} µm per pixel" if options.mpp else None,
        options.embedding_set,
    )


def _any_of(label: str, values: Sequence[str], placeholder: str) -> str | None:
    return st.selectbox(
        label, values, index=None, placeholder=placeholder, disabled=not values, key=label
    )
