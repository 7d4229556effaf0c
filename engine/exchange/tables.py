"""Label tables as people save them, read into labels for named slides."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange import cells, datasets
from engine.exchange.delimited import read_delimited
from engine.exchange.headers import column_name, columns_for, header_score, is_diagnosis
from engine.exchange.layout import Layout, find_layout
from engine.exchange.sheets import HEAD_ROWS, SAVE_AS, Line, Sheet, check_extent, check_size
from engine.limits import MPP_RANGE
from engine.naming import DASHES, folded, is_missing
from engine.notes import Note, Remedy
from engine.records.slides import SlideLabels
from engine.records.tables import COLUMN_ROLES, Columns
from engine.wording import some_cells, tally

_NO_TABLE = {
    rb"\x1f\x8b": "is packed. Unpack it, and give the table in it, such as clinical.tsv.",
    rb'\s*(\[\s*)?\{\s*"': "is JSON. Download the table as TSV.",
    rb"(?i)\W*<(\?xml|html|table|!doctype)": f"is a web page or XML. Open it in Excel. {SAVE_AS}",
}


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One row: where it stands, each name it gives its slide, and its values."""

    place: str
    names: tuple[str, ...]
    labels: SlideLabels


@dataclass(frozen=True)
class LabelTable:
    """The rows of a table, and notes on how it was read. Rows `by_patient` name patients."""

    path: Path
    rows: tuple[LabelRow, ...]
    notes: tuple[str, ...] = ()
    by_patient: bool = False
    labels_are_diagnoses: bool = False
    read_at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Grid:
    """A table's header and rows, before any column has a role."""

    path: Path
    header: tuple[str, ...]
    rows: datasets.Rows
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Block:
    """A sheet's header and the lines under it."""

    title: str
    header: tuple[str, ...]
    lines: list[Line]


def read_label_table(path: Path, columns: Columns | None = None) -> LabelTable:
    """Read a CSV, TSV or Excel table. Blanks and `NA` give no value; all but `mpp` is text."""
    return label_table(read_grid(path, columns or {}), columns or {})


def read_grid(path: Path, chosen: Columns) -> Grid:
    """The sheet with the best header, and every other sheet with the same header."""
    if unknown := sorted(chosen.keys() - set(COLUMN_ROLES)):
        raise SlideScoutError(f"{unknown[0]!r} is no role. Use one of {', '.join(COLUMN_ROLES)}.")
    filled = [sheet for sheet in _read_sheets(path) if sheet.lines]
    if not filled:
        raise SlideScoutError(f"{path}: is empty. Add a header and a row for each slide.")
    blocks = [_find_block(sheet, chosen) for sheet in filled]
    best = max(blocks, key=lambda block: (bool(block.lines), _header_fit(block.header, chosen)))
    read = [block for block in blocks if _same_header(block.header, best.header)]
    rows = dict(row for block in read for row in _full_rows(path, block, len(best.header)))
    rows = datasets.without_definitions(rows)
    if not rows:
        raise SlideScoutError(f"{path}: has a header but no rows. Add a row for each slide.")
    check_extent(path, len(rows), 0, spare=0)
    titles = [block.title for block in read]
    unread = [sheet.title for sheet in filled if sheet.title not in titles]
    notes = tally(unread, f"Read the sheet {some_cells(titles)}. Sheets not read")
    header = _distinct(best.header, rows)
    return Grid(path, *datasets.a_row_a_slide(header, rows), tuple(notes))


def layout_of(grid: Grid, chosen: Columns) -> Layout:
    """The roles of the columns: as chosen, as a known dataset has them, or else by header."""
    known = datasets.known_columns(grid.header, grid.rows).items()
    unchosen = {
        role: h for role, h in known if not h or folded(h) not in map(folded, chosen.values())
    }
    return find_layout(grid.path, grid.header, [*grid.rows.values()], {**unchosen, **chosen})


def label_table(grid: Grid, chosen: Columns) -> LabelTable:
    """Each row's labels. A doubt about whose they are stops this, and any other is a note."""
    layout = layout_of(grid, chosen)
    if doubt := layout.doubts.get("patient") or layout.doubts.get("slide"):
        raise SlideScoutError(f"{grid.path}: {doubt.cause}", doubt.remedy)
    _blank_missing_values([*grid.rows.values()], layout)
    stated = {place: _labels(row, layout) for place, row in grid.rows.items()}
    if not layout.names and datasets.is_gdc(grid.header):
        stated = datasets.a_diagnosis_a_case(stated)
    has_label = "label" in {*layout.roles, *layout.doubts, *chosen}
    diagnoses = "label" in layout.roles and is_diagnosis(grid.header[layout.roles["label"]])
    rows, nameless = [], []
    for place, labels in stated.items():
        if labels.patient and cells.has_lost_digits(labels.patient):
            raise SlideScoutError(
                f"{grid.path}, {place}: the patient {labels.patient} has lost digits, so it "
                "could be several people. Format the original column as text, and save it again."
            )
        if names := _names(grid.rows[place], layout):
            whole = datasets.completed(names, labels, has_label=has_label, is_diagnosis=diagnoses)
            rows.append(LabelRow(place, names, whole))
        else:
            nameless.append(place)
    notes = [*grid.notes, *layout.doubts.values(), *_notes_on_cells(grid, layout)]
    notes += tally(nameless, "Rows skipped for want of an id")
    if layout.others and not has_label and not any(row.labels.label for row in rows):
        kept = (
            f"No column gives a diagnosis. Kept under their own names: {some_cells(layout.others)}."
        )
        notes.append(Note(kept, Remedy.CHOOSE_COLUMN))
    return LabelTable(grid.path.resolve(), tuple(rows), tuple(notes), not layout.names, diagnoses)


