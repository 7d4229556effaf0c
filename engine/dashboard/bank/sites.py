"""How the serving model does at each site, by predictions made without seeing the patient."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.dashboard import parts
from engine.naming import folded
from engine.records.cases import BankSlide
from engine.records.runs import NO_SITE
from engine.records.slides import spellings


def show_sites(entries: Sequence[BankSlide]) -> None:
    """Each site's accuracy and commonest mistake, the weakest site first."""
    by_site, sites = defaultdict(list), spellings(entry.site for entry in entries)
    for entry in entries:
        if entry.label and entry.held_out_label:
            by_site[sites.get(folded(entry.site), NO_SITE)].append(entry)
    if len(by_site) < 2:
        return
    table = pd.DataFrame(_row(site, own) for site, own in by_site.items()).sort_values("Right")
    parts.heading(
        "By site",
        "weakest first. In Review, choose the site and tick “held-out” for its wrong answers",
        level=3,
    )
    share = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
    st.dataframe(table, hide_index=True, height="content", column_config={"Right": share})


def _row(site: str, entries: Sequence[BankSlide]) -> dict[str, object]:
    labels = spellings(entry.label for entry in entries)
    mistakes = Counter(
        f"{labels[folded(entry.label)]} taken for {entry.held_out_label}"
        for entry in entries
        if entry.disputed
    )
    return {
        "Site": site,
        "Right": round(1 - mistakes.total() / len(entries), 3),
        "Held-out slides": len(entries),
        "Wrong": mistakes.total(),
        "Commonest mistake": "".join(f"{text} ({n})" for text, n in mistakes.most_common(1)),
    }
