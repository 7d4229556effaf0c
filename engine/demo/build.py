"""Building the demo archive, through the same steps as an archive of real slides."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from engine.archive import Archive
from engine.demo.cohort import RESCAN, SLIDES_FOLDER, DemoSlide, cohort, write_label_table
from engine.demo.concepts import teach_concepts
from engine.demo.downloads import REAL_SLIDES, fetch
from engine.demo.examples import write_examples
from engine.errors import SlideScoutError, unwritable
from engine.files import replacing
from engine.hardware import usable_cores
from engine.jobs.outcomes import outcome_of
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.jobs import Outcome
from engine.records.slides import IndexReport

_MOST_THREADS = 8
_FINISHED_STEPS = "demo-steps.txt"


def build_demo(folder: Path, *, on_progress: OnProgress = ignore_progress) -> None:
    """Take each step once, so that what a user removes stays so. An emptied demo starts afresh."""
    archive = Archive.open(folder)
    _refuse_real_slides(archive)
    slides_folder, record = archive.path / SLIDES_FOLDER, archive.path / _FINISHED_STEPS
    steps: dict[str, tuple[float, float, Callable[..., object]]] = {
        "cohort": (0.15, 0.7, partial(_learn_cohort, archive)),
        # After training, so that the model does not learn the wrong diagnosis.
        "rescan": (0.7, 0.72, partial(_index, archive, [RESCAN])),
        "concepts": (0.72, 0.92, partial(teach_concepts, archive)),
        "audit": (0.92, 1, archive.audit.run),
    }
    try:
        _draw_missing([*cohort(), RESCAN], slides_folder, portion(on_progress, 0, 0.15))
        write_examples(archive.path, slides_folder)
        if not archive.slides():
            record.unlink(missing_ok=True)
        finished = record.read_text("utf-8").split() if record.exists() else []
        for name, (start, end, step) in steps.items():
            if name not in finished:
                step(on_progress=portion(on_progress, start, end))
                finished.append(name)
                with replacing(record) as unfinished:
                    unfinished.write_text("\n".join(finished), "utf-8")
    except OSError as error:
        raise unwritable(archive.path, error) from error
    on_progress(Progress(1, "The demo is ready"))


def add_real_slides(folder: Path, *, on_progress: OnProgress = ignore_progress) -> Outcome:
    """Download the real slides into a demo that is built, and index and audit them."""
    archive = Archive.open(folder)
    if not any(slide.generated for slide in archive.slides()):
        raise SlideScoutError(f"{folder} holds no demo. Build it first, and then download.")
    on_progress(Progress(0, "Downloading real slides"))
    try:
        paths = [fetch(slide, archive.path / SLIDES_FOLDER) for slide in REAL_SLIDES]
    except SlideScoutError as error:
        raise SlideScoutError(f"The demo works, but has no real slides. {error}") from error
    except OSError as error:
        raise unwritable(archive.path, error) from error
    _require_all(report := archive.index(paths, on_progress=portion(on_progress, 0.1, 0.9)))
    archive.audit.run(on_progress=portion(on_progress, 0.9, 1))
    names = " and ".join(str(result.slide_id) for result in report.files)
    return Outcome(f"{names} are on the Archive page.", outcome_of(report).notes)


def _refuse_real_slides(archive: Archive) -> None:
    slides = archive.slides()
    if slides and not any(slide.generated for slide in slides):
        raise SlideScoutError(
            f"{archive.path} is an archive of real slides, and the demo is kept apart from those. "
            "Choose another folder."
        )


def _draw_missing(slides: Sequence[DemoSlide], folder: Path, on_progress: OnProgress) -> None:
    missing = [slide for slide in slides if not slide.path_in(folder).exists()]
    pool = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
    try:
        for done, drawing in enumerate([pool.submit(slide.write, folder) for slide in missing]):
            on_progress(Progress(done / len(missing), f"Drawing {missing[done].name}"))
            drawing.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _learn_cohort(archive: Archive, on_progress: OnProgress) -> None:
    _index(archive, cohort(), portion(on_progress, 0, 0.8))
    if archive.cases.model() is None:
        archive.train(on_progress=portion(on_progress, 0.8, 1))


def _index(archive: Archive, slides: Sequence[DemoSlide], on_progress: OnProgress) -> None:
    folder = archive.path / SLIDES_FOLDER
    write_label_table(table := folder / "labels.csv", [*cohort(), RESCAN])
    paths = [slide.path_in(folder) for slide in slides]
    _require_all(archive.index(paths, labels=table, generated=True, on_progress=on_progress))


def _require_all(report: IndexReport) -> None:
    for result in report.files:
        if result.error:
            raise SlideScoutError(result.error)
