"""The list of findings, and deciding on each."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import get_args

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.audit.pictures import show_pictures
from engine.dashboard.paging import page_of
from engine.records.audits import AuditFinding, FindingKind, FindingState

_A_PAGE = 6
_GRAVE = ("label_conflict", "split_leak")
_KINDS: dict[FindingKind, tuple[str, str]] = {
    "label_conflict": (
        "Conflicting labels",
        "Open the slide that is wrong and correct it, and this finding goes.",
    ),
    "split_leak": (
        "Leak between splits",
        "A model would be tested on what it learnt. Give the slides one split, or remove one.",
    ),
    "same_tissue": (
        "Same tissue",
        "It counts twice in training and in searches. Keep one, or both knowingly.",
    ),
    "outlier": ("Outlier", "The label may be wrong, or the case merely unusual. Look at it."),
}


def show_findings(archive: Archive, findings: Sequence[AuditFinding]) -> None:
    """A page of the findings of one state, and of one kind or all."""
    states = Counter(finding.state for finding in findings)
    with st.container(horizontal=True, vertical_alignment="center"):
        state = parts.view_switch(get_args(FindingState), "audit_state", format_func=str.capitalize)
        listed = [finding for finding in findings if finding.state == state]
        kinds = Counter(finding.kind for finding in listed)
        kind = st.selectbox(
            "Kind",
            list(_KINDS),
            None,
            lambda kind: _KINDS[kind][0],
            placeholder="Every kind",
            label_visibility="collapsed",
            width=210,
            key="audit_kind",
            persist_state="session",
        )
        tally = (f"{_KINDS[name][0].lower()}: {count:,}" for name, count in kinds.items())
        parts.remark(", ".join(tally).capitalize())
    listed = [finding for finding in listed if kind in (None, finding.kind)]
    if not listed:
        counts = ", ".join(f"{count:,} {name}" for name, count in states.items())
        parts.empty_state("Nothing is listed here", f"All findings: {counts}.")
        return
    rows = st.container()
    for finding in page_of(listed, _A_PAGE, key=f"audit-{archive.path}-{state}-{kind}"):
        with rows, st.container(border=True, gap="xsmall", key=f"finding-{finding.id}"):
            _show_finding(archive, finding)


def _show_finding(archive: Archive, finding: AuditFinding) -> None:
    title, advice = _KINDS[finding.kind]
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading(title, level=3)
        if finding.state == "open":
            _decision("Resolve", archive.audit.resolve, finding, "It is right, and dealt with")
            _decision("Dismiss", archive.audit.dismiss, finding, "It is no fault")
        else:
            _decision("Reopen", archive.audit.reopen, finding, "List it as open again")
    parts.notice(finding.message, "warning" if finding.kind in _GRAVE else "plain")
    show_pictures(archive, finding)
    if finding.state == "open":
        parts.remark(advice)


def _decision(
    label: str, decide: Callable[[str], None], finding: AuditFinding, meaning: str
) -> None:
    if st.button(label, f"{label}-{finding.id}", meaning):
        decide(finding.id)
        st.rerun()
