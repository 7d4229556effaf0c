"""A real scheduler and two worker processes, all on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from engine import Archive, SlideScoutError
from engine.hardware import THREAD_VARIABLES, usable_cores
from engine.ingest.cluster import worker_environments
from tests.support.archives import write_cohort
from tests.support.dying import KILLED

ROOT = Path(__file__).resolve().parents[2]

# The worker's own command line, which dies while it writes its first slide's vectors.
DOOMED_WORKER = f"""
import os, numpy
from distributed.cli.dask_worker import main
numpy.save = lambda *args, **kwargs: os._exit({KILLED})
main()
"""


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = write_cohort(tmp_path_factory.mktemp("slides"))
    (folder / "broken.svs").touch()
    return folder


@pytest.fixture(scope="module")
def local(slides, tmp_path_factory):
    archive = Archive.open(tmp_path_factory.mktemp("local"))
    archive.index(slides, labels=slides / "labels.csv")
    return archive


@contextmanager
def worker(address, *program):
    options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0"]
    process = subprocess.Popen([sys.executable, *program, address, *options], cwd=ROOT)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def assert_equal(archive, local):
    assert archive.slides() == local.slides()
    assert [failure.path for failure in archive.failures()] == [f.path for f in local.failures()]
    ours, theirs = (each._open_sets.for_search() for each in (archive, local))
    for mine, other in ((ours.locate, theirs.locate), (ours.similar, theirs.similar)):
        for first, second in zip(mine.shards, other.shards, strict=True):
            arrays = mine.files.read_whole(first.key), other.files.read_whole(second.key)
            assert all(np.array_equal(*pair) for pair in zip(*arrays, strict=True))
    assert len(list((archive.path / "vectors").iterdir())) == 10  # Keypoints and anchors.


def test_a_worker_killed_mid_slide_loses_nothing(slides, local, tmp_path):
    archive = Archive.open(tmp_path)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        worker(cluster.scheduler_address, "-c", DOOMED_WORKER) as doomed,
        worker(cluster.scheduler_address, "-m", "distributed.cli.dask_worker"),
        Client(cluster) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        archive.index(slides, labels=slides / "labels.csv", scheduler=cluster.scheduler_address)
        assert doomed.poll() == KILLED
    assert_equal(archive, local)


def test_local_workers_make_the_same_archive(slides, local, tmp_path):
    command = ["index", slides, "--labels", slides / "labels.csv", "--archive", tmp_path]
    run = subprocess.run(
        [sys.executable, "-m", "engine", *command, "--workers", "2"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in run.stderr
    assert run.returncode == 1
    assert_equal(Archive.open(tmp_path), local)


def test_each_worker_gets_a_card_of_its_own():
    cards = [each["CUDA_VISIBLE_DEVICES"] for each in worker_environments(3, 8, ["2", "5"])]
    assert cards == ["2", "5", "2"]


@pytest.mark.parametrize(("cores", "shares"), [(8, "332"), (2, "111")])
def test_local_workers_share_the_cores(cores, shares):
    assert [each["SLIDESCOUT_CORES"] for each in worker_environments(3, cores, [])] == list(shares)


def test_a_worker_takes_its_cores_whatever_dask_set():
    script = (
        "import os, numpy, threadpoolctl; numpys = threadpoolctl.ThreadpoolController();"
        "from engine.ingest.cluster import _on_worker;"
        "print(_on_worker(os.environ.get, 'OMP_NUM_THREADS'),"
        "*(pool['num_threads'] for pool in numpys.info()))"
    )
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1") | {"SLIDESCOUT_CORES": "2"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert set(map(int, printed.split())) == {min(2, usable_cores())}


def test_a_slurm_job_keeps_to_the_cores_that_it_was_given(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1
    monkeypatch.setenv("SLIDESCOUT_CORES", "all")
    with pytest.raises(SlideScoutError, match="SLIDESCOUT_CORES is 'all'"):
        usable_cores()


@pytest.fixture
def scheduler():
    """One with no workers."""
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


def test_a_run_ends_when_its_last_worker_has_gone(slides, tmp_path, scheduler, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_WAIT_MINUTES", "0.01")
    archive, address = Archive.open(tmp_path), scheduler.scheduler_address
    with worker(address, "-m", "distributed.cli.dask_worker") as only, Client(scheduler) as client:
        client.wait_for_workers(1, timeout=120)

        def reach_the_wall_time(progress):
            if archive.slides():
                only.kill()

        with pytest.raises(SlideScoutError, match=r"no worker for 0\.01 minutes.*are kept"):
            archive.index(slides, scheduler=address, on_progress=reach_the_wall_time)
    assert 1 <= len(archive.slides()) < 5


def test_a_run_ends_with_its_scheduler(slides, tmp_path, scheduler):
    def stop(progress):
        if progress.message == "Waiting for a worker":
            scheduler.close()

    with pytest.raises(SlideScoutError, match="scheduler stopped"):
        Archive.open(tmp_path).index(
            slides, scheduler=scheduler.scheduler_address, on_progress=stop
        )


@pytest.mark.parametrize("minutes", ["soon", "0", "nan"])
def test_the_wait_is_a_number_of_minutes(slides, tmp_path, monkeypatch, minutes):
    monkeypatch.setenv("SLIDESCOUT_WAIT_MINUTES", minutes)
    with pytest.raises(SlideScoutError, match="a number of minutes"):
        Archive.open(tmp_path).index(slides, workers=1)


def test_workers_and_a_scheduler_exclude_each_other(slides, tmp_path):
    with pytest.raises(SlideScoutError, match="one or the other"):
        Archive.open(tmp_path).index(slides, workers=2, scheduler="tcp://127.0.0.1:1")
