import csv
import json

import pytest

from engine.cli import main
from engine.records.experiments import StudySettings
from engine.records.slides import SlideLabels
from tests.support.evaluation import AWKWARD_LABEL


@pytest.fixture
def run(capsys):
    def command(*words):
        status = main(list(map(str, words)))
        out, err = capsys.readouterr()
        return (
            status,
            [json.loads(line) for line in out.splitlines()] if "--json" in words else out,
            err,
        )

    return command


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_evaluate_takes_the_archive_before_or_after_the_experiment(cohort, run):
    where = ("--archive", cohort.path, "--json")
    _, after, notes = run("evaluate", "slides", *where, "--methods", "mean")
    status, before, _ = run("evaluate", *where, "slides", "--methods", "mean")
    assert status == 0 and "note: By the split column" in notes
    assert [row["split_by"] for row in after] == ["overall", *["site"] * 2, *["subtype"] * 4]
    assert (after[0]["queries"], after[0]["Acc_MV@1"], after[0]["NDCG@1_low"]) == (16, 1, 1)
    assert [row | {"run_id": ""} for row in before] == [row | {"run_id": ""} for row in after]


def test_runs_are_listed_exported_and_deleted(cohort, run, tmp_path):
    cohort.edit("b24", SlideLabels(label=AWKWARD_LABEL, site="Pulmonary"))
    where = ("--archive", cohort.path)
    _, table, _ = run("evaluate", "slides", *where, "--methods", "mean", "--seed", 7)
    assert table.splitlines()[1].split()[:4] == ["overall", "All", "mean", "16"]
    (listed,) = run("runs", *where, "--json")[1]
    assert (listed["kind"], listed["settings"]["seed"]) == ("slides", 7)
    files = ("--csv", tmp_path / "table.csv", "--queries-csv", tmp_path / "queries.csv")
    assert run("runs", listed["run_id"], *where, *files, "--delete")[1] == table
    assert f"'{AWKWARD_LABEL}" in {row["subset"] for row in read_csv(tmp_path / "table.csv")}
    assert len(read_csv(tmp_path / "queries.csv")) == 16
    assert run("runs", *where, "--json")[1] == []


def test_regions_and_calibration_give_json_rows(archive, run):
    where = ("--archive", archive.path, "--json")
    status, rows, notes = run("evaluate", "regions", *where, "--methods", "dense", "--count", 1)
    assert status == 0 and rows[0]["mIoU@1"] > 0.95 and rows[0]["generated"]
    assert "say nothing of real tissue" in notes
    status, rows, _ = run("calibrate", *where, "--samples", 3, "--scales", 2, "--tolerance", 0.0001)
    assert status == 0 and rows[0]["alpha_q1"] <= rows[0]["alpha_median"] <= rows[0]["alpha_max"]
    assert rows[0]["recommended_stride"] < 30


def test_a_studys_ratings_are_exported(archive, run, tmp_path):
    study, _ = archive.experiments.studies.create(StudySettings(cases_a_site=1))
    archive.experiments.studies.rate(study, 1, "r", [7] * 5, [1, 2, 3, 4, 5])
    path = tmp_path / "ratings.csv"
    _, rows, _ = run("studies", study.study_id, "--archive", archive.path, "--json", "--csv", path)
    assert (rows[0]["mean_similarity"], read_csv(path)[0]["rater"]) == (7, "r")


@pytest.mark.parametrize(
    "words",
    [
        ("evaluate", "regions"),
        ("evaluate", "slides", "--set", "none"),
        ("calibrate", "--tolerance", "nan"),
        ("runs", "gone"),
        ("runs", "--delete"),
        ("studies", "gone"),
    ],
)
def test_what_cannot_be_done_is_one_line_and_status_2(cohort, run, words):
    status, out, err = run(*words, "--archive", cohort.path)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
