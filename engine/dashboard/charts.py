"""Charts that several pages use."""

from collections import Counter
from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from engine.arrays import Array
from engine.dashboard import wording
from engine.dashboard.theme import ACCENT, HEAT

Chart = alt.Chart | alt.LayerChart | alt.FacetChart


_MOST_BARS = 5
_LONGEST_NAME = 240


def legend_above(names: Sequence[str]) -> alt.Legend:
    """A legend that takes more rows where one would run off the chart, as on a phone."""
    entry = min(24 + 7 * max(map(len, names)), _LONGEST_NAME + 24)
    return alt.Legend(
        orient="top",
        title=None,
        values=list(names),
        labelLimit=_LONGEST_NAME,
        columns=alt.ExprRef(f"max(1, floor(width / {entry}))"),
    )


def tally_chart(labels: Sequence[str]) -> Chart:
    """How often each label occurs; rare ones are put together."""
    counts = Counter(labels).most_common()
    if len(counts) > _MOST_BARS:
        rare = counts[_MOST_BARS - 1 :]
        counts[_MOST_BARS - 1 :] = [("others", sum(count for _, count in rare))]
    return _named_bars([(f"{count} × {label}", count / len(labels)) for label, count in counts])


def shares_chart(shares: Mapping[str, float]) -> Chart:
    """The largest of some chances."""
    largest = sorted(shares.items(), key=lambda item: -item[1])[:_MOST_BARS]
    return _named_bars([(f"{wording.chance(share)}  {label}", share) for label, share in largest])


def attention_chart(weights: Array, boxes: Array | None) -> Chart:
    """Attention on a slide with no pixels: where its patches lie if known, else in order."""
    patches = pd.DataFrame({"Attention": weights})
    share = alt.Tooltip("Attention:Q", format=".2%")
    if boxes is None:
        patches = patches.sort_values("Attention", ascending=False)
        patches["Patch"] = np.arange(1, len(patches) + 1)
        return (
            alt.Chart(patches, height=200)
            .mark_area(color=ACCENT, interpolate="step")
            .encode(
                x=alt.X(
                    "Patch:Q",
                    title="Patches, most attended first",
                    scale={"nice": False},
                    axis=alt.Axis(tickMinStep=1),
                ),
                y=alt.Y("Attention:Q", axis=alt.Axis(format="%")),
                tooltip=[share],
            )
        )
    patches["x"], patches["y"] = boxes[:, 0], boxes[:, 1]
    return (
        alt.Chart(patches, height=320)
        .mark_square(opacity=1)
        .encode(
            x=alt.X("x:Q", axis=None, scale=alt.Scale(zero=False)),
            y=alt.Y("y:Q", axis=None, scale=alt.Scale(zero=False, reverse=True)),
            color=alt.Color("Attention:Q", scale=alt.Scale(range=list(HEAT))),
            tooltip=[share],
        )
    )


def confusion_chart(classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> Chart:
    """A confusion matrix, true by predicted, shaded by each row's shares."""
    counts = np.array(confusion)
    true, predicted = np.nonzero(counts)
    cells = pd.DataFrame(
        {
            "Confirmed": np.take(classes, true),
            "Predicted": np.take(classes, predicted),
            "Slides": counts[true, predicted],
            "Share": counts[true, predicted] / counts.sum(axis=1)[true],
        }
    )
    every = alt.Scale(domain=list(classes))
    base = alt.Chart(cells, height=alt.Step(max(17, 240 // len(classes)))).encode(
        x=alt.X("Predicted:N", scale=every, axis=alt.Axis(labelAngle=-40, labelOverlap=False)),
        y=alt.Y(
            "Confirmed:N",
            scale=every,
            axis=alt.Axis(labelOverlap=False, labelLimit=200, labelFlush=False),
        ),
        tooltip=["Confirmed:N", "Predicted:N", "Slides:Q", alt.Tooltip("Share:Q", format=".0%")],
    )
    shades = alt.Scale(domain=[0, 1], range=[0.15, 1])
    squares = base.mark_rect(color=ACCENT).encode(
        opacity=alt.Opacity("Share:Q", scale=shades, legend=None)
    )
    ink = alt.when(alt.datum.Share > 0.6).then(alt.value("white"))
    numbers = base.mark_text(fontSize=11).encode(
        text="Slides:Q", color=ink.otherwise(alt.value("currentColor"))
    )
    return alt.layer(squares, numbers)


def _named_bars(bars: Sequence[tuple[str, float]]) -> Chart:
    """Shares as thin bars under their names, which stay legible in a narrow column."""
    base = alt.Chart(pd.DataFrame(bars, columns=["name", "share"]), height=alt.Step(32)).encode(
        y=alt.Y("name:N", sort=[name for name, _ in bars], axis=None), tooltip="name:N"
    )
    lengths = base.mark_bar(size=7, cornerRadius=3, yOffset=8, color=ACCENT).encode(
        x=alt.X("share:Q", axis=None, scale=alt.Scale(domain=[0, 1]))
    )
    names = base.mark_text(
        align="left", dy=-5, fontSize=12, color="currentColor", limit=alt.ExprRef("width")
    ).encode(x=alt.value(0), text="name:N")
    return alt.layer(lengths, names)
