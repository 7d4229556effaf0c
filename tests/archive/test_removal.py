"""After a removal no file of the archive holds the slide, and no earlier work brings it back."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

from engine import Archive, SlideScoutError
from engine.index import planning
from engine.records.cases import CaseOptions
from engine.store.jobs import JobTable
from tests.support.archives import feature_archive, run_json, write_slide
from tests.support.cohorts import Features, write_table
from tests.support.dashboard_tasks import wait_until
from tests.support.dying import KILLED

NAME, PATIENT = "biopsy-of-zq", "Zq-90210"


def holders(archive, *needles):
    files = filter(Path.is_file, archive.path.rglob("*"))
    return sorted(path.name for path in files if any(n in path.read_bytes() for n in needles))


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """An uploaded slide that has been through a job, among others and in the index's segments."""
    root = tmp_path_factory.mktemp("removal")
    archive, upload = Archive.open(root / "archive"), root / "archive/uploads" / ("a" * 16)
    write_slide(upload, "colon-1", 1100).rename(upload / f"{NAME}.tif")
    others = [write_slide(root, name, 1100) for name in ("node-1", "breast-1")]
    table = write_table(root / "labels.csv", (NAME, PATIENT, "x"), (NAME, PATIENT, "y"))
    paths = [str(path) for path in (upload / f"{NAME}.tif", *others)]
    job = archive.jobs.start("Indexing", archive.index, paths, labels=table)
    assert NAME in " ".join(wait_until(archive.jobs, job).notes)
    return archive.path


@pytest.fixture
def archive(pristine, tmp_path):
    return Archive.open(shutil.copytree(pristine, tmp_path / "archive"))


def traces(archive):
    """Bytes of the slide's id, patient, pixels and vectors, each found in some file."""
    searched = archive._open_sets.similar()
    key = searched.snapshot.members[searched.embedding_set.name][NAME].key
    keypoints = archive._open_sets.for_search().locate
    with mock.patch.object(planning, "MIN_SEGMENT_ROWS", 256):
        keypoints.update_index()
    x_and_y = keypoints.vectors(keypoints.positions[NAME]).places[0, :2]
    needles = [
        NAME.encode(),
        PATIENT.encode(),
        archive.slide(NAME).path.read_bytes()[5000:5064],
        archive.pictures.thumbnail_path(NAME).read_bytes()[-5000:-4936],
        archive._store.vectors.bag(key)[0].tobytes(),
        x_and_y.tobytes(),
    ]
    assert all(holders(archive, needle) for needle in needles)
    assert any(name.endswith(".rows") for name in holders(archive, needles[-1]))
    return needles


def test_no_file_holds_a_removed_slide_even_while_another_process_writes(archive, monkeypatch):
    monkeypatch.setattr(planning, "QUICK_REBUILD_ROWS", 0)
    monkeypatch.setattr(planning, "MAX_REMOVED_SHARE", 1)
    needles = traces(archive)
    with archive._store.writing():
        archive.remove(NAME)
        assert holders(archive, *needles) == []
    assert [slide.slide_id for slide in archive.slides()] == ["breast-1", "node-1"]


def test_failed_files_that_name_a_removed_slide_are_forgotten(tmp_path):
    lab = Features(tmp_path)
    lab.write(f"in/{NAME}", 0)
    for name in (f"{NAME}.v2.npy", f"{NAME} (2).npy", f"{PATIENT}.npy", "other.npy"):
        (tmp_path / "in" / name).write_bytes(b"junk")
    lab.add("in", write_table(tmp_path / "t.csv", (NAME, PATIENT, "x")))
    lab.archive.remove(NAME)
    assert holders(lab.archive, NAME.encode(), PATIENT.encode()) == []
    assert [Path(failure.path).name for failure in lab.archive.failures()] == ["other.npy"]


