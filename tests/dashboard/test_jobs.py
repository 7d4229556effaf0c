import threading
import time

import psutil
import pytest

from engine.jobs.queue import Jobs
from engine.records.jobs import Job
from engine.store.folder import Store
from engine.store.jobs import JobTable
from engine.worker import run_job
from tests.support.dashboard_tasks import crash, refuse, wait_for_file, wait_until, write_note


@pytest.fixture
def jobs(tmp_path):
    jobs = Jobs(Store(tmp_path))
    yield jobs
    for job in jobs.latest(0):
        jobs.cancel(job.job_id)


def test_jobs_run_in_order_and_report_progress_and_outcome(jobs, tmp_path):
    first = jobs.start("First", wait_for_file, tmp_path, "go")
    second = jobs.start("Second", write_note, tmp_path, "µ", times=2)
    running = wait_until(jobs, first, lambda job: job.fraction == 0.25)
    assert (running.state, running.message) == ("running", "Waiting")
    assert jobs.get(second.job_id).state == "queued"

    (tmp_path / "go").touch()
    ended = wait_until(Jobs(Store(tmp_path)), second)
    assert (ended.state, ended.message, ended.notes) == ("done", "Wrote it.", ("µ",))
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8") == "goµµ"
    assert [job.title for job in jobs.latest()] == ["Second", "First"]


def test_a_search_does_not_wait_for_the_queue(jobs, tmp_path):
    long = jobs.start("Long", wait_for_file, tmp_path, "never")
    search = jobs.start_at_once("Search", write_note, tmp_path, "x")
    assert wait_until(jobs, search).state == "done"
    assert jobs.get(long.job_id).active


def test_running_and_queued_jobs_can_be_cancelled(jobs, tmp_path):
    running = jobs.start("Running", wait_for_file, tmp_path, "never")
    queued = jobs.start("Queued", write_note, tmp_path, "x")
    wait_until(jobs, running, lambda job: job.state == "running")
    for job in (queued, running):
        jobs.cancel(job.job_id)
        assert wait_until(jobs, job).state == "cancelled"
    assert not (tmp_path / "notes.txt").exists()
    assert wait_until(jobs, jobs.repeat(queued)).notes == ("x",)


def test_a_killed_worker_is_noticed_and_the_queue_moves_on(jobs, tmp_path):
    doomed = jobs.start("Doomed", wait_for_file, tmp_path, "never")
    following = jobs.start("Following", write_note, tmp_path, "x")
    wait_until(jobs, doomed, lambda job: job.state == "running")
    psutil.Process(doomed.pid).kill()
    assert wait_until(jobs, following).state == "done"
    ended = jobs.get(doomed.job_id)
    assert ended.state == "failed"
    assert "stopped without finishing" in ended.message


def test_a_worker_leaves_no_thread_in_the_database(tmp_path):
    table, task = JobTable(Store(tmp_path).database), f"{refuse.__module__}:refuse"
    arguments = '{"args": [], "kwargs": {}, "asked_at": 0}'
    table.add(Job("id", "", task, arguments, "queued", psutil.Process().pid, time.time()))
    before = set(threading.enumerate())
    run_job(tmp_path, "id")
    assert table.get("id").state == "failed"
    assert set(threading.enumerate()) <= before


def test_errors_become_one_line(jobs, tmp_path):
    refused, crashed = jobs.start("Refused", refuse), jobs.start("Crashed", crash)
    assert wait_until(jobs, refused).message == "a.svs is cut short. Copy it again."
    assert wait_until(jobs, crashed).message.startswith("ValueError: first line. The details")
    assert "Traceback" in (tmp_path / "worker.log").read_text()


def test_time_left_follows_the_pace_so_far():
    job = Job("id", "", "", "", "running", 1, queued_at=0, started_at=100, fraction=0.25)
    assert job.seconds_left(now=110) == 30
    assert Job("id", "", "", "", "queued", 1, queued_at=0).seconds_left(now=110) is None


def test_a_job_of_another_release_says_so(tmp_path):
    table, arguments = (
        JobTable(Store(tmp_path).database),
        '{"args": [], "kwargs": {}, "asked_at": 0}',
    )
    task, pid = "engine.dashboard.tasks:index", psutil.Process().pid
    table.add(Job("id", "", task, arguments, "queued", pid, time.time()))
    run_job(tmp_path, "id")
    assert table.get("id").message == "Another release began this job. Start it anew."
