"""What is left of a run or a study once a slide has been removed."""

import shutil
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pytest
from pytest import approx

from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.records.experiments import AlphaSettings, SlideSettings, StudySettings
from engine.records.slides import SlideLabels
from engine.store.runs import RunTables
from engine.store.studies import StudyTables
from tests.support.evaluation import overall

TWO_METHODS = SlideSettings(["mean", "yottixel"], "leave-one-out")
TABLES = ("runs", "run_figures", "run_trials", "studies", "study_cases", "study_ratings")


def stored(archive):
    with archive._store.database.read() as connection:
        return str([connection.execute(f"FROM {table}").fetchall() for table in TABLES])


def just_before(monkeypatch, tables, act):
    add = tables.add
    monkeypatch.setattr(tables, "add", lambda *arguments: (act(), add(*arguments)))


def test_every_figure_is_of_the_queries_that_each_method_still_has(cohort):
    runs = cohort.experiments.runs
    run = cohort.experiments.slides(TWO_METHODS)
    trials, before = runs.trials(run), runs.figures(run)
    answers = {}
    for trial in trials:
        answers.setdefault(trial.query, []).append(set(trial.slide_ids))
    found_by_one = min(name for one, other in answers.values() for name in one ^ other)
    lost = {trial.query for trial in trials if found_by_one in trial.slide_ids}
    cohort.remove(found_by_one)

    kept, figures = [trial for trial in trials if trial.query not in lost], runs.figures(run)
    assert list(runs.trials(run)) == kept and figures != before
    for method, value in overall(figures, "NDCG@5").items():
        assert value == approx(np.mean([t.scores["NDCG@5"] for t in kept if t.method == method]))
    assert {f.queries for f in figures if f.split_by == "overall"} == {64 - len(lost)}
    now = runs.get(run.run_id)
    assert now.title.endswith(f"({64 - len(lost)} of 64 left)") and now.lost == len(lost)


def test_a_removed_patient_is_in_no_row_even_as_a_label_or_under_a_correction(cohort):
    for slide_id in ("b04", "b05"):
        cohort.edit(slide_id, SlideLabels(patient="kowalska"))
    cohort.experiments.slides(TWO_METHODS)
    cohort.edit("b04", SlideLabels(patient="p2"))
    run = cohort.experiments.slides(SlideSettings(["mean"], "leave-one-out", target="patient"))
    assert "kowalska" in {figure.subset for figure in cohort.experiments.runs.figures(run)}
    cohort.remove("b05")
    assert "kowalska" not in stored(cohort) and '"b05"' not in stored(cohort)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_slide_that_goes_as_a_run_is_saved_is_not_written_back(cohort, monkeypatch, replaced):
    def act():
        if replaced:
            cohort._store.catalog.edit({"b05": lambda slide: replace(slide, content_id="other")})
        else:
            cohort.remove("b05")

    just_before(monkeypatch, RunTables, act)
    run = cohort.experiments.slides(TWO_METHODS)
    assert run.lost > 0 and '"b05"' not in stored(cohort)


def test_a_slide_that_goes_as_a_study_is_saved_is_not_written_back(archive, monkeypatch):
    def act():
        archive.remove(["s0", "s2"])

    just_before(monkeypatch, StudyTables, act)
    archive.experiments.studies.create(StudySettings(cases_a_site=1))
    assert "s0" not in stored(archive) and "s2" not in stored(archive)


def test_a_studys_title_names_no_patient(archive):
    archive.edit("s0", SlideLabels(patient="P-17"))
    for title in ("Second look at p-17", "review_P-17"):
        with pytest.raises(SlideScoutError, match="title holds 'P-17'"):
            archive.experiments.studies.create(StudySettings(title))


def test_a_calibration_follows_its_samples_until_none_is_left(archive):
    strides, runs = archive.experiments.strides, archive.experiments.runs
    run = strides.calibrate(AlphaSettings(scales=[2], samples=2))
    first, second = runs.trials(run)
    archive.remove(first.query.slide_id)
    assert strides.advise(run).alpha == second.scores["alpha"]
    archive.remove(second.query.slide_id)
    assert (runs.latest(), runs.figures(run), runs.get(run.run_id).lost) == ([], [], 2)
    with pytest.raises(SlideScoutError, match="Calibrate again"):
        strides.advise(run)


def test_a_run_of_format_1_keeps_its_figures_and_loses_its_names(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "archive/format-1.zip", tmp_path / "old")
    notes = [
        "Missing or changed, so not read: kowalska-1. Those give no queries.",
        "Training needs 2 or more patients each, but the patients to train on are 'kowalska': 1.",
    ]
    with duckdb.connect(tmp_path / "old/archive.duckdb") as connection:
        connection.execute("UPDATE runs SET notes = ?", [notes])
        measured = connection.execute(
            "SELECT subset, method, metric, value FROM run_figures WHERE split_by = 'overall'"
        ).fetchall()
    archive = Archive.open(tmp_path / "old")
    (run,) = archive.experiments.runs.latest()
    figures = archive.experiments.runs.figures(run)
    assert "kowalska" not in stored(archive) and len(run.notes) == 2 and not run.lost
    assert [
        (f.subset, f.method, f.metric, f.value) for f in figures if f.split_by == "overall"
    ] == measured
    assert {f.subset for f in figures if f.split_by == "subtype"} == {"benign", "malignant"}
