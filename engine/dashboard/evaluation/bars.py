"""One metric's figures as bars with their intervals."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from engine.dashboard.charts import Chart, legend_above
from engine.records.runs import OVERALL, TOP_SCORE, Figure

BAR = "bar"
"""The selection that a click makes. Its fields are `method`, `subset` and `run`."""
THIS_RUN, OTHER_RUN = "A", "B"

_TOPS = {"mTPQ": None, "mean_similarity": TOP_SCORE}
# Streamlit's theme narrows bars in a way that shifts grouped ones off their intervals.
_WHOLE_BAND = alt.RelativeBandSize(1)
_SLANT_FROM = 5
_TOOLTIPS = {
    "method:N": "Method",
    "subset:N": "Queries of",
    "shown:N": "Result",
    "queries:Q": "Queries",
    "patients:Q": "Patients",
}


def with_interval(figure: Figure) -> str:
    """A figure and its interval, as text."""
    if figure.low is None or figure.high is None:
        return f"{figure.value:.3f}"
    # Rounding must not push the interval off its own value, as in "0.999 (1.00 to 1.00)".
    holds = round(figure.low, 2) <= round(figure.value, 3) <= round(figure.high, 2)
    places = 2 if holds and not 0 < figure.high - figure.low < 0.03 else 3
    return f"{figure.value:z.3f} ({figure.low:z.{places}f} to {figure.high:z.{places}f})"


def bar_rows(figures: Sequence[Figure], compared: Sequence[Figure] = ()) -> pd.DataFrame:
    """A row for each bar: those of one run, and of a run that it is `compared` with."""
    return pd.DataFrame(
        vars(figure)
        | {"run": run, "bar": f"{figure.method}, {run}", "shown": with_interval(figure)}
        for run, own in ((THIS_RUN, figures), (OTHER_RUN, compared))
        for figure in own
    )


def bars_chart(
    rows: pd.DataFrame,
    methods: Sequence[str],
    height: int,
    *,
    colours: Sequence[str] = (),
    clickable: bool = False,
) -> Chart:
    """Bars by subset, or by method for overall figures. `methods` fixes colours and places."""
    metric, overall = rows["metric"].iloc[0], rows["split_by"].iloc[0] == OVERALL
    present = [method for method in methods if method in set(rows["method"])]
    base = _placed(rows, present, overall).properties(height=height)
    top, named = _TOPS.get(metric, 1), not overall and len(methods) > 1
    bars = base.mark_bar(cornerRadiusEnd=2, width=_WHOLE_BAND).encode(
        y=alt.Y(
            "value:Q",
            title=metric.replace("_", " "),
            scale=alt.Scale(domainMax=top or alt.Undefined),
        ),
        color=alt.Color(
            "method:N",
            scale=alt.Scale(domain=list(methods), range=list(colours) or alt.Undefined),
            legend=legend_above(present) if named else None,
        ),
        opacity=alt.when(alt.datum.run == OTHER_RUN).then(alt.value(0.45)).otherwise(alt.value(1)),
    )
    layers = [bars]
    if rows["low"].notna().any():
        layers.append(base.mark_rule(color="currentColor").encode(y="low:Q", y2="high:Q"))
    if overall:
        tips = base.transform_calculate(tip="max(datum.value, datum.high || 0)")
        numbers = tips.mark_text(dy=-9, color="currentColor", fontSize=12)
        layers.append(numbers.encode(y="tip:Q", text=alt.Text("value:Q", format=".2f")))
    if clickable:
        # A bar of no height is the one most worth clicking, so its whole column takes the click.
        columns = base.mark_bar(opacity=0, cursor="pointer", width=_WHOLE_BAND).encode(
            y=alt.value(0), y2=alt.value("height")
        )
        layers.append(
            columns.add_params(alt.selection_point(BAR, fields=["method", "subset", "run"]))
        )
    return alt.layer(*layers)


def _placed(rows: pd.DataFrame, methods: Sequence[str], overall: bool) -> alt.Chart:
    """A chart with each bar's place along the x axis, and its tooltip."""
    names = list(methods) if overall else list(rows["subset"].unique())
    runs = [THIS_RUN, OTHER_RUN]
    tooltips = [alt.Tooltip(field, title=title) for field, title in _TOOLTIPS.items()]
    named = [alt.Tooltip("run:N", title="Run")] if rows["run"].nunique() > 1 else []
    return alt.Chart(rows).encode(
        x=alt.X(
            "method:N" if overall else "subset:N",
            sort=names,
            title=None,
            scale=alt.Scale(paddingInner=0.25),
            axis=alt.Axis(
                labelAngle=-30 if len(names) >= _SLANT_FROM and not overall else 0,
                labelLimit=170,
                labelOverlap=False,
            ),
        ),
        xOffset=alt.XOffset(
            "run:N" if overall else "bar:N",
            sort=runs if overall else [f"{method}, {run}" for method in methods for run in runs],
            scale=alt.Scale(paddingInner=0.15),
        ),
        # Published figures come with no counts.
        tooltip=[*named, *(tooltips if rows["queries"].any() else tooltips[:3])],
    )
