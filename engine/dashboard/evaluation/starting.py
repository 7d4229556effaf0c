"""Starting an experiment: with one click, or from a form of its settings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording
from engine.dashboard.evaluation import tasks
from engine.encoders.table import ENCODERS
from engine.evaluation.alpha import MOST_SAMPLES, AlphaSettings
from engine.evaluation.reader_study import StudySettings
from engine.evaluation.region_experiment import (
    MOST_QUERIES,
    QUERY_CHOICES,
    RegionSettings,
)
from engine.evaluation.slide_experiment import SlideSettings
from engine.evaluation.slide_methods import SLIDE_METHODS
from engine.evaluation.slide_protocols import PROTOCOLS
from engine.limits import LARGEST_SEED
from engine.progress import OnProgress
from engine.records import REGION_METHODS
from engine.services.jobs import Outcome

Settings = RegionSettings | SlideSettings | AlphaSettings | StudySettings

_SCALES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
QUICK_QUERIES = 18
_QUICK_SAMPLES = 40


@dataclass(frozen=True)
class Experiment:
    """How a page offers one experiment. `quick` settings are for a first look."""

    title: str
    purpose: str
    action: str
    task: Callable[[Path, OnProgress, dict[str, Any]], Outcome]
    quick: Settings
    form: Callable[[Archive], Settings]

    def invite(self, archive: Archive) -> None:
        """What a page shows before the first run."""
        parts.empty_state(self.title, self.purpose)
        busy = any(job.title == self.title for job in archive.jobs.latest(0))
        with st.container(horizontal=True, horizontal_alignment="center"):
            if st.button(self.action, icon=":material/play_arrow:", type="primary", disabled=busy):
                self.start(archive, self.quick)
            if st.button("Choose settings", icon=":material/tune:"):
                self.ask(archive)
        st.space("large")

    def ask(self, archive: Archive) -> None:
        """Open the form of settings."""

        @st.dialog(self.title, width="medium")
        def dialog() -> None:
            settings = self.form(archive)
            if st.button("Start", icon=":material/play_arrow:", type="primary"):
                self.start(archive, settings)

        dialog()

    def start(self, archive: Archive, settings: Settings) -> None:
        """Run the experiment in a worker."""
        job_status.watch(archive.jobs.start(self.title, self.task, vars(settings)))


def has_pixels_or_says_so(archive: Archive) -> bool:
    """Whether the archive has a region set. If not, the page says what to do."""
    if archive.collection.default_set() is None:
        parts.empty_state(
            "This needs slides with pixels",
            "The archive holds only feature files. Index slides or images on the Archive page.",
        )
    return archive.collection.default_set() is not None


def _region_form(archive: Archive) -> RegionSettings:
    usual = archive.experiments.region_methods()
    sets = region_sets(archive)
    methods = st.multiselect(
        "Methods",
        usual + sets if len(sets) > 1 else usual,
        default=usual,
        help="To compare urica, index the same slides with that method",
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
    trisections = st.checkbox("Near the slide's trisections, as in the paper", value=True)
    return RegionSettings(methods, queries, count, trisections, seed)


def _slide_form(archive: Archive) -> SlideSettings:
    methods = st.multiselect("Methods", SLIDE_METHODS, placeholder="All that this archive allows")
    protocol = st.selectbox(
        "Protocol",
        PROTOCOLS,
        index=None,
        placeholder="The archive's split if it has one, or else leave one patient out",
    )
    columns = {name for slide in archive.slides() for name in slide.columns} - {"split"}
    with st.container(horizontal=True):
        features = st.selectbox("Features", [s.name for s in archive.cases.embedding_sets()])
        target = st.selectbox("Label column", ["label", *sorted(columns)])
        seed = _seed()
    same_site = st.checkbox("Search within the query's site, as URICA does", value=True)
    other_hospitals = st.checkbox(
        "Other hospitals only", help="Plain similarity partly finds the hospital, not the disease"
    )
    return SlideSettings(methods, protocol, same_site, other_hospitals, target, features, seed)


def _alpha_form(archive: Archive) -> AlphaSettings:
    encoder = st.selectbox("Encoder", list(ENCODERS), index=None, placeholder="The archive's own")
    scales = st.multiselect(
        "Magnifications",
        _SCALES,
        default=AlphaSettings.scales,
        format_func=lambda mpp: f"{wording.magnification(mpp)} ({mpp:g} µm/px)",
    )
    with st.container(horizontal=True):
        samples = st.number_input("Quadruples at each", 1, MOST_SAMPLES, AlphaSettings.samples)
        seed = _seed()
    return AlphaSettings(encoder, None, scales or AlphaSettings.scales, samples, seed)


def _study_form(archive: Archive) -> StudySettings:
    title = st.text_input("Title", StudySettings.title, max_chars=100)
    with st.container(horizontal=True):
        searched = st.selectbox("Index to search", region_sets(archive))
        cases = st.number_input("Cases from each site", 1, 1000, StudySettings.cases_a_site)
        seed = _seed()
    others = st.checkbox(
        "Hits from other patients only",
        value=True,
        help="Otherwise the best hit is usually the query's own tissue",
    )
    return StudySettings(title, cases, others, searched, seed)


def region_sets(archive: Archive) -> list[str]:
    """The names of the sets that region search can use, the default first."""
    names = [known.name for known in archive.embedding_sets() if known.method in REGION_METHODS]
    default = archive.collection.default_set()
    return sorted(names, key=lambda name: name != default)


def _seed() -> int:
    return st.number_input("Seed", 0, LARGEST_SEED, 0)


REGIONS = Experiment(
    "Evaluating region search",
    "Regions are cut from this archive's slides at any angle. Each method must find where they "
    "came from, and tissue with the same diagnosis in other patients.",
    "Run the experiment",
    tasks.regions,
    RegionSettings(count=QUICK_QUERIES, quick=True),
    _region_form,
)
SLIDES = Experiment(
    "Evaluating slide search",
    "Each labelled slide asks for similar cases among other patients, and their diagnoses vote. "
    "The archive's own model and memory bank are left as they are.",
    "Run the experiment",
    tasks.slides,
    SlideSettings(quick=True),
    _slide_form,
)
ALPHA = Experiment(
    "Calibrating α",
    "α says how fast similarity changes as a window moves over the tissue, and so how far apart "
    "anchors may lie. It is estimated from this archive's own slides.",
    "Estimate α",
    tasks.calibrate,
    AlphaSettings(samples=_QUICK_SAMPLES),
    _alpha_form,
)
STUDY = Experiment(
    "Preparing a reader study",
    "Raters see a query and five hits in shuffled order, score each from 0 to 10 and rank them. "
    "They may stop and resume at any case.",
    "Draw the cases",
    tasks.draw_study,
    StudySettings(),
    _study_form,
)
