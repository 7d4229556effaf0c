"""Whose slide is this file? Identity is content, and labels stay with the content they were for."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.matching import LabelMatch, is_given_for, match_labels
from engine.exchange.names import parse_name
from engine.exchange.tables import LabelRow, LabelTable
from engine.ingest.labels import save_match, with_match, with_name_labels
from engine.ingest.outcomes import failed, require_storable_name
from engine.ingest.rereading import reread
from engine.ingest.scenes import beside, is_resaved, scenes_of
from engine.naming import folded
from engine.pictures import is_in_place
from engine.progress import OnProgress, Progress
from engine.records.slides import FileResult, SlideRecord
from engine.slides.identity import content_id, file_stamp
from engine.slides.opening import count_scenes
from engine.store.folder import Store
from engine.store.slide_rows import claim_id
from engine.wording import some_of, tally

Likeness = Callable[[SlideRecord, Path], bool]
_Place = tuple[Path, int]
"""A file, and a scene in it."""

_JOINED = "Joined by name to the archive's slide; to part them, remove it and add each with a table"
_APART = (
    "Not joined to the archive's slide of their name, as it may be another; "
    "to join them, remove the new slide and add it with a table that gives that patient"
)
_RUNNING_NUMBER = re.compile(
    r"(?i)(slide|image|img|scan|sample|section|[a-z])?[ _-]?\d{1,4}([ _-]?[a-z]{1,3})?"
)
"""Such as `1`, `A1`, `1_HE` or `slide_012`. A slide's features mostly lie in another folder, so a
name with any other word in it is trusted."""


@dataclass(frozen=True)
class FileKind:
    """What differs between slide files and feature files, in telling whose they are.

    A file `is_resaved` if it shows the same as the slide that had its path. It `may_join` the one
    slide of its name, as features join pixels.
    """

    has_pixels: bool
    stem: Callable[[Path], str]
    is_resaved: Likeness
    may_join: Likeness


@dataclass(frozen=True)
class Arrival:
    """A file and its slide's record. If the file is new to the slide, it `succeeds` another."""

    path: Path
    slide: SlideRecord
    succeeds: str | None = None
    is_copy: bool = False


