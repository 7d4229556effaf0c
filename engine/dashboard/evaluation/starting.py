"""Starting an experiment: with one click, or from a form of its settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts
from engine.dashboard.dialogs import dialog
from engine.dashboard.evaluation import forms
from engine.records.experiments import (
    AlphaSettings,
    RegionSettings,
    SlideSettings,
    StudySettings,
    TissueSettings,
)

Settings = RegionSettings | TissueSettings | SlideSettings | AlphaSettings | StudySettings

_PLAY = ":material/play_arrow:"
_QUICK_QUERIES = 18
_QUICK_SAMPLES = 40


@dataclass(frozen=True)
class Experiment:
    """How a page offers one experiment. `quick` settings are for a first look."""

    title: str
    purpose: str
    action: str
    task: Callable[[Archive], Callable[[Any], object]]
    quick: Settings
    form: Callable[[Archive], Settings]

    def invite(self, archive: Archive) -> None:
        """What a page shows before the first run."""
        parts.empty_state(self.title, self.purpose)
        with st.container(horizontal=True, horizontal_alignment="center"):
            if job_status.start_button(archive, self.action, self.title, icon=_PLAY, primary=True):
                self.start(archive, self.quick)
            if st.button("Choose settings", icon=":material/tune:"):
                self.ask(archive)
        st.space("large")

    def ask(self, archive: Archive) -> None:
        """Open the form of settings."""

        @dialog(self.title, width="medium")
        def show_form() -> None:
            settings = self.form(archive)
            if st.button("Start", icon=_PLAY, type="primary"):
                self.start(archive, settings)

        show_form()

    def start(self, archive: Archive, settings: Settings) -> None:
        """Run the experiment in a worker."""
        job_status.start(archive, self.title, self.task(archive), settings)


def has_pixels_or_says_so(archive: Archive) -> bool:
    """Whether a set finds similar tissue. If not, the page says what to do."""
    if archive.sets.serving("similar") is None:
        parts.empty_state(
            "This needs slides with pixels",
            "The archive holds only feature files. Index slides or images on the Archive page.",
        )
    return archive.sets.serving("similar") is not None


REGIONS = Experiment(
    "Evaluating region search",
    "Regions are cut from this archive's slides at any angle. Each method must find where they "
    "came from, and tissue with the same diagnosis in other patients.",
    "Run the experiment",
    lambda archive: archive.experiments.regions,
    RegionSettings(count=_QUICK_QUERIES, quick=True),
    forms.region_form,
)
TISSUE = Experiment(
    "Evaluating similar tissue",
    "Tissue from this archive asks for its like in other patients, and a hit is right if it has "
    "the same label. The run also shows what labels, ticks and crosses add.",
    "Run the experiment",
    lambda archive: archive.experiments.tissue,
    TissueSettings(count=2 * _QUICK_QUERIES),
    forms.tissue_form,
)
SLIDES = Experiment(
    "Evaluating slide search",
    "Each labelled slide asks for similar cases among other patients, and their diagnoses vote. "
    "The archive's own model and memory bank are left as they are.",
    "Run the experiment",
    lambda archive: archive.experiments.slides,
    SlideSettings(quick=True),
    forms.slide_form,
)
ALPHA = Experiment(
    "Calibrating α",
    "α says how fast similarity changes as a window moves over the tissue, and so how far apart "
    "anchors may lie. It is estimated from this archive's own slides.",
    "Estimate α",
    lambda archive: archive.experiments.strides.calibrate,
    AlphaSettings(samples=_QUICK_SAMPLES),
    forms.alpha_form,
)
STUDY = Experiment(
    "Preparing a reader study",
    "Raters see a query and five hits in shuffled order, score each from 0 to 10 and rank them. "
    "They may stop and resume at any case.",
    "Draw the cases",
    lambda archive: archive.experiments.studies.create,
    StudySettings(),
    forms.study_form,
)
