"""Setting a run against another run, or one set against another."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.evaluation.bars import with_interval
from engine.dashboard.evaluation.run_bar import differences, run_names
from engine.figures import captions
from engine.records.runs import OVERALL, Run, figures_of


def choose_other(run: Run, others: Sequence[Run]) -> Run | None:
    """A list of the runs that this one can be compared with."""
    by_id = {other.run_id: other for other in others}
    names = run_names([run, *others])
    chosen = st.selectbox(
        "Compare with",
        list(by_id),
        index=None,
        format_func=names.__getitem__,
        placeholder="Compare with another run",
        label_visibility="collapsed",
        disabled=not others,
        key=f"other-{run.run_id}",
        persist_state="session",
    )
    return by_id.get(chosen or "")


def show_legend(run: Run, other: Run) -> None:
    """Which run is which, and what sets them apart."""
    sides = ("A, solid bars", run, other), ("B, pale bars", other, run)
    for column, (name, own, rival) in zip(st.columns(2, border=True), sides, strict=True):
        with column, st.container(gap="xxsmall"):
            parts.heading(name, wording.moment(own.finished_at), level=3)
            parts.remark(captions.joined(own.title, f"run {own.run_id}"))
            parts.remark(differences(own, [rival]) or "The same settings as the other run")


def show_differences(archive: Archive, run: Run, other: Run, metric: str) -> None:
    """Each method's figure in both runs, and their difference on the queries that they share."""
    runs, rows = archive.experiments.runs, []
    ours, theirs = (
        {f.method: f for f in figures_of(runs.figures(r), OVERALL, metric)} for r in (run, other)
    )
    for method in (method for method in ours if method in theirs):
        change = runs.difference(metric, (run, method), (other, method))
        rows.append(
            {
                "Method": method,
                "A": with_interval(ours[method]),
                "B": with_interval(theirs[method]),
                "A less B": f"{ours[method].value - theirs[method].value:+.3f}",
                "Shared queries": change.queries if change else 0,
                "A less B on those": with_interval(change) if change else "",
            }
        )
    parts.heading(f"{metric} in both runs", level=3)
    if rows:
        st.dataframe(pd.DataFrame(rows), hide_index=True, height="content")
    else:
        parts.remark(f"No method has {metric} in both runs.")


def show_set_differences(archive: Archive, run: Run, metric: str) -> None:
    """Each set against the run's first, query for query."""
    names = run.settings["embedding_sets" if run.kind == "tissue" else "methods"]
    for name in names[1:]:
        change = archive.experiments.runs.difference(metric, (run, names[0]), (run, name))
        if change is None:
            continue
        clear = change.low is not None and change.high is not None and change.low * change.high > 0
        verdict = "more than chance explains" if clear else "no clear difference"
        sizes = [sum(archive.sets.vector_counts(one).values()) for one in (name, names[0])]
        parts.notice(
            f"On the same queries, {metric} changes by {with_interval(change)} from {name} to "
            f"{names[0]}: {verdict}."
            + (" Vectors go from {:,} to {:,}.".format(*sizes) if all(sizes) else "")
        )
