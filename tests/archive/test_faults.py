"""Kills, a full disk, damage and rival writers leave each slide wholly in or wholly out."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pytest

from engine import Archive, Region, SlideScoutError
from tests.support.archives import (
    COHORT,
    assert_found,
    cut,
    feature_archive,
    pixels_of,
    run_json,
    write_cohort,
)
from tests.support.dying import KILLED

ROOT = Path(__file__).resolve().parents[2]
REGION = Region(250, 250, 280, 240, -100)


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("slides"))


@pytest.fixture(scope="module")
def pristine(slides, tmp_path_factory):
    archive = Archive.open(tmp_path_factory.mktemp("archive"))
    archive.index(slides, labels=slides / "labels.csv")
    return archive.path


@pytest.fixture
def indexed(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "archive")


def start(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)


def assert_whole(folder, expected=None):
    """Every slide that the archive lists can be found, and has its thumbnail."""
    archive = Archive.open(folder)
    names = [slide.slide_id for slide in archive.slides()]
    assert expected is None or sorted(expected) == names
    for name in names:
        assert_found(archive.search(cut(pixels_of(name, 500), REGION), k=3), name, REGION)
        assert archive.pictures.thumbnail(name) is not None
    return archive


def assert_tidy(folder):
    assert len(list((folder / "vectors").iterdir())) == 2 * len(Archive.open(folder).slides())
    assert not list(folder.rglob("*.partial"))


@pytest.mark.parametrize("step", [1, *np.random.default_rng(0).integers(2, 85, 3).tolist()])
def test_indexing_killed_at_any_step_is_finished_by_a_rerun(slides, tmp_path, step):
    assert (
        start("tests.support.dying", step, "index", slides, "--archive", tmp_path).wait() == KILLED
    )
    kept = len(assert_whole(tmp_path).slides())
    report = Archive.open(tmp_path).index(slides)
    assert sum(result.status == "unchanged" for result in report.files) == kept
    assert_whole(tmp_path, COHORT)
    assert_tidy(tmp_path)


@pytest.mark.parametrize(("step", "left"), [(1, 5), (2, 3), (4, 3)])
def test_removal_killed_at_any_step_removes_all_or_none(indexed, capsys, step, left):
    command = ("remove", "node-1", "colon-2", "--archive", indexed)
    assert start("tests.support.dying", step, *command).wait() == KILLED
    assert len(assert_whole(indexed).slides()) == left
    assert run_json(capsys, "doctor", "--archive", indexed)[0] == 0
    assert_tidy(indexed)


@pytest.mark.parametrize(("step", "retrained"), [(1, False), (2, True)])
@pytest.mark.usefixtures("brief_training")
def test_training_killed_around_its_commit_leaves_one_whole_model(tmp_path, step, retrained):
    archive = feature_archive(tmp_path)
    archive.train(target="label")
    command = ("train", "--target", "grade", "--archive", archive.path)
    assert start("tests.support.dying", step, *command).wait() == KILLED
    predicted = {prediction.label for prediction in archive.cases.predictions().values()}
    assert predicted == ({"low", "high"} if retrained else {"benign", "malignant"})
    archive.train(target="grade")
    assert archive.similar("case-0").predicted_label == "low"


@pytest.mark.parametrize("writes", [3, 14, 30])
def test_a_full_disk_is_named_and_loses_nothing(slides, tmp_path, monkeypatch, writes):
    archive, room = Archive.open(tmp_path), iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(SlideScoutError, match=r"No space left.*Free some space"):
            archive.index(slides)
    assert len(assert_whole(tmp_path).slides()) < len(COHORT)
    archive.index(slides)
    assert_whole(tmp_path, COHORT)
    assert_tidy(tmp_path)


def test_two_writers_and_a_reader_at_once(slides, tmp_path):
    archive = Archive.open(tmp_path)
    archive.index(slides / "node-2.tif")
    writers = [start("engine", "index", slides, "--archive", tmp_path) for _ in range(2)]

    def search_until_done(_):
        while True:
            assert_found(archive.search(cut(pixels_of("node-2", 500), REGION)), "node-2", REGION)
            if all(writer.poll() is not None for writer in writers):
                return

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(search_until_done, range(2)))
    assert [writer.wait() for writer in writers] == [0, 0]
    assert_whole(tmp_path, COHORT)
    assert_tidy(tmp_path)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"junk")])
def test_search_rebuilds_a_damaged_cache(indexed, damage):
    files = [path for path in (indexed / "cache").rglob("*") if path.is_file()]
    assert files
    for path in files:
        damage(path)
    assert_whole(indexed, COHORT)


def test_doctor_repairs_what_can_be_derived(indexed, capsys):
    next(indexed.glob("vectors/*/keypoints.npy")).write_bytes(b"junk")
    next(indexed.glob("previews/*.jpg")).unlink()
    next(indexed.glob("sets/*/projection-*[0-9a-f].npy")).unlink()
    status, lines, _ = run_json(capsys, "doctor", "--archive", indexed)
    assert status == 0
    repairs = " ".join(line["detail"] for line in lines if line["status"] == "repaired")
    assert all(word in repairs for word in ("Drew", "Encoded", "projection"))
    assert all(slide.label for slide in assert_whole(indexed, COHORT).slides())
    assert {line["status"] for line in run_json(capsys, "doctor", "--archive", indexed)[1]} == {
        "ok"
    }


def test_doctor_names_a_missing_slide(slides, tmp_path, capsys):
    path = Path(shutil.copy(slides / "node-1.tif", tmp_path))
    Archive.open(tmp_path / "archive").index(path)
    path.unlink()
    status, lines, _ = run_json(capsys, "doctor", "--archive", tmp_path / "archive")
    assert status == 1
    assert [str(path) in line["detail"] for line in lines if line["status"] == "problem"] == [True]


def test_a_newer_format_is_refused_untouched(indexed):
    with duckdb.connect(indexed / "archive.duckdb") as connection:
        connection.execute("UPDATE settings SET value = '99' WHERE name = 'format_version'")
    before = {path: path.read_bytes() for path in indexed.rglob("*") if path.is_file()}
    with pytest.raises(SlideScoutError, match=r"format 99.*Upgrade"):
        Archive.open(indexed)
    assert {path: path.read_bytes() for path in indexed.rglob("*") if path.is_file()} == before


def test_a_damaged_catalog_is_named(indexed):
    (indexed / "archive.duckdb").write_bytes(b"junk" * 5000)
    with pytest.raises(SlideScoutError, match=r"archive\.duckdb"):
        Archive.open(indexed)
