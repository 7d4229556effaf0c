"""Checking, when their files are next indexed, the slides that an earlier release read.

It knew no scenes, and had the colours or the geometry of some files wrong. A slide keeps its id and
labels whatever is found, and its vectors if it reads as it did.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from engine.errors import SlideScoutError
from engine.files import replacing
from engine.progress import OnProgress, Progress
from engine.records.slides import SlideRecord
from engine.sets.kinds import kind_of
from engine.slides.images import load_image
from engine.slides.opening import open_slide
from engine.slides.slide import Slide
from engine.store.folder import Store
from engine.wording import tally

_SIDE = 256
_VISIBLE_CHANGE = 24
"""In grey levels, over a hundredth of the picture. JPEG and resampling stay well below."""


def reread(
    store: Store, files: Iterable[tuple[Path, SlideRecord]], on_progress: OnProgress
) -> list[str]:
    """Bring such slides among `files`, a record for each scene, up to date, and return notes."""
    scenes: dict[str, dict[int, tuple[Path, SlideRecord]]] = defaultdict(dict)
    for path, file in files:
        if file.provenance.scenes:
            scenes[file.file_id].setdefault(file.scene, (path, file))
    archived = store.catalog.snapshot().slides.values()
    due = [one for one in archived if not one.provenance.scenes and one.content_id in scenes]
    misread, unchecked = [], []
    for slide in due:
        on_progress(Progress(1, f"Checking how {slide.slide_id} was read"))
        try:
            if not _update(store, slide, [*scenes[slide.content_id].values()]):
                misread.append(slide)
        except SlideScoutError:
            unchecked.append(slide.slide_id)
    now = store.catalog.snapshot().slides
    resized = [
        one.slide_id
        for one in misread
        if (new := now.get(one.slide_id)) and (new.width, new.height) != (one.width, one.height)
    ]
    return [
        *tally(
            [one.slide_id for one in misread],
            "Encoded afresh, as their files are now read more truly",
        ),
        *tally(resized, "Any hits and examples kept on these are dropped, as their sizes changed"),
        *tally(unchecked, "Left as an earlier release read them, as their files cannot be opened"),
    ]


def _update(store: Store, slide: SlideRecord, scenes: list[tuple[Path, SlideRecord]]) -> bool:
    """Make the slide the scene that it shows, or else the first. Returns whether it shows one."""
    for path, file in scenes:
        with suppress(SlideScoutError), open_slide(path, file.scene) as opened:
            if _looks_as_indexed(store, slide, opened):
                for old, new in zip(store.previews_of(slide), store.previews_of(file), strict=True):
                    if old != new and old.exists():
                        with replacing(new) as partial_file:
                            shutil.copyfile(old, partial_file)
                store.catalog.edit({slide.slide_id: partial(_as, file=file, origin=opened.origin)})
                return True
    path, file = scenes[0]
    with open_slide(path, file.scene) as opened:
        facts: dict[str, Any] = {"width": opened.width, "height": opened.height}
        facts |= {"origin": opened.origin, "warnings": tuple(opened.warnings)}
        if opened.mpp and slide.mpp_source in ("unknown", "option", "file"):
            facts |= {"mpp": opened.mpp, "mpp_source": "file"}
    sets = store.catalog.snapshot().sets.values()
    store.catalog.start_afresh(
        slide.slide_id,
        partial(_as, file=file, **facts),
        [one.name for one in sets if kind_of(one).from_pixels],
    )
    return False


def _as(slide: SlideRecord, file: SlideRecord, **facts: Any) -> SlideRecord:
    provenance = replace(slide.provenance, scenes=file.provenance.scenes)
    return replace(slide, content_id=file.content_id, provenance=provenance, **facts)


def _looks_as_indexed(store: Store, slide: SlideRecord, opened: Slide) -> bool:
    thumbnail = store.previews_of(slide)[0]
    if (opened.width, opened.height) != (slide.width, slide.height) or not thumbnail.exists():
        return False
    now = opened.thumbnail(min(_SIDE, max(slide.width, slide.height)))
    then = cv2.resize(load_image(thumbnail), now.shape[1::-1], interpolation=cv2.INTER_AREA)
    change = cv2.absdiff(*(cv2.GaussianBlur(one, (0, 0), 1.5) for one in (now, then)))
    return bool(np.percentile(change.max(axis=2), 99) < _VISIBLE_CHANGE)
