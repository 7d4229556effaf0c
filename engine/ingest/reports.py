"""How a run that adds files begins and ends, and what it reports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from engine.errors import SlideScoutError, unwritable
from engine.ingest.identity import Arrival
from engine.ingest.outcomes import failed, record_outcomes
from engine.records.slides import FileResult, IndexReport, mentions
from engine.store.folder import Store
from engine.store.sweep import sweep


@contextmanager
def taking_in(store: Store) -> Iterator[None]:
    """Hold this while writing vectors. However it ends, nothing half made is left."""
    try:
        with store.writing():
            yield
    except OSError as error:
        raise unwritable(store.folder, error) from error
    finally:
        sweep(store)
        store.database.keep_copy()


def unchanged_results(store: Store, set_name: str, arrivals: Sequence[Arrival]) -> list[FileResult]:
    """The results of files that needed no encoding: they were known, or are copies."""
    snapshot = store.catalog.snapshot()
    members = snapshot.members.get(set_name, {})
    held = {snapshot.slides[name].content_id: snapshot.slides[name] for name in members}
    results = []
    for arrival in arrivals:
        path, slide = arrival.path, held.get(arrival.slide.content_id)
        original = store.path_of(slide or arrival.slide)
        if slide:
            notes = (f"{path} is a copy of {original}, and is the same slide.",) * arrival.is_copy
            count = members[slide.slide_id].count
            results.append(FileResult(str(path), slide.slide_id, "unchanged", count, None, notes))
        elif arrival.is_copy:
            name = f"{path}, scene {arrival.slide.scene}" if arrival.slide.scene else path
            cause = f"{name}: it is a copy of {original}, which could not be added. Mend that."
            results.append(failed(path, SlideScoutError(cause)))
    return results


def report_of(
    store: Store, results: Sequence[FileResult], notes: Sequence[str], arrivals: Sequence[Arrival]
) -> IndexReport:
    """The run's report, with no word of slides that were removed while it ran."""
    held = store.catalog.snapshot().slides
    failures = {result.path for result in results if result.error}
    gone = [
        a.slide for a in arrivals if a.slide.slide_id not in held and str(a.path) not in failures
    ]
    files = [result for result in results if result.error or result.slide_id in held]
    tried = Counter(arrival.path for arrival in arrivals)
    partly = {str(a.path) for a in arrivals if tried[a.path] < a.slide.provenance.scenes}
    record_outcomes(store, files, partly)
    scenes = {name: slide.scene for name, slide in held.items()}
    files.sort(key=lambda one: (one.path, one.slide_id is None, scenes.get(one.slide_id or "", 0)))
    return IndexReport(tuple(files), tuple(note for note in notes if not mentions(note, gone)))
