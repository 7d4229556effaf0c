"""Building the demo archive, through the same steps as an archive of real slides."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from engine.archive import Archive
from engine.demo.cohort import DemoSlide, cohort, write_label_table
from engine.demo.concepts import teach_concepts
from engine.demo.downloads import REAL_SLIDES, fetch
from engine.demo.examples import write_examples
from engine.errors import SlideScoutError, unwritable
from engine.exchange.tables import read_label_table
from engine.hardware import usable_cores
from engine.ingest.indexing import index_files
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.slides import IndexReport
from engine.sets.roles import filled_with
from engine.sets.settings import region_set
from engine.store.folder import Store

_MOST_THREADS = 8


def build_demo(
    folder: Path, *, download: bool = False, on_progress: OnProgress = ignore_progress
) -> None:
    """Draw, index and learn from the cohort, skipping what is done; `download` adds real slides."""
    store = Store(folder)
    archive, snapshot = Archive(store), store.catalog.snapshot()
    _refuse_real_slides(archive)
    slides, slides_folder = cohort(), archive.path / "demo-slides"
    table = slides_folder / "labels.csv"
    try:
        _draw_missing(slides, slides_folder, portion(on_progress, 0, 0.2))
        write_label_table(table, slides)
        write_examples(archive.path, slides_folder)
        paths = [slide.path_in(slides_folder) for slide in slides]
        indexing = portion(on_progress, 0.2, 0.7)
        _require_all(
            index_files(
                store,
                paths,
                filled_with(snapshot, region_set(snapshot)),
                table=read_label_table(table),
                generated=True,
                on_progress=indexing,
            )
        )
        if archive.cases.model() is None:
            archive.train(on_progress=portion(on_progress, 0.7, 0.8))
        teach_concepts(archive, portion(on_progress, 0.8, 0.95))
        # Last, so that a failed download leaves a working demo.
        if download:
            _add_real_slides(archive, slides_folder, portion(on_progress, 0.95, 1))
    except OSError as error:
        raise unwritable(archive.path, error) from error
    on_progress(Progress(1, "The demo is ready"))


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


def _add_real_slides(archive: Archive, folder: Path, on_progress: OnProgress) -> None:
    on_progress(Progress(0, "Downloading real slides"))
    paths = [fetch(slide, folder) for slide in REAL_SLIDES]
    _require_all(archive.index(paths, on_progress=on_progress))


def _require_all(report: IndexReport) -> None:
    for result in report.files:
        if result.error:
            raise SlideScoutError(result.error)
