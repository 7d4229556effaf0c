"""Training the slide model, and how well it did."""

import altair as alt
import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import charts, job_status, parts, wording
from engine.dashboard.bank.sites import show_sites
from engine.dashboard.choices import learnable_columns
from engine.dashboard.theme import MANY_COLOURS
from engine.records.cases import ModelSummary
from engine.records.training import TrainingReport

_HELD_OUT = {
    "test": "the test split",
    "val": "the validation split",
    "cross-validation": "cross-validation by patient",
}


def offer_training(archive: Archive, set_name: str, model: ModelSummary | None) -> None:
    """A button that trains in a worker, after a choice of what to predict if there is one."""
    last = model.report.target if model else "label"
    targets = list(dict.fromkeys([last, "label", *learnable_columns(archive.slides())]))
    target = targets[0]
    if len(targets) > 1:
        target = st.selectbox(
            "What to predict",
            targets,
            format_func=lambda column: f"Predict: {'diagnosis' if column == 'label' else column}",
            label_visibility="collapsed",
            width=200,
            key=f"target-{archive.path}-{set_name}-{target}",
            persist_state="session",
        )
    label, icon = "Train again" if model else "Train", ":material/school:"
    effect = "Learn from the confirmed labels, and predict a label for every slide"
    if job_status.start_button(archive, label, "Training", icon=icon, primary=True, help=effect):
        job_status.start(archive, "Training", archive.train, target=target, embedding_set=set_name)


def show_model(archive: Archive, model: ModelSummary | None) -> None:
    """The last run's scores, learning curves and confusion matrix."""
    if model is None:
        parts.empty_state(
            "No model is trained",
            "Slides are compared by their plain appearance. Give some slides a diagnosis and "
            "click Train: search then predicts a label and favours cases that share it.",
        )
        return
    report, scores = model.report, model.report.scores
    summary = (
        f"Right for {scores.accuracy:.1%} of {wording.count(scores.slides, 'slide')} in "
        f"{_HELD_OUT[report.held_out]} ({scores.balanced_accuracy:.1%} with every label weighed "
        f"alike). Trained on {wording.count(report.trained_slides, 'slide')}, "
        f"{wording.moment(model.trained.timestamp())}."
    )
    if any(slide.generated for slide in archive.slides() if slide.slide_id in model.trained_on):
        parts.notice(f"Generated slides say nothing of real tissue. {summary}", "warning")
    else:
        parts.notice(summary)
    for note in report.notes:
        parts.remark(note)
    show_sites(archive.cases.bank.by_site(model.embedding_set))
    curves, confusion = st.columns([2, 3], gap="medium")
    with curves:
        parts.heading("Learning curves", f"epoch {report.best_epoch} was kept", level=3)
        st.altair_chart(_loss_chart(report), alt="Loss by epoch")
        st.altair_chart(_accuracy_chart(report), alt="Validation accuracy by epoch")
    with confusion:
        parts.heading("Confusion matrix", _HELD_OUT[report.held_out], level=3)
        chart = charts.confusion_chart(report.classes, scores.confusion)
        st.altair_chart(chart, alt="Confirmed labels against predicted ones")


def _curves(report: TrainingReport) -> alt.Chart:
    epochs = pd.DataFrame(
        [
            (number, epoch.train_loss, epoch.validation_loss, epoch.validation_accuracy)
            for number, epoch in enumerate(report.curves, 1)
        ],
        columns=["Epoch", "Training", "Validation", "Accuracy"],
    )
    along = alt.X("Epoch:Q", axis=alt.Axis(tickMinStep=1), scale=alt.Scale(zero=False, nice=False))
    return alt.Chart(epochs).encode(x=along)


def _loss_chart(report: TrainingReport) -> alt.Chart:
    return (
        _curves(report)
        .transform_fold(["Training", "Validation"], as_=["Slides", "Loss"])
        .mark_line()
        .encode(
            y="Loss:Q", color=alt.Color("Slides:N", legend=alt.Legend(title=None, orient="top"))
        )
        .properties(height=260)
    )


def _accuracy_chart(report: TrainingReport) -> alt.Chart:
    axis = alt.Y("Accuracy:Q", title="Validation accuracy", axis=alt.Axis(format="%"))
    return _curves(report).mark_line(color=MANY_COLOURS[1]).encode(y=axis).properties(height=190)
