"""The scenes of one file: each is a slide, and a new one starts with what the others share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from engine.errors import SlideScoutError
from engine.ingest.undoing import step_of
from engine.records.slides import (
    NAMED_COLUMNS,
    Provenance,
    SlideRecord,
    scene_content_id,
    scene_slide_id,
)
from engine.records.tables import TableStep
from engine.slides.images import load_image
from engine.slides.opening import open_slide
from engine.slides.resaving import shows_the_same
from engine.slides.tissue import detect_tissue
from engine.store.folder import Store

T = TypeVar("T")


def scenes_of(file: SlideRecord, count: int) -> list[SlideRecord]:
    """The record of each scene, from that of their file."""
    file = replace(file, provenance=replace(file.provenance, scenes=count))
    if count < 2:
        return [file]
    return [
        replace(file, content_id=scene_content_id(file.content_id, scene))
        for scene in range(1, count + 1)
    ]


def beside(scene: SlideRecord, others: Sequence[SlideRecord]) -> SlideRecord:
    """A new scene, named after the file's `others`, with the labels and scale that all have."""
    first = others[0]
    agreed = {
        column: value
        for column in (*NAMED_COLUMNS, *first.columns)
        if (value := first.value(column)) and all(one.value(column) == value for one in others)
    }
    shared: dict[str, Any] = {column: agreed.get(column) for column in NAMED_COLUMNS}
    shared["columns"] = {column: agreed[column] for column in first.columns if column in agreed}
    scales = {(one.mpp, one.mpp_source) for one in others}
    if len(scales) == 1 and first.mpp_source in ("table", "edited", "option"):
        shared |= {"mpp": first.mpp, "mpp_source": first.mpp_source}
    return replace(
        scene,
        slide_id=scene_slide_id(first.file_slide_id, scene.scene),
        generated=first.generated,
        provenance=replace(_shared_history(others), scenes=scene.provenance.scenes),
        **shared,
    )


def _shared_history(scenes: Sequence[SlideRecord]) -> Provenance:
    """Without what holds for only some of them, which an undo would give to the new scene."""
    first, trace = scenes[0], scenes[0].provenance

    def shared(read: Callable[[SlideRecord], Mapping[str, T]]) -> dict[str, T]:
        return {
            column: own
            for column, own in read(first).items()
            if all(
                (read(one).get(column), one.value(column)) == (own, first.value(column))
                for one in scenes
            )
        }

    times = dict.fromkeys(step.applied_at for step in trace.undo)
    steps = (TableStep(at, shared(partial(step_of, at=at))) for at in times)
    return replace(
        trace,
        settled={
            c: how for c, how in trace.settled.items() if len({s.value(c) for s in scenes}) == 1
        },
        earlier=shared(lambda one: one.provenance.earlier),
        conflicts=shared(lambda one: one.provenance.conflicts),
        undo=tuple(step for step in steps if step.before),
    )


def is_resaved(store: Store, slide: SlideRecord, path: Path, scene: int = 0) -> bool:
    """Whether a scene of a new file shows the same as an archived slide."""
    try:
        with open_slide(path, scene) as opened:
            return (opened.width, opened.height) == (slide.width, slide.height) and shows_the_same(
                detect_tissue(opened).overview, load_image(store.previews_of(slide)[0])
            )
    except SlideScoutError:
        return False
