"""How the serving model does at each site, by predictions made without seeing the patient."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.dashboard import parts
from engine.records.cases import SiteScore
from engine.records.runs import NO_SITE


def show_sites(scores: Sequence[SiteScore]) -> None:
    """Each site's accuracy and commonest mistake, the weakest site first."""
    if len(scores) < 2:
        return
    parts.heading(
        "By site",
        "weakest first. In Review, choose the site and tick “held-out” for its wrong answers",
        level=3,
    )
    share = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
    table = pd.DataFrame(map(_row, scores))
    st.dataframe(table, hide_index=True, height="content", column_config={"Right": share})


def _row(score: SiteScore) -> dict[str, object]:
    commonest = (f"{true} taken for {said} ({n})" for true, said, n in score.mistakes[:1])
    return {
        "Site": score.site or NO_SITE,
        "Right": round(score.accuracy, 3),
        "Held-out slides": score.slides,
        "Wrong": score.wrong,
        "Commonest mistake": "".join(commonest),
    }