@pytest.mark.parametrize("step", [2, 4, 9])
def test_a_killed_removal_is_finished_by_the_next_use(archive, step):
    needles = traces(archive)
    command = ["-m", "tests.support.dying", str(step), "remove", NAME, "--archive", archive.path]
    assert subprocess.call([sys.executable, *command], cwd=Path(__file__).parents[2]) == KILLED
    assert len(Archive.open(archive.path).slides()) == 2
    assert holders(archive, *needles) == []


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.91])
def test_removal_during_training_leaves_a_model_that_never_saw_the_slide(
    tmp_path, monkeypatch, fraction
):
    # With four epochs, half-way falls in the third.
    monkeypatch.setattr("engine.learning.fitting._MOST_EPOCHS", 4)
    archive = feature_archive(tmp_path)
    shutil.rmtree(archive.path / "features")

    def remove_once(progress):
        if progress.fraction >= fraction and len(archive.slides()) == 12:
            Archive.open(archive.path).remove("case-11")

    assert archive.train(on_progress=remove_once).trained_slides == 11
    assert holders(archive, b"case-11", b"P11") == []


@pytest.mark.usefixtures("brief_training")
def test_a_model_that_learnt_from_a_removed_slide_says_so_until_it_is_trained(tmp_path, capsys):
    archive = feature_archive(tmp_path)
    archive.train()
    assert "Train it again" in archive.remove("case-11")[0]
    assert "Train it again" in " ".join(archive.similar("case-0").notes)
    assert run_json(capsys, "doctor", "--archive", archive.path)[0] == 1
    archive.train()
    assert "Train it again" not in " ".join(archive.similar("case-0").notes)


def test_a_slide_removed_while_it_is_encoded_again_stays_removed(archive):
    paths = [slide.path for slide in archive.slides()]

    def remove_once(progress):
        if progress.message == "Encoding node-1.tif" and len(archive.slides()) == 3:
            archive.remove("node-1")

    report = archive.index(paths, stride=120, on_progress=remove_once)
    assert {file.slide_id for file in report.files} == {NAME, "breast-1"}
    assert [slide.slide_id for slide in archive.slides()] == [NAME, "breast-1"]


def test_running_a_job_again_brings_back_no_slide_and_undoes_no_correction(tmp_path):
    lab = Features(tmp_path)
    for number, name in enumerate(("first", "second")):
        lab.write(f"in/{name}", number)
    rows = [(name, f"of {name}", "benign") for name in ("first", "second", "third")]
    table, jobs = write_table(tmp_path / "t.csv", *rows[1:]), lab.archive.jobs
    lab.add("in", table)
    with lab.archive._store.lock("writers"):
        task = lab.archive.import_features
        job = jobs.start("Importing", task, tmp_path / "in", encoder="toy", labels=table)
        jobs.cancel(job.job_id)
    assert wait_until(jobs, job).repeatable
    lab.write("in/third", 2)
    lab.archive.remove("first")
    lab.archive.cases.bank.confirm("second", "malignant")
    again = wait_until(jobs, jobs.repeat(job))
    assert lab.owners() == {1: ("of second", "malignant"), 2: ("of third", "benign")}
    for ended in (job, again):
        with pytest.raises(SlideScoutError, match="cannot be run again"):
            jobs.repeat(ended)


@pytest.mark.parametrize("ending", ["failed", "cancelled", "killed"])
def test_an_upload_that_became_no_slide_goes_when_its_job_ends(tmp_path, ending):
    archive = Archive.open(tmp_path)
    with archive.receiving() as inbox:
        (inbox / ("b" * 16)).mkdir(parents=True)
        np.save(upload := inbox / ("b" * 16) / "query.npy", np.ones((2, 3)))
        options = CaseOptions(remember=False)
        job = archive.jobs.start("Search", archive.history.search_cases, str(upload), options, "id")
        if ending == "cancelled":
            JobTable(archive._store.database).ask_to_cancel(job.job_id)
        elif ending == "killed":
            psutil.Process(job.pid).kill()
    ended = wait_until(archive.jobs, job)
    deadline = time.monotonic() + 60
    while upload.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert (ended.state, upload.exists()) == (ending.replace("killed", "failed"), False)
    assert not archive.jobs.get(job.job_id).repeatable
