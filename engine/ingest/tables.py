"""`Archive.tables`: reading a label table as the user has chosen, trying it, and undoing it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.feature_discovery import find_feature_files
from engine.exchange.matching import CONTENT_COLUMN, match_labels
from engine.exchange.tables import Grid, LabelTable, label_table, layout_of, read_grid
from engine.folders import Paths, as_paths
from engine.ingest.folder_labels import folder_table
from engine.ingest.labels import save_match, with_name_labels
from engine.ingest.undoing import forgetting, step_of, undone
from engine.naming import folded
from engine.notes import Note, Remedy
from engine.pictures import is_in_place, open_indexed
from engine.records.slides import SlideRecord
from engine.records.tables import AppliedTable, Columns, TablePreview
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.identity import content_id
from engine.store.column_choices import forget_columns, remember_columns, remembered_columns
from engine.store.folder import Store
from engine.store.slide_rows import claim_id

_ROWS_SHOWN = 5


class Tables:
    """`columns` gives the header that plays a role, such as `{"hospital": "site"}`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def files(self, paths: Paths, *, features: bool = False) -> list[Path]:
        """The slide files, or feature files, that adding those paths would take."""
        return (find_feature_files if features else find_slides)(paths).files

    def preview(
        self,
        table: str | Path,
        *,
        columns: Columns | None = None,
        files: Sequence[Path] | None = None,
    ) -> TablePreview:
        """What a table would do to the archive's slides, or to `files` that are yet to be added."""
        grid, chosen = _read(self._store, table, columns)
        layout = layout_of(grid, chosen)
        roles = {"slide": layout.names[0], **layout.roles} if layout.names else layout.roles
        shown = TablePreview(
            grid.header,
            tuple(map(tuple, islice(grid.rows.values(), _ROWS_SHOWN))),
            len(grid.rows),
            {role: grid.header[at] for role, at in roles.items()},
            len(self._store.catalog.snapshot().slides if files is None else files),
        )
        try:
            read = label_table(grid, chosen)
        except SlideScoutError as error:
            return replace(shown, problem=str(error).replace(str(grid.path), grid.path.name))
        slides, run = _slides_for(self._store, read, files)
        match = match_labels(read, slides, self._store.folder, run)
        if run is not None:
            return replace(shown, matched=len(run.keys() & match.labels), notes=match.notes)
        changes = save_match(self._store, match, "table", only_try=True)
        return replace(shown, matched=len(match.labels), notes=(*changes, *match.notes))

    def preview_folders(self, paths: Paths, files: Sequence[Path], pattern: str) -> tuple[str, ...]:
        """Notes on the labels that the folders of those `files` would give."""
        table = folder_table(files, as_paths(paths), pattern)
        return table.notes if table else ()

    def last(self) -> AppliedTable | None:
        """The table that would be undone next, if there is one."""
        slides = self._store.catalog.snapshot().slides.values()
        counts = Counter(at for s in slides for at in {one.applied_at for one in s.provenance.undo})
        return AppliedTable(*max(counts.items())) if counts else None


def check_table(store: Store, table: str | Path) -> None:
    """Refuse a table that cannot be applied as it is."""
    label_table(*_read(store, table, None))


def take_table(
    store: Store, table: str | Path | None, columns: Columns | None
) -> LabelTable | None:
    """Read a table that is about to be applied, and remember the columns chosen for it."""
    if not table:
        if columns:
            raise SlideScoutError("Columns were chosen, but there is no table. Give the table too.")
        return None
    grid, chosen = _read(store, table, columns)
    read = label_table(grid, chosen)
    if chosen != remembered_columns(store.catalog.snapshot().settings, grid.header):
        remember_columns(store.database, grid.header, chosen, read.read_at)
    return read


def take_labels(
    store: Store,
    paths: Paths,
    table: str | Path | None,
    columns: Columns | None,
    folders_as: str | None,
    *,
    features: bool = False,
) -> LabelTable | None:
    """The labels that come with some files: a table, or the names of their folders."""
    if folders_as is None:
        return take_table(store, table, columns)
    if table or columns:
        raise SlideScoutError(
            "Labels come from a table or from folders, not both at once. "
            "Add the slides with their folders, and then apply the table."
        )
    return folder_table(Tables(store).files(paths, features=features), as_paths(paths), folders_as)