@dataclass
class Identified:
    """What became of a run's files."""

    arrivals: list[Arrival] = field(default_factory=list)
    failures: list[FileResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def identify(
    store: Store,
    paths: Sequence[Path],
    kind: FileKind,
    table: LabelTable | None,
    asked_at: float,
    on_progress: OnProgress,
    joined: Mapping[Path, str] | None = None,
) -> Identified:
    """Find each file's slide, and bring the catalog's paths and labels up to date on the way.

    The table also came with the files `joined`, whose slides' ids are known already.
    """
    found = Identified()
    files = _fingerprints(store, paths, kind, found, on_progress)
    found.notes += reread(store, ((path, file) for (path, _), file in files.items()), on_progress)
    archived = list(store.catalog.snapshot().slides.values())
    contents = {at: {file.content_id, file.file_id} for at, file in files.items()}
    unknown = set().union(*contents.values()) - {slide.content_id for slide in archived}
    if gone := store.catalog.removed_since(asked_at, unknown):
        files = {at: file for at, file in files.items() if gone.isdisjoint(contents[at])}
        found.notes.append(f"Slides left out, as they have been removed since: {len(gone):,}.")
    resaved = _follow_files(store, files, kind, found.notes)

    now = store.catalog.snapshot().slides
    archived = list(now.values())
    namer = _Namer(store, archived, kind, table, resaved)
    found.arrivals = namer.arrivals(files)
    found.arrivals += [Arrival(at, now[one]) for at, one in (joined or {}).items() if one in now]
    found.notes += [note for why, names in namer.joins.items() for note in tally(names, why)]
    if table is not None:
        match = _match(store, table, archived, found.arrivals)
        found.notes += [*match.notes, *save_match(store, match, "index")]
        found.arrivals = [
            replace(one, slide=with_match(one.slide, match, "index")) for one in found.arrivals
        ]
    return found


def _fingerprints(
    store: Store, paths: Sequence[Path], kind: FileKind, found: Identified, report: OnProgress
) -> dict[_Place, SlideRecord]:
    """The record that each file, or each of its scenes, would have as a new slide."""
    archived = store.catalog.snapshot().slides.values()
    by_path = {slide.path: slide for slide in archived}
    counts = {one.file_id: one.provenance.scenes for one in archived if one.provenance.scenes}
    files: dict[_Place, SlideRecord] = {}
    for number, path in enumerate(paths):
        report(Progress(number / len(paths), f"Checking {path.name}"))
        stored = store.stored_path(path)
        try:
            require_storable_name(path)
            stamp, before = file_stamp(path), by_path.get(stored)
            same = before is not None and before.file_stamp == stamp
            content = before.file_id if before and same else content_id(path)
        except (SlideScoutError, OSError) as error:
            found.failures.append(failed(path, error))
            continue
        if kind.has_pixels and content not in counts:
            # A bad file stays uncounted, and is reported when it is encoded.
            with suppress(Exception):
                counts[content] = count_scenes(path)
        whole = SlideRecord(kind.stem(path), stored, content, kind.has_pixels, file_stamp=stamp)
        files |= {(path, one.scene): one for one in scenes_of(whole, counts.get(content, 0))}
    return files


def _by_content(files: Mapping[_Place, SlideRecord]) -> dict[str, list[_Place]]:
    """The original first: a copy's name is longer, as in `X - Copy` and `X (1)`."""
    twins = defaultdict(list)
    for place in sorted(files, key=lambda place: len(files[place].slide_id)):
        twins[files[place].content_id].append(place)
    return twins


def _follow_files(
    store: Store, files: Mapping[_Place, SlideRecord], kind: FileKind, notes: list[str]
) -> dict[str, str]:
    """Follow slides that moved, and set aside those whose path now holds something else.

    Returns the id of each slide that was only saved anew, by its new content.
    """
    archived, twins = store.catalog.snapshot().slides.values(), _by_content(files)
    at: dict[str, list[_Place]] = defaultdict(list)
    for place in files:
        at[files[place].path].append(place)
    known = {slide.content_id for slide in archived}
    places, resaved, moved, displaced = {}, {}, [], []
    # By file, since a slide may be the whole of a file that is now known to have scenes.
    by_file: dict[str, dict[str, SlideRecord]] = defaultdict(dict)
    for place in (place for same in twins.values() for place in same):
        by_file[files[place].file_id][files[place].path] = files[place]
    for slide in archived:
        own = list(by_file.get(slide.file_id, {}).values())
        usurpers = at.get(slide.path.removesuffix(_set_aside(slide)), [])
        file = by_file.get(slide.file_id, {}).get(slide.path)
        if file is None and own:
            file = slide if is_in_place(store, slide) else own[0]
            moved += [slide.slide_id] * (file is not slide)
        elif file is None and usurpers:
            new = [one for one in usurpers if files[one].content_id not in known]
            new.sort(key=lambda place: place[1] != slide.scene)
            if same := next((one for one in new if _is_resaved(store, kind, slide, one)), None):
                resaved[files[same].content_id] = slide.slide_id
                known.add(files[same].content_id)
            elif not slide.path.endswith(_set_aside(slide)):
                file = replace(slide, path=slide.path + _set_aside(slide))
                displaced.append(slide.slide_id)
        if file and (placed := _placed(slide, file, [one.path for one in own])) != slide:
            places[slide.slide_id] = partial(_placed, file=placed, copies=placed.provenance.copies)
    store.catalog.edit(places)
    if moved:
        notes.append(f"Found {some_of(moved)} at a new path.")
    if displaced:
        notes.append(
            f"Another file has taken the place of {some_of(displaced)}, and is a slide of its own. "
            "The earlier slide keeps its labels; remove it if it is no longer wanted."
        )
    return resaved


def _is_resaved(store: Store, kind: FileKind, slide: SlideRecord, place: _Place) -> bool:
    path, scene = place
    return is_resaved(store, slide, path, scene) if scene else kind.is_resaved(slide, path)


def _set_aside(slide: SlideRecord) -> str:
    """Ends the path of a slide that was overwritten, so that nothing opens the new file for it."""
    return f" (earlier content, {slide.content_id[:8]})"


def _placed(slide: SlideRecord, file: SlideRecord, copies: Sequence[str] = ()) -> SlideRecord:
    """The slide at that file's path, remembering where it was."""

    def others(*paths: str) -> tuple[str, ...]:
        return tuple(path for path in dict.fromkeys(paths) if path != file.path)

    trace = slide.provenance
    former = others(*trace.former_paths, slide.path.removesuffix(_set_aside(slide)))
    trace = replace(trace, former_paths=former, copies=others(*trace.copies, *copies))
    return replace(slide, path=file.path, file_stamp=file.file_stamp, provenance=trace)


class _Namer:
    """Gives new content its slide. Ids are settled here, whichever worker ends first."""

    def __init__(
        self,
        store: Store,
        archived: Sequence[SlideRecord],
        kind: FileKind,
        table: LabelTable | None,
        resaved: Mapping[str, str],
    ) -> None:
        self.joins: dict[str, list[str]] = {_JOINED: [], _APART: []}
        self._store, self._kind = store, kind
        by_id = {slide.slide_id: slide for slide in archived}
        self._known = {slide.content_id: slide for slide in archived}
        self._resaved = {content: by_id[slide_id] for content, slide_id in resaved.items()}
        self._taken = {folded(slide_id) for slide_id in by_id}
        self._used_paths = {path for slide in archived for path in slide.provenance.other_paths}
        self._namesakes: dict[str, list[SlideRecord]] = defaultdict(list)
        for slide in archived:
            stems = (parse_name(path).stem for path in (slide.path, *slide.provenance.other_paths))
            # Of a file's scenes, the one that has its name answers to it.
            is_named = slide.slide_id == slide.file_slide_id
            for name in {slide.slide_id, *(stems if is_named else ())}:
                self._namesakes[name].append(slide)
        self._scenes: dict[str, list[SlideRecord]] = defaultdict(list)
        for slide in archived:
            self._scenes[slide.file_id].append(slide)
        self._rows: dict[str, list[LabelRow]] = defaultdict(list)
        for row in table.rows if table else ():
            for name in row.names:
                self._rows[parse_name(name).route[-1]].append(row)

    def arrivals(self, files: Mapping[_Place, SlideRecord]) -> list[Arrival]:
        twins, arrivals = _by_content(files), []
        named = {(files[first].slide_id, files[first].file_id) for first, *_ in twins.values()}
        names = Counter(name for name, _ in named)

        def known_first(places: list[_Place]) -> tuple[Path, bool, int]:
            (path, scene), content = places[0], files[places[0]].content_id
            return path, content not in self._known and content not in self._resaved, scene

        for places in sorted(twins.values(), key=known_first):
            (path, _), *copies = places
            file = files[places[0]]
            if slide := self._known.get(file.content_id):
                arrivals += [
                    Arrival(at[0], slide, is_copy=files[at].path != slide.path) for at in places
                ]
                continue
            first = self._arrival(path, file, alone=names[file.slide_id] == 1)
            slide = _placed(first.slide, first.slide, [files[at].path for at in copies])
            self._scenes[slide.file_id].append(slide)
            arrivals.append(replace(first, slide=slide))
            arrivals += [Arrival(copy, slide, is_copy=True) for copy, _ in copies]
        return arrivals

    def _arrival(self, path: Path, file: SlideRecord, *, alone: bool) -> Arrival:
        before = self._resaved.get(file.content_id)
        if before is None and file.scene and (others := self._scenes[file.file_id]):
            slide = beside(file, others)
            if file.scene == 1 and folded(slide.file_slide_id) not in self._taken:
                slide = replace(slide, slide_id=slide.file_slide_id)
            return Arrival(path, replace(slide, slide_id=claim_id(slide.slide_id, self._taken)))
        if (
            before is None
            and alone
            and (before := self._to_join(path, file))
            and not file.has_pixels
        ):
            return Arrival(path, before)
        if before:
            slide = replace(_placed(before, file), content_id=file.content_id)
            trace = replace(slide.provenance, scenes=file.provenance.scenes)
            slide = replace(slide, has_pixels=file.has_pixels, provenance=trace)
            if file.has_pixels and not before.has_pixels:  # Its size was only that of its patches.
                slide = replace(slide, width=0, height=0)
            return Arrival(path, slide, before.content_id)
        if file.path in self._used_paths:
            slide = replace(file, provenance=replace(file.provenance, replaced_another=True))
        else:
            slide = with_name_labels(file)
        return Arrival(path, replace(slide, slide_id=claim_id(file.slide_id, self._taken)))

    def _to_join(self, path: Path, file: SlideRecord) -> SlideRecord | None:
        """The one slide of the file's name, unless there is reason to take it for another."""
        namesakes = self._namesakes.get(file.slide_id, ())
        if len(namesakes) != 1 or file.path in self._used_paths:
            return None
        slide, rows = namesakes[0], self._rows.get(folded(file.slide_id), ())
        said = {is_given_for(row, slide) for row in rows}
        # Every batch has a slide 1 and a block A1, so such a name alone must not pass labels on.
        unproven = (
            _RUNNING_NUMBER.fullmatch(file.slide_id)
            and (slide.patient or slide.label)
            and self._store.path_of(slide).parent != path.resolve().parent
            and True not in said
        )
        fits = self._kind.may_join(slide, path)
        joins = fits and False not in said and not unproven
        if fits or slide.has_pixels != file.has_pixels:
            self.joins[_JOINED if joins else _APART].append(file.slide_id)
        return slide if joins else None


def _match(
    store: Store, table: LabelTable, archived: Sequence[SlideRecord], arrivals: Sequence[Arrival]
) -> LabelMatch:
    slides = {slide.slide_id: slide for slide in archived}
    run: dict[str, list[Path]] = defaultdict(list)
    for arrival in arrivals:
        slides[arrival.slide.slide_id] = arrival.slide
        run[arrival.slide.slide_id] += [arrival.path, arrival.path.resolve()]
    return match_labels(table, list(slides.values()), store.folder, dict(run))
