"""Slides to search among, made from the stored vectors of real ones and added to their archive.

Each vector is a real one, moved by a difference between two real neighbours. All distractors share
one file of real tissue from elsewhere, so a false match costs a real check against pixels.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from benchmarks.support import records
from engine.archive import Archive
from engine.arrays import Array, unit_rows
from engine.demo.pyramids import write_pyramid
from engine.index.exact import nearest
from engine.index.folder import IndexFolder
from engine.index.segments import Segment
from engine.records.sets import Member
from engine.records.slides import SlideRecord
from engine.sets.keypoint_files import indexed_count, keypoint_arrays, packed
from engine.sets.keypoints import FINEST_SIZE
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.slides.identity import file_stamp
from engine.slides.images import load_image
from engine.store.catalog import Entry
from engine.store.vectors import ArrayName

SIDE, MPP = 5760, 2.0
"""133 mm² of tissue, which gives the 12,000 anchors of a slide in the URICA paper's archive."""
_STRIDE, _LEVELS, _PIECE = 60, (1, 2, 4, 8, 16), 192
_NEAR_COPIES_A_SLIDE = 2
_STRANGER, _NEAR_COPY = 0.8, 0.5
"""How far a vector is moved, in differences between real neighbours."""
_DIFFERENCES = 4096

Arrays = Mapping[ArrayName, Array]


