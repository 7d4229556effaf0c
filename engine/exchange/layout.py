"""Deciding which column of a label table plays which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange import cells
from engine.exchange.headers import ROLES, column_name, columns_for, header_score
from engine.exchange.names import without_extension
from engine.naming import is_missing
from engine.records.slides import NAMED_COLUMNS
from engine.wording import some_cells

Rows = Sequence[Sequence[str]]
_RESERVED = (*NAMED_COLUMNS, "mpp", "split")


@dataclass(frozen=True)
class Layout:
    """Positions of the columns that name the slide, that play a role, and that are kept as text.

    With no `names`, the rows describe patients.
    """

    names: tuple[int, ...]
    roles: Mapping[str, int]
    others: Mapping[str, int]
    notes: tuple[str, ...]


def find_layout(path: Path, header: Sequence[str], rows: Rows) -> Layout:
    """Read the meaning of each column from its header and, where that misleads, its values."""
    names = columns_for("slide", header) or _file_name_columns(rows)
    notes = []
    if not names and not columns_for("patient", header):
        names = [_first_column_of_ids(path, header, rows)]
        notes.append(
            f"No header names the slides, so column {names[0] + 1} was taken as their ids."
        )
    unused = ["" if position in names else cell for position, cell in enumerate(header)]
    roles = {
        role: _only_column(path, role, found, header, rows)
        for role in ROLES
        if role != "slide" and (found := columns_for(role, unused))
    }
    if "split" in roles and not _is_split(header[roles["split"]], _values(rows, roles["split"])):
        del roles["split"]
    notes += _notice_hospitals(roles, header, rows)
    others = _other_columns(path, unused, set(roles.values()), rows)
    return Layout(tuple(names), roles, others, tuple(notes))


def _file_name_columns(rows: Rows) -> list[int]:
    return [
        position
        for position in range(len(rows[0]))
        if all(without_extension(row[position]) != row[position] for row in rows)
    ]


def _first_column_of_ids(path: Path, header: Sequence[str], rows: Rows) -> int:
    """The first column with values, if it has no other meaning and never repeats itself."""
    first = next((position for position in range(len(header)) if _values(rows, position)), 0)
    has_meaning = header_score([header[first]]) or column_name(header[first]) == "content_id"
    if has_meaning or len(_values(rows, first)) < len(rows):
        raise SlideScoutError(
            f"{path}: no column names the slides; the headers are {some_cells(header)}. "
            "Call the column of ids or file names slide_id."
        )
    return first


def _only_column(
    path: Path, meaning: str, positions: Sequence[int], header: Sequence[str], rows: Rows
) -> int:
    """The one column among `positions`, of which the others must be empty or its copies."""
    first, *rest = [position for position in positions if _values(rows, position)] or positions
    for other in rest:
        if any(row[first] != row[other] for row in rows):
            raise SlideScoutError(
                f"{path}: columns {first + 1} ({header[first]!r}) and {other + 1} "
                f"({header[other]!r}) could both be the {meaning}, and they differ. "
                "Rename or remove one."
            )
    return first


def _is_split(heading: str, values: set[str]) -> bool:
    return column_name(heading) == "split" or any(map(cells.parse_split, values))


def _notice_hospitals(roles: dict[str, int], header: Sequence[str], rows: Rows) -> list[str]:
    """Many cohorts call the contributing hospital `site`, which would wrongly narrow searches."""
    for position, heading in enumerate(header):
        if column_name(heading) != "site":
            continue
        values = sorted(value for value in _values(rows, position) if not is_missing(value, "site"))
        if not cells.are_hospitals(values):
            continue
        if roles.get("site") == position:
            del roles["site"]
        taken = roles.setdefault("hospital", position) == position
        return [
            f"Column {heading!r} seems to hold hospitals ({some_cells(values)}), so it was "
            f"{'read as the hospital' if taken else 'kept as site_2'}. "
            "Rename it 'organ' if it is the anatomical site."
        ]
    return []


def _other_columns(path: Path, header: Sequence[str], used: set[int], rows: Rows) -> dict[str, int]:
    positions: dict[str, list[int]] = {}
    for position, heading in enumerate(header):
        name = column_name(heading)
        if name and position not in used:
            positions.setdefault(f"{name}_2" if name in _RESERVED else name, []).append(position)
    return {
        name: _only_column(path, f"column {name}", found, header, rows)
        for name, found in positions.items()
    }


def _values(rows: Rows, position: int) -> set[str]:
    return {row[position] for row in rows} - {""}
