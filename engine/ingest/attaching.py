"""Giving imported features their slides' pixels, with nothing encoded."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.features import Layout
from engine.exchange.names import feature_stem
from engine.folders import Paths
from engine.ingest.encoding import open_section, save_previews
from engine.ingest.outcomes import failed, require_storable_name
from engine.ingest.patch_fit import misfit
from engine.ingest.scenes import scenes_of
from engine.naming import folded
from engine.pictures import is_in_place
from engine.records.slides import SlideRecord
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.identity import content_id, file_stamp
from engine.slides.opening import count_scenes
from engine.slides.tissue import Tissue
from engine.store.folder import Store


class SlideFiles:
    """The slides in some folders. `unmatched` lists the features that none is named after."""

    def __init__(self, store: Store, paths: Paths) -> None:
        found = find_slides(paths)
        if not found.files:
            raise SlideScoutError(found.refused[0].error)
        self.unmatched: list[str] = []
        self._store, self._taken = store, set[str]()
        self._refused = {folded(Path(bad.path).stem): bad.error for bad in found.refused}
        self._named: dict[str, list[Path]] = defaultdict(list)
        for path in found.files:
            self._named[folded(slide_stem(path))].append(path)

    def archived_slides(self, features: Path) -> list[SlideRecord]:
        """The archive's slides whose files are among those of the features' name."""
        found: list[SlideRecord] = []
        for path in self._named[folded(feature_stem(features))] if self._by_file else ():
            with suppress(SlideScoutError, OSError):  # It is reported when it is attached.
                found += self._by_file.get(content_id(path), ())
        return found

    def gives_another(self, features: Path, slide: SlideRecord) -> bool:
        """Whether the file of the features' name is not the one that this slide has."""
        is_given = slide.has_pixels and bool(self._named[folded(feature_stem(features))])
        return is_given and slide.content_id not in {
            one.content_id for one in self.archived_slides(features)
        }

    def attach(self, features: Path, slide: SlideRecord, layout: Layout) -> SlideRecord:
        """The slide with the file of the features' name, if there is one and it has no other."""
        store, name = self._store, folded(feature_stem(features))
        if slide.has_pixels:
            self._follow(slide, self._named[name])
            return slide
        if not self._named[name]:
            if name in self._refused:
                raise SlideScoutError(
                    f"{features}: its slide cannot be read. {self._refused[name]}"
                )
            self.unmatched.append(feature_stem(features))
            return slide
        attached, tissue = self._only_fit(features, slide, layout, self._named[name])
        owner = self._archived.get(attached.content_id)
        is_new = slide.content_id not in self._archived
        if attached.content_id in self._taken or (owner and not is_new):
            raise SlideScoutError(
                f"{features}: {store.path_of(attached)} is already the file of "
                f"{owner.slide_id if owner else 'other features'}. Remove one of the two."
            )
        self._taken.add(attached.content_id)
        save_previews(tissue, store.previews_of(attached))
        return owner or attached

    @cached_property
    def _archived(self) -> dict[str, SlideRecord]:
        """The slides by their content, before any is attached."""
        return {one.content_id: one for one in self._store.catalog.snapshot().slides.values()}

    @cached_property
    def _by_file(self) -> dict[str, list[SlideRecord]]:
        by_file = defaultdict(list)
        for slide in self._archived.values():
            if slide.has_pixels:
                by_file[slide.file_id].append(slide)
        return by_file

    def _only_fit(
        self, features: Path, slide: SlideRecord, layout: Layout, paths: list[Path]
    ) -> tuple[SlideRecord, Tissue]:
        """Namesakes in several folders, and a file's scenes, are told apart by their tissue."""
        fitting, faults = {}, []
        for path in paths:
            try:
                scenes = self._read(path, slide)
            except Exception as error:  # One slide, however it is broken, must not stop the rest.
                faults.append(f"its slide cannot be read. {failed(path, error).error}")
                continue
            for record, tissue in scenes:
                if not (cause := misfit(layout, record, tissue.mask)):
                    fitting[record.content_id] = record, tissue
                    continue
                remedy = "Check that they are this slide's, or import them without it."
                if layout.in_microns and record.mpp is None:
                    remedy = (
                        "They are in µm, and the slide states no scale: give it in a label table."
                    )
                faults.append(f"its patches do not lie on {path}: {cause}. {remedy}")
        if len(fitting) > 1 and len(paths) == 1:
            raise SlideScoutError(
                f"{features}: its patches fit {len(fitting)} scenes of {paths[0]}. Import them "
                "without it."
            )
        if len(fitting) > 1:
            raise SlideScoutError(
                f"{features}: {len(fitting)} slides of its name could be its own, such as "
                f"{paths[0]}. Give the folder that holds only that one."
            )
        if not fitting:
            raise SlideScoutError(f"{features}: {faults[0]}")
        return next(iter(fitting.values()))

    def _read(self, path: Path, slide: SlideRecord) -> list[tuple[SlideRecord, Tissue]]:
        require_storable_name(path)
        # Until now, its size was only that of its patches.
        whole = replace(self._at(slide, path), has_pixels=True, width=0, height=0)
        scenes = []
        for record in scenes_of(replace(whole, content_id=content_id(path)), count_scenes(path)):
            with open_section(path, record) as section:
                warnings = tuple(section.slide.warnings)
                scenes.append((replace(section.record, warnings=warnings), section.tissue))
        return scenes

    def _follow(self, slide: SlideRecord, paths: list[Path]) -> None:
        """Find a slide again that has moved since it was attached."""
        if not is_in_place(self._store, slide):
            for path in paths:
                if content_id(path) == slide.file_id:
                    self._store.catalog.edit({slide.slide_id: partial(self._at, path=path)})
                    return

    def _at(self, slide: SlideRecord, path: Path) -> SlideRecord:
        stored, trace = self._store.stored_path(path), slide.provenance
        former = tuple(one for one in (*trace.former_paths, slide.path) if one != stored)
        trace = replace(trace, former_paths=former)
        return replace(slide, path=stored, file_stamp=file_stamp(path), provenance=trace)
