"""How the serving model does at each site, on slides that played no part in making it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.cases.results import BankEntry, ModelSummary
from engine.dashboard import parts
from engine.evaluation.trials import NO_SITE


def unseen(model: ModelSummary, entries: Sequence[BankEntry]) -> list[BankEntry]:
    """The slides that the model neither learnt from nor was calibrated on."""
    seen = model.trained_on | model.validated_on
    return [entry for entry in entries if entry.slide_id not in seen]


def show_sites(model: ModelSummary, entries: Sequence[BankEntry]) -> None:
    """Each site's accuracy and commonest mistake, the weakest site first."""
    by_site = defaultdict(list)
    for entry in unseen(model, entries):
        if entry.label:
            by_site[entry.site or NO_SITE].append(entry)
    if len(by_site) < 2:
        return
    table = pd.DataFrame(_row(site, own) for site, own in by_site.items()).sort_values("Right")
    parts.heading(
        "By site",
        "weakest first. In Review, choose the site and tick “unseen” for its wrong answers",
        level=3,
    )
    share = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
    st.dataframe(table, hide_index=True, height="content", column_config={"Right": share})


def _row(site: str, entries: Sequence[BankEntry]) -> dict[str, object]:
    mistakes = Counter(
        f"{entry.label} taken for {entry.predicted_label}"
        for entry in entries
        if entry.label != entry.predicted_label
    )
    return {
        "Site": site,
        "Right": round(1 - mistakes.total() / len(entries), 3),
        "Unseen slides": len(entries),
        "Wrong": mistakes.total(),
        "Commonest mistake": "".join(f"{text} ({n})" for text, n in mistakes.most_common(1)),
    }