def apply_table(store: Store, table: str | Path, columns: Columns | None) -> list[str]:
    """Label the archive's slides, and return notes on what matched."""
    if (read := take_table(store, table, columns)) is None:
        raise SlideScoutError("No table was named. Give the path of one.")
    slides = list(store.catalog.snapshot().slides.values())
    match = match_labels(read, slides, store.folder)
    changes = save_match(store, match, "table")
    store.database.keep_copy()
    summary = f"{Path(table).name} matched {len(match.labels):,} of {len(slides):,} slides."
    return [summary, *match.notes, *changes]


def undo_table(store: Store) -> str:
    """Take back the last table that changed anything, and say so."""
    if (last := Tables(store).last()) is None:
        raise SlideScoutError("No table is left to undo. To change a label, edit its slide.")
    edits = {
        slide.slide_id: partial(_undone, at=last.applied_at, mpp=_own_scale(store, slide, last))
        for slide in store.catalog.snapshot().slides.values()
        if step_of(slide, last.applied_at)
    }
    store.catalog.edit(edits)
    forget_columns(store.database, last.applied_at)
    store.database.keep_copy()
    return f"The last table is undone. Slides that have their earlier labels again: {len(edits):,}."


def forget_patients(store: Store, leaving: Sequence[SlideRecord]) -> None:
    """A patient whose last slide is removed is not kept as another slide's former patient."""
    slides, gone = store.catalog.snapshot().slides.values(), {s.slide_id for s in leaving}
    staying = [slide for slide in slides if slide.slide_id not in gone]
    patients = {folded(s.patient) for s in leaving} - {"", *(folded(s.patient) for s in staying)}
    forget = partial(forgetting, patients=patients)
    store.catalog.edit({s.slide_id: forget for s in staying if patients and forget(s) != s})


def _read(store: Store, table: str | Path, columns: Columns | None) -> tuple[Grid, Columns]:
    """The table's cells, and the choices for it: those given, over those remembered."""
    given = {folded(role): heading or "" for role, heading in (columns or {}).items()}
    grid = read_grid(Path(table).expanduser(), given)
    taken = {*map(folded, given.values())} - {""}
    before = remembered_columns(store.catalog.snapshot().settings, grid.header)
    kept = {role: h for role, h in before.items() if role not in given and folded(h) not in taken}
    if kept:
        listed = ", ".join(f"{role} is {repr(h) if h else 'unset'}" for role, h in kept.items())
        note = Note(f"As was chosen for these headers before, {listed}.", Remedy.CHOOSE_AGAIN)
        grid = replace(grid, notes=(*grid.notes, note))
    return grid, kept | given


def _slides_for(
    store: Store, table: LabelTable, files: Sequence[Path] | None
) -> tuple[list[SlideRecord], dict[str, list[Path]] | None]:
    """The archive's slides with stand-ins for new files, and the files of each."""
    slides = list(store.catalog.snapshot().slides.values())
    if files is None:
        return slides, None
    by_path, taken = {s.path: s for s in slides}, {folded(s.slide_id) for s in slides}
    by_content = any(CONTENT_COLUMN in row.labels.columns for row in table.rows)
    run = {}
    for file in files:
        stored = store.stored_path(file)
        if (slide := by_path.get(stored)) is None:
            name = slide_stem(file)
            slide = with_name_labels(SlideRecord(claim_id(name, taken), stored, stored))
            with suppress(SlideScoutError, OSError):  # A bad file is reported when it is added.
                slide = replace(slide, content_id=content_id(file)) if by_content else slide
            slides.append(slide)
        run[slide.slide_id] = [file, file.resolve()]
    return slides, run


def _own_scale(store: Store, slide: SlideRecord, table: AppliedTable) -> float | None:
    """A table that came with a new file gave the scale before the file's own was read."""
    scale = step_of(slide, table.applied_at).get("mpp")
    if not (scale and scale.source == "unknown" and slide.has_pixels and is_in_place(store, slide)):
        return None
    with open_indexed(store, slide) as opened:
        return opened.mpp


def _undone(slide: SlideRecord, at: float, mpp: float | None) -> SlideRecord:
    slide = undone(slide, at)
    return replace(slide, mpp=mpp, mpp_source="file") if mpp and slide.mpp is None else slide
