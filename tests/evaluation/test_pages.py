import os
import re
import time
import uuid
from dataclasses import replace

import pytest

from engine.archive import Archive
from engine.dashboard.evaluation import starting
from engine.evaluation.trials import UnsavedRun
from engine.exchange.tcga import site_of_project
from engine.records.experiments import AlphaSettings, RegionSettings, SlideSettings, StudySettings
from engine.records.jobs import Job
from engine.records.slides import SlideLabels
from engine.worker import run_job
from tests.support.dashboard_archives import click, labelled, rerun, visit, words


@pytest.fixture(autouse=True)
def jobs_run_at_once(monkeypatch):
    def queue(jobs, title, task, arguments):
        job = Job(uuid.uuid4().hex, title, task, arguments, "queued", os.getpid(), time.time())
        jobs._table.add(job)
        run_job(jobs._store.folder, job.job_id)
        assert jobs.get(job.job_id).state == "done", jobs.get(job.job_id).message
        return job

    monkeypatch.setattr("engine.jobs.queue.Jobs._queue", queue)


def choose(app, key, value):
    app.session_state[key] = value
    return rerun(app)


@pytest.mark.parametrize("page", ["metrics", "calibration", "reader_study"])
def test_an_empty_archive_offers_slides(tmp_path, page):
    assert "no slides yet" in words(visit(Archive.open(tmp_path / "empty"), page))


@pytest.mark.parametrize("page", ["calibration", "reader_study"])
def test_feature_files_are_not_enough_for_some_pages(cohort, page):
    assert "needs slides with pixels" in words(visit(cohort, page))


def test_one_click_gives_slide_metrics_that_can_be_compared_and_opened(cohort):
    app = click(visit(cohort, "metrics"), "Run the experiment")
    by_site = app.dataframe[0].value.set_index("Site")
    assert by_site.loc["Brain", "auto"] == "1.000 (1.00 to 1.00)"
    assert "Published on other data" not in words(app)
    assert "Published on other data" in words(rerun(app.toggle[0].set_value(True)))
    assert "Majority of the top five" in words(choose(app, "metrics_view", "confusion"))

    (first,) = cohort.experiments.runs.latest()
    second = cohort.experiments.slides(SlideSettings(["mean"], "leave-one-out"))
    app = visit(cohort, "metrics")
    app = rerun(labelled(app.selectbox, "Compare with").set_value(first.run_id))
    assert app.dataframe[0].value[["Method", "Shared queries"]].values.tolist() == [["mean", 16]]

    bar = {"method": "mean", "split": "site", "subset": "Brain", "metric": "mMV@5"}
    listed, hits = (t.value for t in visit(cohort, "metrics", run=second.run_id, **bar).dataframe)
    assert listed["mMV@5"].tolist() == [0] * 8 + [1] * 24
    assert (listed["Answer"] == listed["Label"]).tolist() == [False] * 8 + [True] * 24
    assert hits["Agrees"].tolist() == ["", "yes", "yes", "no", "no", "no"]

    labels, counts = cohort.experiments.runs.confusion(second, "mean", "brain")
    right = sum(counts[n][n] for n in range(len(labels)))
    assert (set(labels), right, sum(map(sum, counts))) == (set(listed["Label"]), 24, 32)


def test_a_region_query_opens_with_its_hits(archive):
    run = archive.experiments.regions(RegionSettings(["dense"], count=1))
    assert "generated" in words(visit(archive, "metrics"))
    bar = {"method": "dense", "split": "overall", "subset": "All", "metric": "precision@5"}
    shown = words(visit(archive, "metrics", run=run.run_id, **bar))
    assert all(word in shown for word in ("True", "Found", "Query"))
    assert "no run 'gone'" in words(visit(archive, "metrics", run="gone"))


def test_the_sliders_move_the_recommended_stride(archive):
    archive.experiments.strides.calibrate(AlphaSettings(scales=[2], samples=3))
    app = choose(visit(archive, "calibration"), "calibration_view", "Bounds and stride")
    app = rerun(app.slider[0].set_value(3.0))
    assert labelled(app.metric, "Recommended stride").value == "60 px"
    assert labelled(app.button, "Stride 60 is in use").disabled
    app = rerun(app.select_slider[0].set_value(0.1))
    assert not labelled(app.button, "Apply stride 39").disabled
    assert "No stride has been measured" in words(choose(app, "calibration_view", "Measured sweep"))


def test_a_rater_is_blind_must_answer_everything_and_resumes(archive):
    study, _ = archive.experiments.studies.create(StudySettings(cases_a_site=1))
    app = visit(archive, "reader_study", rater="r")
    assert "Case 1 of 2" in words(app) and "adenocarcinoma" not in words(app)
    assert "a score from 0 to 10" in words(click(app, "Save and go on"))
    for rank, letter in enumerate("ABCDE", 1):
        labelled(app.pills, f"Score of {letter}").set_value(0)
        labelled(app.pills, f"Rank of {letter}").set_value(rank)
    click(app, "Save and go on")
    assert archive.experiments.studies.state(study).ratings[0].scores == [0] * 5
    app = visit(archive, "reader_study", rater="r")
    assert "Case 2 of 2" in words(app)
    assert labelled(choose(app, "study_view", "Results").metric, "Consistency").value == "1.00"


