"""The form in which each experiment's settings are chosen."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard.choices import learnable_columns
from engine.figures import captions
from engine.limits import LARGEST_SEED
from engine.records.experiments import (
    MOST_QUERIES,
    MOST_SAMPLES,
    PROTOCOLS,
    QUERY_CHOICES,
    SLIDE_METHODS,
    TISSUE_SIDES,
    AlphaSettings,
    RegionSettings,
    SlideSettings,
    StudySettings,
    TissueSettings,
)

_SCALES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_RIGHT = "A hit is right if it has the query's value here"


def region_form(archive: Archive) -> RegionSettings:
    """Which region methods get which queries."""
    usual = archive.experiments.region_methods()
    sets = [known.name for known in archive.sets.able("similar")]
    methods = st.multiselect(
        "Methods",
        usual + sets if len(sets) > 1 else usual,
        default=usual,
        help="dense is what the Search page uses, and the rest are for comparison. To have urica "
        "among them, index the slides with that method",
    )
    queries = st.selectbox(
        "Queries",
        QUERY_CHOICES,
        index=None,
        placeholder="The paper's, or whole images if the slides are small",
        help="rotated is the paper's. altered adds unknown zoom, a mirror, colour, blur and JPEG",
    )
    with st.container(horizontal=True):
        count = st.number_input("Number of queries", 1, MOST_QUERIES, RegionSettings.count)
        seed = _seed()
    trisections = st.checkbox(
        "Near the slide's trisections, as in the paper",
        value=True,
        help="Cut queries near the points a third of the way in from its edges",
    )
    return RegionSettings(methods, queries, count, trisections, seed)


def tissue_form(archive: Archive) -> TissueSettings:
    """Where the classes come from, and which sets are asked."""
    columns = learnable_columns(archive.slides())
    target = st.selectbox("Label column", ["label", "site", *columns], help=_RIGHT)
    folder = st.text_input(
        "Or a folder of annotations",
        help="On the computer that runs SlideScout: an annotation file named after each slide",
    )
    sets = st.multiselect(
        "Sets",
        [known.name for known in archive.sets.able("similar")],
        placeholder="The one that search uses. Choose several to compare them",
    )
    with st.container(horizontal=True):
        count = st.number_input("Number of queries", 1, MOST_QUERIES, TissueSettings.count)
        side = st.number_input(
            "Size, µm",
            *TISSUE_SIDES,
            value=None,
            placeholder="To suit",
            help="The side of a square query",
        )
        seed = _seed()
    return TissueSettings(target, folder.strip() or None, sets, count=count, side=side, seed=seed)


def slide_form(archive: Archive) -> SlideSettings:
    """Which slide methods are compared, and under what rules."""
    methods = st.multiselect(
        "Methods",
        SLIDE_METHODS,
        placeholder="All that this archive allows",
        help="auto is what the Search page uses, and the rest are for comparison",
    )
    protocol = st.selectbox(
        "Protocol",
        PROTOCOLS,
        index=None,
        placeholder="The archive's split if it has one, or else leave one patient out",
        help="split: test slides search among val slides. leave-one-out: each labelled slide "
        "searches among all other patients'",
    )
    columns = learnable_columns(archive.slides())
    with st.container(horizontal=True):
        features = st.selectbox("Set", [s.name for s in archive.sets.able("slide")])
        target = st.selectbox("Label column", ["label", *columns], help=_RIGHT)
        seed = _seed()
    same_site = st.checkbox("Search within the query's site, as URICA does", value=True)
    other_hospitals = st.checkbox(
        "Other hospitals only", help="Plain similarity partly finds the hospital, not the disease"
    )
    return SlideSettings(methods, protocol, same_site, other_hospitals, target, features, seed)


def alpha_form(archive: Archive) -> AlphaSettings:
    """Where α is sampled, and with which encoder."""
    encoder = st.selectbox(
        "Encoder", Archive.upkeep.encoders, index=None, placeholder="The archive's own"
    )
    scales = st.multiselect(
        "Magnifications",
        _SCALES,
        default=AlphaSettings.scales,
        format_func=lambda mpp: f"{captions.magnification(mpp)} ({mpp:g} µm/px)",
    )
    with st.container(horizontal=True):
        samples = st.number_input("Samples at each", 1, MOST_SAMPLES, AlphaSettings.samples)
        seed = _seed()
    return AlphaSettings(encoder, None, scales or AlphaSettings.scales, samples, seed)


def study_form(archive: Archive) -> StudySettings:
    """How a reader study's cases are drawn."""
    title = st.text_input("Title", StudySettings.title, max_chars=100)
    with st.container(horizontal=True):
        searched = st.selectbox("Set to search", [s.name for s in archive.sets.able("similar")])
        cases = st.number_input("Cases from each site", 1, 1000, StudySettings.cases_a_site)
        seed = _seed()
    others = st.checkbox(
        "Hits from other patients only",
        value=True,
        help="Otherwise the best hit is usually the query's own tissue",
    )
    return StudySettings(title, cases, others, searched, seed)


def _seed() -> int:
    return st.number_input(
        "Seed", 0, LARGEST_SEED, 0, help="The same seed repeats the random choices"
    )
