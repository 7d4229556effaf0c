"""A page keeps what its visitor has chosen, and does nothing twice."""

import os
import time
import uuid

import pytest
from streamlit.testing.v1 import AppTest

from engine import SlideLabels, SlideScoutError
from engine.cases import ranking
from engine.dashboard.navigation import page_path
from engine.evaluation.trials import UnsavedRun
from engine.records.experiments import AlphaSettings, SlideSettings
from engine.records.jobs import Job
from engine.records.slides import Failure
from tests.support.dashboard_archives import click, labelled, rerun, visit, words


@pytest.fixture
def queued(monkeypatch):
    """The jobs that were started. They stay under way, with no worker."""
    started = []

    def queue(jobs, title, task, arguments):
        job = Job(uuid.uuid4().hex, title, task, arguments, "queued", os.getpid(), time.time())
        jobs._table.add(job)
        started.append(job)
        return job

    monkeypatch.setattr("engine.jobs.queue.Jobs._queue", queue)
    return started


def choose(app, key, value):
    app.session_state[key] = value
    return rerun(app)


def leave_and_return(app, page):
    rerun(app.switch_page(str(page_path("results"))))
    return rerun(app.switch_page(str(page_path(page))))


def review(archive):
    return choose(visit(archive, "memory_bank"), "bank_view", "Review")


def in_review(archive, **filters):
    return sorted(item.slide.slide_id for item in archive.cases.bank.review(**filters))


def test_a_dialog_outlasts_the_end_of_a_job(feature_archive, queued):
    feature_archive.jobs.start("Training", feature_archive.train)
    app = click(visit(feature_archive, "archive"), "Add feature files")
    rerun(app.text_input(key="features_folder").set_value("half typed"))
    feature_archive.jobs._table.end(queued[0].job_id, "done", "Trained.")
    click(app, "Cancel")  # This runs the job bar alone, as its timer does.
    assert app.text_input(key="features_folder").value == "half typed"
    assert "Training is done" in words(rerun(app))


def test_with_no_dialog_the_page_follows_the_end_of_a_job(feature_archive, queued):
    feature_archive.jobs.start("Training", feature_archive.train)
    app = rerun(click(visit(feature_archive, "archive"), "Add feature files"))
    feature_archive.jobs._table.end(queued[0].job_id, "done", "Trained.")
    assert "Training is done" in words(click(app, "Cancel"))


def test_one_click_says_that_the_model_is_wrong_and_another_undoes_it(feature_archive):
    feature_archive.edit("s00", SlideLabels(label="odd"))
    app = click(review(feature_archive), "Model is wrong: keep odd")
    assert feature_archive.slide("s00").label == "odd"
    assert in_review(feature_archive) == ["s24", "s25"]
    assert in_review(feature_archive, upheld=True) == ["s00", "s24", "s25"]
    click(app, "Undo")
    assert in_review(feature_archive) == ["s00", "s24", "s25"]
    before = feature_archive._store.catalog.snapshot().slide("s25")
    click(app, "Model is wrong: it is even")
    assert feature_archive.slide("s25").label == "even"
    assert in_review(feature_archive) == ["s00", "s24"]
    click(app, "Undo")
    assert feature_archive._store.catalog.snapshot().slide("s25") == before
    settled = feature_archive.cases.bank.settle("s25", "even")
    feature_archive.edit("s25", SlideLabels(label="odd"))
    with pytest.raises(SlideScoutError, match="s25 has changed since"):
        settled.undo()


def test_a_kept_label_is_in_question_again_when_it_changes(feature_archive):
    bank = feature_archive.cases.bank
    with pytest.raises(SlideScoutError, match="disputes no confirmed label of s00"):
        bank.uphold("s00")
    feature_archive.edit("s00", SlideLabels(label="odd", site="lung"))
    bank.uphold("s00")
    assert in_review(feature_archive, site="LUNG") == []
    lung, rest = bank.by_site()
    assert (lung.site, lung.mistakes, lung.accuracy) == ("lung", (("odd", "even", 1),), 0)
    assert (rest.site, rest.slides, rest.accuracy) == (None, 23, 1)
    feature_archive.edit("s00", SlideLabels(label="neither"))
    assert in_review(feature_archive, site="LUNG") == ["s00"]