def answer(app):
    for rank, letter in enumerate("ABCDE", 1):
        labelled(app.pills, f"Score of {letter}").set_value(7)
        labelled(app.pills, f"Rank of {letter}").set_value(rank)


def test_a_rater_stays_in_their_study_with_their_answers_when_another_is_drawn(archive):
    studies = archive.experiments.studies
    first, _ = studies.create(StudySettings("First", cases_a_site=1))
    app = visit(archive, "reader_study", rater="r")
    answer(app)
    second, _ = studies.create(StudySettings("Second", cases_a_site=1))
    assert "Case 2 of 2" in words(click(app, "Save and go on"))
    assert [len(studies.state(study).ratings) for study in (first, second)] == [1, 0]
    assert "Case 2 of 2" in words(visit(archive, "reader_study", rater="r", study=first.study_id))

    app = visit(archive, "reader_study", rater="r")
    assert "cases left in another study: First" in words(app)
    assert "Case 2 of 2" in words(click(app, "Open it"))
    assert "Case 1 of 2" in words(
        rerun(labelled(app.selectbox, "Study").set_value(second.study_id))
    )
    studies.delete(second)
    assert "has been deleted" in words(rerun(app)) and not app.pills
    assert "Case 2 of 2" in words(click(app, "Open it"))


def test_an_emptied_study_says_so(archive):
    study, _ = archive.experiments.studies.create(StudySettings(cases_a_site=1))
    app = visit(archive, "reader_study", rater="r")
    cases = archive.experiments.studies.state(study).cases.values()
    archive.remove(sorted({case.query.slide_id for case in cases}))
    for view in ("Rate", "Results"):
        shown = words(choose(app, "study_view", view))
        assert "No case is left" in shown and "Every case is rated" not in shown


def test_metrics_says_what_a_removal_took(cohort):
    run = cohort.experiments.slides(SlideSettings(["mean"], "split"))
    queries = [trial.query.slide_id for trial in cohort.experiments.runs.trials(run)]
    cohort.remove(queries[0])
    assert "took 1 of this run's queries" in words(visit(cohort, "metrics"))
    cohort.remove(queries[1:])
    assert "No query is left" in words(visit(cohort, "metrics"))


@pytest.mark.usefixtures("brief_training")
def test_the_models_weakest_site_leads_to_its_wrong_answers(cohort, tmp_path):
    rows = [f"{one.slide_id},{site_of_project(one.label)}" for one in cohort.slides()]
    (tmp_path / "sites.csv").write_text("\n".join(["slide_id,site", *rows]))
    cohort.apply_labels(tmp_path / "sites.csv")
    cohort.train()
    tested = [slide for slide in cohort.slides() if slide.columns["split"] == "test"]
    spoilt = [slide for slide in tested if slide.site == "Brain"][:3]
    for slide in spoilt:
        cohort.edit(slide.slide_id, SlideLabels(label="other"))
    app = choose(visit(cohort, "memory_bank"), "bank_view", "Model")
    sites = app.dataframe[0].value
    assert (sites["Site"].iloc[0], sites["Wrong"].tolist()) == ("Brain", [3, 0])
    assert sites["Held-out slides"].sum() == len(tested)
    assert "The model is told each slide" in words(app)

    app = choose(choose(app, "bank_view", "Review"), "review_site", "Brain")
    assert all(slide.slide_id in words(app) for slide in spoilt)
    assert "Nothing to review" in words(choose(app, "review_site", sites["Site"].iloc[1]))


def test_metrics_names_the_weakest_site_of_the_products_own_method(cohort):
    run = cohort.experiments.slides(SlideSettings(["mean"], "leave-one-out"))
    runs = cohort.experiments.runs
    trials = [
        replace(t, method="auto", scores={"mMV@5": 0.6 if t.site == "Brain" else 1})
        for t in runs.trials(run)
    ]
    slides = cohort._store.catalog.snapshot().slides
    runs.save("slides", UnsavedRun("Renamed", run.settings, trials, [], slides))
    assert "the Search page uses, is Brain: 0.600" in words(visit(cohort, "metrics"))


def test_an_applied_stride_is_compared_on_similar_tissue(archive):
    report = archive.experiments.strides.apply(112)
    assert len(report.notes) == 1
    names = [known.name for known in archive.sets.able("similar")]
    archive.experiments.regions(RegionSettings(names, count=2))
    shown = words(visit(archive, "metrics"))
    assert re.search(r"mSim@5 changes by .* from dense-resnet18 to dense-resnet18-stride112", shown)


def test_the_worst_queries_of_similar_tissue_are_one_click_away(archive, monkeypatch):
    monkeypatch.setattr(
        "engine.dashboard.evaluation.starting.TISSUE",
        replace(starting.TISSUE, quick=replace(starting.TISSUE.quick, count=2)),
    )
    app = choose(visit(archive, "metrics"), "metrics_experiment", "Tissue")
    app = click(app, "Run the experiment")
    assert "By looks alone, precision@5 is" in words(app)
    assert "next-marked" in app.dataframe[0].value.columns
    app = click(app, "See the worst queries")
    listed = list(app.dataframe[0].value["precision@5"])
    assert len(listed) == 2
    assert listed == sorted(listed)
    assert "1 right" in words(app)
