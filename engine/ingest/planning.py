"""Deciding what an indexing run must do for each file: encode it, relink it, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.tables import LabelTable
from engine.ingest.labels import match_table, save_labels, with_labels, with_name_labels
from engine.ingest.outcomes import failed, require_storable_name
from engine.ingest.staleness import is_stale
from engine.progress import OnProgress, Progress
from engine.records import FileResult, SlideRecord
from engine.regions.slide_files import is_in_place
from engine.slides.discovery import slide_stem
from engine.slides.identity import content_id, file_stamp
from engine.store.folder import Store
from engine.store.slide_ids import claim_id
from engine.wording import some_of


@dataclass
class RunPlan:
    """`copies` are further files with the content of a slide in `to_encode`."""

    to_encode: list[SlideRecord] = field(default_factory=list)
    copies: list[SlideRecord] = field(default_factory=list)
    settled: list[FileResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_run(
    store: Store,
    paths: Sequence[Path],
    set_name: str,
    table: LabelTable | None,
    mpp: float | None,
    on_progress: OnProgress,
) -> RunPlan:
    """Identify each file, and bring the catalog's paths and labels up to date on the way."""
    plan = RunPlan()
    files = _identify(store, paths, plan, on_progress)
    if moved := _relink(store, files):
        plan.notes.append(f"Found {some_of(moved)} at a new path.")
    _apply_scale_option(store, files, mpp)

    archived = list(store.catalog.snapshot().slides.values())
    known = {slide.content_id for slide in archived}
    unknown = [file for file in files if file.content_id not in known]
    earlier = _earlier_records(unknown, archived)
    new = [_new_record(file, earlier.get(file.path), mpp) for file in unknown]
    succeeded = {slide.slide_id for slide in earlier.values()}
    staying = [slide for slide in archived if slide.slide_id not in succeeded]
    contents = {file.content_id for file in files}
    added = {slide.slide_id for slide in [*staying, *new] if slide.content_id in contents}
    match = match_table(table, [*staying, *new], added)
    plan.notes += [*match.notes, *save_labels(store, match.labels)]
    if changed := [slide.slide_id for slide in earlier.values() if slide.has_pixels]:
        plan.notes.append(
            f"The file of {some_of(changed)} has new content, which takes over its id and labels. "
            "If it is another case, correct the labels."
        )

    snapshot = store.catalog.snapshot()
    members = snapshot.members.get(set_name, {})
    records = {slide.content_id: slide for slide in snapshot.slides.values()}
    taken = {slide.slide_id for slide in staying}
    for slide in new:
        if slide.content_id not in records:
            # Ids are settled here, so that they do not depend on which worker ends first.
            named = replace(slide, slide_id=claim_id(slide.slide_id, taken))
            records[slide.content_id] = with_labels(named, match.labels.get(slide.path))
    for file in files:
        slide = records[file.content_id]
        member = members.get(slide.slide_id) if file.content_id in known else None
        if file.path != slide.path:
            plan.copies.append(file)
        elif member is None or is_stale(slide, member):
            plan.to_encode.append(slide)
        else:
            path = str(store.path_of(slide))
            plan.settled.append(FileResult(path, slide.slide_id, "unchanged", member.count))
    return plan


def _identify(
    store: Store, paths: Sequence[Path], plan: RunPlan, on_progress: OnProgress
) -> list[SlideRecord]:
    by_path = {slide.path: slide for slide in store.catalog.snapshot().slides.values()}
    files = []
    for number, path in enumerate(paths):
        on_progress(Progress(number / len(paths), f"Checking {path.name}"))
        stored = store.stored_path(path)
        try:
            require_storable_name(path)
            stamp, before = file_stamp(path), by_path.get(stored)
            same = before is not None and before.file_stamp == stamp
            content = before.content_id if before and same else content_id(path)
        except (SlideScoutError, OSError) as error:
            plan.settled.append(failed(path, error))
        else:
            files.append(SlideRecord(slide_stem(path), stored, content, file_stamp=stamp))
    return files


def _relink(store: Store, files: Sequence[SlideRecord]) -> list[str]:
    """Point slides at their content's new place, if it has left the old one, and name them."""
    archived = store.catalog.snapshot().slides.values()
    by_content = {slide.content_id: slide for slide in archived}
    content_at = {file.path: file.content_id for file in files}
    moves: dict[str, SlideRecord] = {}
    for file in files:
        slide = by_content.get(file.content_id)
        if slide is None or (slide.path, slide.file_stamp) == (file.path, file.file_stamp):
            continue
        still_there = content_at.get(slide.path) == slide.content_id or is_in_place(store, slide)
        if slide.path == file.path or not still_there:
            moves[slide.slide_id] = file
    taken = {file.path for file in moves.values()}
    # A slide whose path went to another stays, as missing, until its content turns up.
    displaced = {
        slide.slide_id: replace(
            slide, path=f"{slide.path} (earlier content, {slide.content_id[:8]})"
        )
        for slide in archived
        if slide.path in taken and slide.slide_id not in moves
    }
    store.catalog.edit(
        {
            slide_id: partial(replace, path=file.path, file_stamp=file.file_stamp)
            for slide_id, file in (moves | displaced).items()
        }
    )
    return [s.slide_id for s in archived if moves.get(s.slide_id, s).path != s.path]


def _apply_scale_option(store: Store, files: Sequence[SlideRecord], mpp: float | None) -> None:
    contents = {file.content_id for file in files}
    store.catalog.edit(
        {
            slide.slide_id: partial(replace, mpp=mpp, mpp_source="option")
            for slide in store.catalog.snapshot().slides.values()
            if mpp not in (None, slide.mpp)
            and slide.content_id in contents
            and slide.mpp_source in ("unknown", "option")
        }
    )


def _earlier_records(
    files: Sequence[SlideRecord], archived: Sequence[SlideRecord]
) -> dict[str, SlideRecord]:
    """By path, the slide that a file succeeds: the one at its path, or its features alone."""
    by_path = {slide.path: slide for slide in archived}
    features = {slide.slide_id: slide for slide in archived if not slide.has_pixels}
    return {
        file.path: slide
        for file in files
        if (slide := by_path.get(file.path) or features.pop(file.slide_id, None))
    }


def _new_record(file: SlideRecord, replaced: SlideRecord | None, mpp: float | None) -> SlideRecord:
    """A record for new content. It keeps the id and labels of the slide that it succeeds."""
    if replaced is None:
        slide = with_name_labels(file)
    else:
        slide = replace(
            replaced,
            path=file.path,
            content_id=file.content_id,
            file_stamp=file.file_stamp,
            has_pixels=True,
        )
    if slide.mpp_source in ("unknown", "file") or (slide.mpp_source == "option" and mpp):
        slide = replace(slide, mpp=mpp, mpp_source="option" if mpp else "unknown")
    return slide