def _distinct(header: Sequence[str], rows: datasets.Rows) -> tuple[str, ...]:
    """Headings by which any column can be chosen, even one that has none or shares it."""
    names = []
    for at, heading in enumerate(header):
        if not heading:
            names.append(f"(column {at + 1})" if any(row[at] for row in rows.values()) else "")
        else:
            times = header[:at].count(heading)
            names.append(f"{heading} ({times + 1})" if times else heading)
    return tuple(names)


def _header_fit(row: Sequence[str], chosen: Columns) -> tuple[int, int, int]:
    """A row that has no known heading is likelier to be the header the wider it is."""
    wanted, score = {*map(column_name, chosen.values())} - {""}, header_score(row)
    return len(wanted.intersection(map(column_name, row))), score, 0 if score else len(row)


def _find_block(sheet: Sheet, chosen: Columns) -> _Block:
    head = sheet.lines[:HEAD_ROWS]
    top = max(head, key=lambda line: _header_fit(line.cells, chosen))
    for position, line in enumerate(() if header_score(top.cells) else head):
        if header := datasets.implied_header(line.cells):
            return _Block(sheet.title, header, sheet.lines[position:])
    below = sheet.lines[head.index(top) + 1 :]
    lines = [line for line in below if not _same_header(line.cells, top.cells)]
    return _Block(sheet.title, top.cells + ("",) * (top.width - len(top.cells)), lines)


def _same_header(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(
        column_name(a) == column_name(b) for a, b in zip_longest(first, second, fillvalue="")
    )


def _full_rows(path: Path, block: _Block, width: int) -> Iterator[tuple[str, list[str]]]:
    """A cell for each header. In a workbook, cells beyond the header are notes in the margin."""
    # Some programs end every row with a separator. One longer row has a value cut in two.
    widths = Counter(line.width for line in block.lines)
    widest = max(width, max(widths, key=lambda each: (widths[each], -each), default=0))
    headings = set(block.header) - {""}
    for line in block.lines:
        place = f"row {line.number} of {block.title!r}" if block.title else f"row {line.number}"
        if not block.title and (len(line.cells) > width or line.width > widest):
            raise SlideScoutError(
                f"{path}, {place}: has {line.width} cells under {width} headers "
                f"({some_cells(line.cells[-2:])}). Name every column, and put quotation marks "
                "round values that hold the separator."
            )
        if len(headings.intersection(line.cells)) > 1 and columns_for("slide", line.cells):
            raise SlideScoutError(
                f"{path}, {place}: is a second header, with other columns. "
                "Save each table in a file of its own."
            )
        yield place, [*line.cells[:width], *[""] * (width - len(line.cells))]


def _blank_missing_values(grid: Sequence[list[str]], layout: Layout) -> None:
    """Make `NA` and its kin blank. A dash in a column of plus signs is a negative result."""
    for column, position in (*layout.roles.items(), *layout.others.items()):
        values = {row[position] for row in grid}
        missing = {value for value in values if is_missing(value, column)}
        if not any(map(cells.is_plus, values)):
            missing |= DASHES
        for row in grid:
            if row[position] in missing:
                row[position] = ""


def _labels(row: Sequence[str], layout: Layout) -> SlideLabels:
    given = {role: row[position] for role, position in layout.roles.items() if row[position]}
    columns = {name: row[position] for name, position in layout.others.items() if row[position]}
    if split := given.get("split"):
        columns["split"] = cells.parse_split(split) or split
    return SlideLabels(
        patient=given.get("patient"),
        site=given.get("site"),
        hospital=given.get("hospital"),
        label=given.get("label"),
        mpp=cells.parse_mpp(given.get("mpp", "")),
        columns=columns,
    )


def _names(row: Sequence[str], layout: Layout) -> tuple[str, ...]:
    positions = layout.names or (layout.roles["patient"],)
    written = tuple(dict.fromkeys(row[position] for position in positions if row[position]))
    # A slide may be called NA, but beside another name NA means that there is no second one.
    return tuple(name for name in written if not is_missing(name, "slide")) or written


def _notes_on_cells(grid: Grid, layout: Layout) -> list[str]:
    low, high = MPP_RANGE
    checks = (
        ("mpp", cells.parse_mpp, f"Scales left out, as they are not {low} to {high:g} µm/px"),
        ("split", cells.parse_split, "Splits that are not train, val or test"),
    )
    notes = []
    for role, parse, heading in checks:
        if (position := layout.roles.get(role)) is not None:
            unread = [
                f"{row[position]!r} in {place}"
                for place, row in grid.rows.items()
                if row[position] and parse(row[position]) is None
            ]
            notes += tally(unread, heading)
    return notes


def _read_sheets(path: Path) -> list[Sheet]:
    """Every visible sheet of a table, whose kind is told from its content."""
    try:
        check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise SlideScoutError(f"{path}: {error.strerror}. Give the path of a table.") from error
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from engine.exchange.workbooks import read_workbook  # openpyxl is slow to import.

        return read_workbook(path, content)
    for start, problem in _NO_TABLE.items():
        if re.match(start, content):
            raise SlideScoutError(f"{path}: {problem}")
    return [read_delimited(path, content)]
