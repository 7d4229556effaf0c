"""Label tables as people save them, read into labels for named slides."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange import cells, datasets
from engine.exchange.delimited import read_delimited
from engine.exchange.headers import column_name, columns_for, header_score
from engine.exchange.layout import Layout, find_layout
from engine.exchange.sheets import HEAD_ROWS, SAVE_AS, Line, Sheet, check_size, too_many_rows
from engine.limits import MAX_TABLE_ROWS, MPP_RANGE
from engine.naming import DASHES, is_missing
from engine.records.slides import SlideLabels
from engine.wording import some_cells, tally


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


@dataclass(frozen=True)
class _Block:
    """A sheet's header and the lines under it."""

    title: str
    header: tuple[str, ...]
    lines: list[Line]

    def place(self, line: Line) -> str:
        return f"row {line.number} of {self.title!r}" if self.title else f"row {line.number}"


def read_label_table(path: Path) -> LabelTable:
    """Read a CSV, TSV or xlsx table. Blanks and `NA` give no value; all but `mpp` is text."""
    blocks, notes = _choose_blocks(path, _read_sheets(path))
    header = blocks[0].header
    places = [block.place(line) for block in blocks for line in block.lines]
    grid = [row for block in blocks for row in _full_rows(path, block, len(header))]
    if not grid:
        raise SlideScoutError(f"{path}: has a header but no rows. Add a row for each slide.")
    if len(grid) > MAX_TABLE_ROWS:
        raise too_many_rows(path)
    layout = find_layout(path, datasets.clarified_header(header, grid), grid)
    _blank_missing_values(grid, layout)
    rows = [_label_row(place, row, layout) for place, row in zip(places, grid, strict=True)]
    _check_patients(path, rows)
    notes += [*layout.notes, *_notes_on_cells(places, grid, layout), *_notes_on_rows(rows, layout)]
    named = tuple(row for row in rows if row.names)
    return LabelTable(path.resolve(), named, tuple(notes), not layout.names)


def _choose_blocks(path: Path, sheets: Sequence[Sheet]) -> tuple[list[_Block], list[str]]:
    """The sheet with the best header, and every other sheet with the same header."""
    filled = [sheet for sheet in sheets if sheet.lines]
    if not filled:
        raise SlideScoutError(f"{path}: is empty. Add a header and a row for each slide.")
    blocks = [block for sheet in filled if (block := _find_block(sheet))]
    if not blocks:
        widest = max(filled[0].lines[:HEAD_ROWS], key=lambda line: len(line.cells))
        raise SlideScoutError(
            f"{path}: no header names the slides; row {widest.number} holds "
            f"{some_cells(widest.cells)}. Add a header row with a column called slide_id."
        )
    best = max(blocks, key=lambda block: (bool(block.lines), header_score(block.header)))
    chosen = [block for block in blocks if _same_header(block.header, best.header)]
    titles = [block.title for block in chosen]
    unread = [sheet.title for sheet in filled if sheet.title not in titles]
    return chosen, tally(unread, f"Read the sheet {some_cells(titles)}. Sheets not read")


def _find_block(sheet: Sheet) -> _Block | None:
    head = sheet.lines[:HEAD_ROWS]
    top = max(head, key=lambda line: (header_score(line.cells), -line.number))
    if header_score(top.cells):
        below = sheet.lines[head.index(top) + 1 :]
        lines = [line for line in below if not _same_header(line.cells, top.cells)]
        return _Block(sheet.title, top.cells + ("",) * (top.width - len(top.cells)), lines)
    for position, line in enumerate(head):
        if header := datasets.implied_header(line.cells):
            return _Block(sheet.title, header, sheet.lines[position:])
    return None


def _same_header(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(
        column_name(a) == column_name(b) for a, b in zip_longest(first, second, fillvalue="")
    )


def _full_rows(path: Path, block: _Block, width: int) -> Iterator[list[str]]:
    """A cell for each header. In a workbook, cells beyond the header are notes in the margin."""
    # Some programs end every row with a separator. One longer row has a value cut in two.
    widths = Counter(line.width for line in block.lines)
    widest = max(width, max(widths, key=lambda each: (widths[each], -each), default=0))
    headings = set(block.header) - {""}
    for line in block.lines:
        if not block.title and (len(line.cells) > width or line.width > widest):
            raise SlideScoutError(
                f"{path}, {block.place(line)}: has {line.width} cells under {width} headers "
                f"({some_cells(line.cells[-2:])}). Name every column, and put quotation marks "
                "round values that hold the separator."
            )
        if len(headings.intersection(line.cells)) > 1 and columns_for("slide", line.cells):
            raise SlideScoutError(
                f"{path}, {block.place(line)}: is a second header, with other columns. "
                "Save each table in a file of its own."
            )
        yield [*line.cells[:width], *[""] * (width - len(line.cells))]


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


def _label_row(place: str, row: Sequence[str], layout: Layout) -> LabelRow:
    given = {role: row[position] for role, position in layout.roles.items() if row[position]}
    columns = {name: row[position] for name, position in layout.others.items() if row[position]}
    if split := given.get("split"):
        columns["split"] = cells.parse_split(split) or split
    labels = SlideLabels(
        patient=given.get("patient"),
        site=given.get("site"),
        hospital=given.get("hospital"),
        label=given.get("label"),
        mpp=cells.parse_mpp(given.get("mpp", "")),
        columns=columns,
    )
    positions = layout.names or (layout.roles["patient"],)
    written = tuple(dict.fromkeys(row[position] for position in positions if row[position]))
    # A slide may be called NA, but beside another name NA means that there is no second one.
    names = tuple(name for name in written if not is_missing(name, "slide")) or written
    return LabelRow(place, names, datasets.completed(names[0], labels) if names else labels)


def _check_patients(path: Path, rows: Sequence[LabelRow]) -> None:
    for row in rows:
        if row.labels.patient and cells.has_lost_digits(row.labels.patient):
            raise SlideScoutError(
                f"{path}, {row.place}: the patient {row.labels.patient} has lost digits, so it "
                "could be several people. Format the original column as text, and save it again."
            )


def _notes_on_cells(
    places: Sequence[str], grid: Sequence[Sequence[str]], layout: Layout
) -> list[str]:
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
                for place, row in zip(places, grid, strict=True)
                if row[position] and parse(row[position]) is None
            ]
            notes += tally(unread, heading)
    return notes


def _notes_on_rows(rows: Sequence[LabelRow], layout: Layout) -> list[str]:
    notes = tally([row.place for row in rows if not row.names], "Rows skipped for want of an id")
    if layout.others and not any(row.labels.label for row in rows):
        notes.append(
            "No column gives a diagnosis: call it label, if there is one. Kept under their own "
            f"names: {some_cells(layout.others)}."
        )
    return notes


def _read_sheets(path: Path) -> list[Sheet]:
    """Every visible sheet of a table, whose kind is told from its content."""
    try:
        check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise SlideScoutError(f"{path}: {error.strerror}. Give the path of a table.") from error
    if content.startswith(b"PK\x03\x04"):
        from engine.exchange.workbooks import read_workbook  # openpyxl is slow to import.

        return read_workbook(path, content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise SlideScoutError(f"{path}: an old .xls workbook, or one with a password. {SAVE_AS}")
    return [read_delimited(path, content)]