def write_mosaic(path: Path, data: Path) -> None:
    """The distractors' pixels: colon images that no archive here holds, side by side."""
    images = [load_image(image) for image in sorted(data.glob("glas/*.jpg"))]
    pieces = np.array(
        [
            cv2.resize(image[:400, :400], (_PIECE,) * 2, None, 0, 0, cv2.INTER_AREA)
            for image in images
        ]
    )
    chosen = np.random.default_rng(0).integers(len(pieces), size=(SIDE // _PIECE,) * 2)
    write_pyramid(path, pieces[chosen].transpose(0, 2, 1, 3, 4).reshape(SIDE, SIDE, 3), MPP)


class Distractors:
    """Imitates the slides that an archive has now. Distractor n is the same every time."""

    def __init__(self, archive: Archive, mosaic: Path) -> None:
        sets = archive._open_sets.for_search("dense")
        assert sets.locate is not None
        self._anchors, self._keypoints, self._mosaic = sets.similar, sets.locate, mosaic.resolve()
        self._files, real = archive._store.vectors, range(len(sets.similar.slides))
        self._real = np.concatenate([sets.locate.vectors(one).at(None) for one in real])
        random = np.random.default_rng(0)
        some = random.choice(self._real, _DIFFERENCES)
        # The two nearest may be the keypoint itself, and the same in another orientation.
        self._differences = some - self._real[nearest(self._real, some, 3)[1][:, 2]]

        self._places = np.concatenate([_grid(level) for level in _LEVELS])
        ratio = sets.locate.counts.sum() / sets.similar.counts.sum()
        frames = np.concatenate([self._frames(one) for one in real])
        frames = random.choice(
            frames[frames[:, 2] >= FINEST_SIZE], round(ratio * len(self._places))
        )
        frames[:, :2] = random.uniform(0, SIDE, (len(frames), 2))
        codes = self._moved(random.choice(self._real, len(frames)), _STRANGER, random)
        self._usual = keypoint_arrays(codes, frames, random.random(len(frames)))
        patches = self._places[(self._places[:, 2] == 1) & (self._places[:, :2] % 120 < 60).all(1)]
        key = self._anchors.shards[0].key
        self._shared: Arrays = {
            "places": self._places,
            "pairs": self._files.read(key, "pairs"),
            "bag": random.choice(self._files.bag(key), len(patches)),
            "bag_boxes": patches * np.array([1, 1, 120], np.float32),
        }

    def near_copies(self, archive: Archive) -> list[Entry]:
        """Like serial sections: a real slide's keypoints in their places, but not its pixels."""
        entries = []
        for position, model in enumerate(self._anchors.slides):
            stored, frames = self._keypoints.vectors(position), self._frames(position)
            frames[:, :2] %= SIDE
            for number in range(_NEAR_COPIES_A_SLIDE):
                random = np.random.default_rng([position, number])
                codes = self._moved(stored.at(None), _NEAR_COPY, random)
                keypoints = keypoint_arrays(codes, frames, -np.arange(len(frames)))
                places = self._anchors.vectors(position).places * np.float32(_zoom(model))
                places[:, :2] %= SIDE
                anchors = self._moved_anchors(position, np.arange(len(places)), _NEAR_COPY, random)
                anchors = {**self._shared, **anchors, "places": places}
                name = f"near-copy-{number}-of-{model.slide_id}"
                entries.append(self._entry(archive, name, model, anchors, keypoints))
        return entries

    def strangers(self, archive: Archive, numbers: range) -> Iterator[Entry]:
        """Whole slides, each like one real slide. What no index holds is the same in all."""
        shared = self._files.folder / self._files.write(self._shared)
        for number in numbers:
            random, position = np.random.default_rng(number), number % len(self._anchors.slides)
            codes = self._usual["keypoints"].copy()
            count = indexed_count(len(codes))
            codes[:count] = self._moved(random.choice(self._real, count), _STRANGER, random)
            rows = np.arange(len(self._places)) + random.integers(len(self._places))
            anchors = self._moved_anchors(position, rows, _STRANGER, random)
            keypoints, model = {**self._usual, "keypoints": codes}, self._anchors.slides[position]
            entry = self._entry(archive, f"stranger-{number:06d}", model, anchors, keypoints)
            folder = archive._store.vectors.folder / entry.members[self._names[0]].key
            for path in shared.iterdir():
                os.link(path, folder / path.name)
            yield entry

    @property
    def _names(self) -> tuple[str, str]:
        return self._anchors.embedding_set.name, self._keypoints.embedding_set.name

    def _frames(self, position: int) -> Array:
        zoom = _zoom(self._keypoints.slides[position])
        return self._keypoints.vectors(position).places * np.array([zoom, zoom, zoom, 1], "f4")

    def _moved(self, vectors: Array, far: float, random: np.random.Generator) -> Array:
        return packed(unit_rows(vectors + far * random.choice(self._differences, len(vectors))))

    def _moved_anchors(
        self, position: int, rows: Array, far: float, random: np.random.Generator
    ) -> Arrays:
        key = self._anchors.shards[position].key
        real = self._files.read(key, "codes").astype(np.float32)
        moved = real[rows % len(real)] + far * random.choice(np.diff(real, axis=0), len(rows))
        codes = np.rint(moved).clip(-127, 127).astype(np.int8)
        return {"codes": codes, "basis": self._files.read(key, "basis")}

    def _entry(
        self, archive: Archive, name: str, model: SlideRecord, anchors: Arrays, keypoints: Arrays
    ) -> Entry:
        path, files = self._mosaic, archive._store.vectors
        slide = replace(
            model, path=str(path), file_stamp=file_stamp(path), width=SIDE, height=SIDE, mpp=MPP
        )
        members = (
            Member(name, files.write(anchors), len(anchors["codes"]), MPP),
            Member(name, files.write(keypoints), len(keypoints["frames"]), MPP),
        )
        return Entry(_renamed(slide, name), dict(zip(self._names, members, strict=True)))


def repeat_strangers(archive: Archive, times: int) -> None:
    """Make an archive so many times as large with links to its own files, which take no room.

    A search then does all the work of that size. Its answers mean less, as it meets exact twins.
    """
    store, sets = archive._store, archive._open_sets.for_search("dense")
    assert sets.locate is not None
    both, entries = (sets.similar, sets.locate), []
    strangers = [one for one in sets.similar.slides if one.slide_id.startswith("stranger-")]
    for turn in range(1, times):
        for slide in strangers:
            name, members = f"{slide.slide_id}-{turn}", {}
            for one in both:
                member = one.members.source[slide.slide_id]
                key = _digest(member.key, turn)
                (store.vectors.folder / key).symlink_to(member.key)
                members[one.embedding_set.name] = replace(member, slide_id=name, key=key)
            entries.append(Entry(_renamed(slide, name), members))
    store.catalog.add([], entries)
    for one in both:
        _repeat_segments(one, times)


def link_previews(archive: Archive, real: Archive) -> None:
    """Give distractors the thumbnails and masks of real slides, since a search reads them."""
    models = cycle(map(real._store.previews_of, records(real)))
    for slide, model in zip(records(archive), models, strict=False):
        for source, path in zip(model, archive._store.previews_of(slide), strict=True):
            if not path.exists():
                os.link(source, path)


def _repeat_segments(opened: OpenSet, times: int) -> None:
    folder = IndexFolder(opened.store.index_folder(opened.embedding_set))
    own = folder.read().segments

    def twin(segment: Segment, turn: int) -> Segment:
        name, files = _digest(segment.name, turn), []
        for file in segment.files:
            files.append(replace(file, name=name + Path(file.name).suffix))
            os.link(folder.path / file.name, folder.path / files[-1].name)
        keys = tuple(_digest(key, turn) for key in segment.keys)
        return replace(segment, name=name, keys=keys, files=tuple(files))

    folder.publish([*own, *(twin(segment, turn) for turn in range(1, times) for segment in own)])


def _grid(level: int) -> Array:
    steps = (np.arange(SIDE // (_STRIDE * level)) + 0.5) * _STRIDE * level
    x, y = (axis.ravel() for axis in np.meshgrid(steps, steps))
    return np.column_stack([x, y, np.full(len(x), level)]).astype(np.float32)


def _zoom(slide: SlideRecord) -> float:
    return working_mpp(slide) / MPP


def _renamed(slide: SlideRecord, name: str) -> SlideRecord:
    return replace(slide, slide_id=name, content_id=_digest(name), patient=name, generated=True)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
