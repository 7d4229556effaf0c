"""From one slide file to its stored vectors. Nothing here opens the catalog, so any worker can."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from engine.errors import SlideScoutError
from engine.files import replacing
from engine.pictures import open_recorded
from engine.progress import OnProgress, ignore_progress
from engine.records.sets import EmbeddingSet, Member
from engine.records.slides import SlideRecord
from engine.sets.encoding import Encoding, Section, encode
from engine.sets.kinds import kind_of
from engine.slides.blankness import require_tissue
from engine.slides.identity import file_stamp
from engine.slides.tissue import Tissue, detect_tissue
from engine.store.catalog import Entry
from engine.store.folder import Store
from engine.store.vectors import VectorFiles

_PREVIEW_SIDE = 1024


@dataclass(frozen=True)
class EncodingTask:
    """One slide to encode, for which sets, and where to put it."""

    path: Path
    slide: SlideRecord
    encoders: Mapping[EmbeddingSet, Callable[[Section], Encoding]]
    vectors: VectorFiles
    previews: tuple[Path, Path]


def task_for(
    store: Store, path: Path, slide: SlideRecord, sets: Sequence[EmbeddingSet]
) -> EncodingTask:
    """The work of bringing a file into those sets."""
    encoders = {chosen: kind_of(chosen).encoder(store, chosen, slide) for chosen in sets}
    return EncodingTask(path, slide, encoders, store.vectors, store.previews_of(slide))


def load_networks(sets: Sequence[EmbeddingSet]) -> None:
    """Have missing weights stop a run now, and not at each slide."""
    for chosen in sets:
        kind_of(chosen).load(chosen)


def run_task(task: EncodingTask, on_progress: OnProgress = ignore_progress) -> Entry:
    """Encode a slide and write its files, leaving only the catalog's commit to be done."""
    with open_section(task.path, task.slide) as section:
        encoded = encode(section, [start(section) for start in task.encoders.values()], on_progress)
        slide = replace(section.record, warnings=tuple(section.slide.warnings))
    save_previews(section.tissue, task.previews)
    members = {
        chosen.name: Member(slide.slide_id, task.vectors.write(one.arrays), one.count, slide.mpp)
        for chosen, one in zip(task.encoders, encoded, strict=True)
    }
    return Entry(slide, members)


@contextmanager
def open_section(path: Path, record: SlideRecord) -> Iterator[Section]:
    """A slide's file with its tissue, and its record completed from it."""
    with open_recorded(path, record) as slide:
        if slide.mpp is not None and record.mpp_source in ("unknown", "option", "file"):
            record = replace(record, mpp=slide.mpp, mpp_source="file")
        tissue = detect_tissue(slide)
        require_tissue(tissue, slide.name)
        record = replace(record, width=slide.width, height=slide.height, origin=slide.origin)
        yield Section(slide, record, tissue)
    if record.file_stamp and file_stamp(path) != record.file_stamp:
        raise SlideScoutError(
            f"{path}: the file changed while it was read. Index it again once it is fully copied."
        )


def save_previews(tissue: Tissue, paths: tuple[Path, Path]) -> None:
    """Write the thumbnail and the mask, which the dashboard shows without opening the slide."""
    pictures = (tissue.overview, "JPEG"), (tissue.mask.astype(np.uint8) * 255, "PNG")
    for path, (pixels, image_format) in zip(paths, pictures, strict=True):
        image = Image.fromarray(pixels)
        image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE), Image.Resampling.BOX)
        with replacing(path) as partial:
            image.save(partial, image_format, quality=88, compress_level=1)
