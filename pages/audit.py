"""Audit: repeated tissue, conflicting labels, leaks between splits, and outliers."""

import streamlit as st

from engine.dashboard import job_status, parts, wording
from engine.dashboard.audit.findings import show_findings
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides

AUDITING = "Auditing"

archive = current_archive()
require_slides(archive)
status, findings = archive.audit.status(), archive.audit.findings()
with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-title"):
    ended = status.finished_at
    parts.heading("Audit", f"last run {wording.moment(ended)}" if ended else "not run yet")
    label = "Audit again" if ended else "Audit the archive"
    due = not ended or bool(status.unchecked)
    if job_status.start_button(archive, label, AUDITING, primary=due, icon=":material/fact_check:"):
        job_status.start(archive, AUDITING, archive.audit.run)

if status.unchecked and (ended or findings):
    parts.notice(
        f"The tissue of {wording.count(status.unchecked, 'slide')} has yet to be compared. "
        f"Click {label}.",
        "warning",
    )
for note in status.notes:
    parts.remark(note)
if findings:
    show_findings(archive, findings)
elif ended and (status.unchecked or status.notes):
    parts.empty_state("Nothing was found so far", "Not every check could be made: see above.")
elif ended:
    parts.empty_state(
        "Nothing was found", "No repeated tissue, conflicting label, leak or outlier came to light."
    )
else:
    parts.empty_state(
        "Check the cohort before you trust it",
        "An audit finds rescans and overlapping crops at any turn or colour, the same tissue under "
        "two patients, labels or splits, and slides unlike the rest of their label. "
        "It changes no slide and no label.",
    )