def test_a_list_keeps_its_page_as_it_shrinks():
    def page():
        import streamlit as st

        from engine.dashboard.paging import page_of

        st.text(page_of(range(st.session_state["count"]), 8, key="list")[0])

    app = AppTest.from_function(page)
    app.session_state["list-page"] = 3
    firsts = [choose(app, "count", count).text[0].value for count in (25, 24, 16, 8)]
    assert firsts == ["16", "16", "8", "0"]


def test_the_memory_bank_works_nothing_out_again_at_a_click(feature_archive, monkeypatch):
    app = choose(review(feature_archive), "bank_view", "Overview")
    with monkeypatch.context() as patch:
        patch.delattr(ranking.Bank, "predicted")
        patch.delattr(ranking.KnownCases, "unusual")
        for view in ("Review", "Model", "Overview"):
            choose(app, "bank_view", view)
    monkeypatch.delattr(ranking, "flat_map")
    feature_archive.cases.bank.confirm("s25")
    assert labelled(rerun(app).metric, "Confirmed").value == "25"


def test_failures_can_be_dismissed(feature_archive):
    failures = [
        Failure(f"/{name[0]}.svs", f"{name}.svs is cut short.") for name in ("a", "b1", "b2")
    ]
    feature_archive._store.catalog.record_failures(failures)
    app = choose(visit(feature_archive, "archive"), "archive_view", "Failures")
    assert "No failure matches" in words(choose(app, "archive_words", "c.svs"))
    click(choose(app, "archive_words", "/b"), "Dismiss all 2")
    assert feature_archive.failures() == failures[:1]
    assert "No failures" in words(click(choose(app, "archive_words", ""), "Dismiss"))


def test_two_runs_of_one_title_are_told_apart(feature_archive):
    runs = feature_archive.experiments.runs
    first = feature_archive.experiments.slides(SlideSettings(["mean"]))
    settings, slides = (
        {**first.settings, "seed": 7},
        feature_archive._store.catalog.snapshot().slides,
    )
    runs.save("slides", UnsavedRun(first.title, settings, runs.trials(first), [], slides))
    app = visit(feature_archive, "metrics")
    assert [name[:7] for name in labelled(app.selectbox, "Run").options] == ["seed: 7", "seed: 0"]
    shown = words(rerun(labelled(app.selectbox, "Compare with").set_value(first.run_id)))
    places = [shown.index(text) for text in ("A, solid bars", "seed: 7", "B, pale bars", "seed: 0")]
    assert places == sorted(places)
    app = visit(feature_archive, "metrics", view="slides", chosen=first.run_id)
    assert labelled(rerun(app).selectbox, "Run").value == first.run_id


def test_training_is_not_started_twice(feature_archive, queued):
    tabs = [visit(feature_archive, "memory_bank") for _ in range(2)]
    assert all(labelled(click(tab, "Train again").button, "Train again").disabled for tab in tabs)
    assert len(queued) == 1


@pytest.fixture
def strides(archive):
    archive.experiments.strides.calibrate(AlphaSettings(scales=[2], samples=1))
    return archive


def test_a_stride_is_applied_once_with_the_sliders_kept_and_then_compared(
    strides, queued, monkeypatch
):
    app = choose(visit(strides, "metrics"), "metrics_experiment", "Slides")
    rerun(app.switch_page(str(page_path("calibration"))))
    choose(app, "calibration_view", "Bounds and stride")
    rerun(rerun(app.slider[0].set_value(3.0)).select_slider[0].set_value(0.1))
    leave_and_return(click(app, "Apply stride 39"), "calibration")
    assert (app.slider[0].value, app.select_slider[0].value) == (3.0, 0.1)
    assert labelled(app.button, "Apply stride 39").disabled
    assert [job.title for job in queued] == ["Indexing at stride 39"]

    able = strides.sets.able
    monkeypatch.setattr(strides.sets, "able", lambda role: 2 * able(role))
    click(rerun(app), "Compare the sets")
    assert app.button_group(key="metrics_experiment").value == "Regions"
