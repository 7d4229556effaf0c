"""Running encoding tasks, so that one bad slide costs only itself."""

from collections.abc import Callable, Generator, Sequence

from engine.ingest.encoding import EncodingTask, load_networks, run_task
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.slides.identity import stamped_size
from engine.store.catalog import Entry

Outcomes = Generator[tuple[EncodingTask, Entry | Exception], None, None]
Runner = Callable[[Sequence[EncodingTask], OnProgress], Outcomes]
"""Runs tasks, and yields each with its entry or its error."""


def run_here(tasks: Sequence[EncodingTask], on_progress: OnProgress) -> Outcomes:
    """Encode slides one after another in this process."""
    on_progress(Progress(0, "Loading the encoder, which takes longer the first time"))
    load_networks(sets_of(tasks))
    # File size stands in for work, so that the time left is right for mixed sizes.
    sizes = [_size(task.slide) for task in tasks]
    total, done = sum(sizes), 0
    for task, size in zip(tasks, sizes, strict=True):
        yield task, attempt(task, portion(on_progress, done / total, (done + size) / total))
        done += size


def _size(slide: SlideRecord) -> int:
    return max(1, stamped_size(slide.file_stamp) // max(slide.provenance.scenes, 1))


def sets_of(tasks: Sequence[EncodingTask]) -> list[EmbeddingSet]:
    """Every set that any of the tasks encodes for."""
    return list({chosen: None for task in tasks for chosen in task.encoders})


class _Cancelled(BaseException):
    """Carries an error of the progress callback past the handling of a bad slide."""


def attempt(task: EncodingTask, on_progress: OnProgress = ignore_progress) -> Entry | Exception:
    """Run a task, and return its error instead of raising it."""

    def report(progress: Progress) -> None:
        try:
            on_progress(progress)
        except Exception as error:
            raise _Cancelled(error) from None

    try:
        return run_task(task, report)
    except _Cancelled as cancelled:
        raise cancelled.args[0] from None
    except Exception as error:  # One slide, however it is broken, must not stop the rest.
        return error
