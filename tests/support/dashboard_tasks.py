"""Small tasks for workers to run, and a way to wait for them."""

import time
from pathlib import Path

from engine.errors import SlideScoutError
from engine.progress import Progress
from engine.records.jobs import Outcome


def write_note(folder: Path, text, *, on_progress, times=1):
    with (folder / "notes.txt").open("a", encoding="utf-8") as notes:
        notes.write(text * times)
    return Outcome("Wrote it.", (text,))


def wait_for_file(folder: Path, name, on_progress):
    while not (folder / name).exists():
        on_progress(Progress(0.25, "Waiting"))
        time.sleep(0.02)
    return write_note(folder, name, on_progress=on_progress)


def refuse(on_progress):
    raise SlideScoutError("a.svs is cut short. Copy it again.")


def crash(on_progress):
    raise ValueError("first line\nsecond line")


def wait_until(jobs, job, condition=lambda job: not job.active):
    deadline = time.monotonic() + 300
    while not condition(job := jobs.get(job.job_id)):
        assert job.active, job
        assert time.monotonic() < deadline, job
        time.sleep(0.2)
    return job
