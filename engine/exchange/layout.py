"""Deciding which column of a label table plays which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange import cells
from engine.exchange.headers import column_name, columns_for, may_be_hospital, stored_name
from engine.exchange.names import without_extension
from engine.naming import is_missing
from engine.notes import Note, Remedy
from engine.records.tables import COLUMN_ROLES, Columns
from engine.wording import some_cells

Rows = Sequence[Sequence[str]]

_MOST_LISTED = 12


@dataclass(frozen=True)
class Layout:
    """Positions of the columns that name the slide, that play a role, and that are kept as text.

    With no `names`, the rows describe patients. `doubts` says why a role is unset.
    """

    names: tuple[int, ...]
    roles: Mapping[str, int]
    others: Mapping[str, int]
    doubts: Mapping[str, Note]


def find_layout(path: Path, header: Sequence[str], rows: Rows, chosen: Columns) -> Layout:
    """Roles that are not `chosen` go by headers. Values can cast doubt on one, but give none."""
    roles = {role: _position(path, role, text, header) for role, text in chosen.items() if text}
    free = ["" if at in roles.values() else heading for at, heading in enumerate(header)]
    names = [roles.pop("slide")] if "slide" in roles else []
    if "slide" not in chosen:
        names = columns_for("slide", free) or _file_name_columns(free, rows)
    doubts = {}
    if "slide" not in chosen and _counts_patients(free, names, rows):
        doubts["slide"] = (
            f"Column {header[names.pop()]!r} only numbers the rows, so it could name slides or "
            "count patients. Choose it for the slide, or unset the slide to go by patient."
        )
    free = ["" if at in names else heading for at, heading in enumerate(free)]
    for role in COLUMN_ROLES[1:]:
        if role in chosen or not (found := columns_for(role, free)):
            continue
        first, *rest = [at for at in found if _values(rows, at, role)] or found
        if any(row[first] != row[other] for other in rest for row in rows):
            listed = " and ".join(repr(header[at]) for at in (first, *rest))
            doubts[role] = f"Columns {listed} could each be the {role}, so none was taken."
        elif _is_plain(role, header[first], _values(rows, first, role), header):
            roles[role] = first
    if not (names or "patient" in roles):
        doubts["slide"] = f"No column names the slides; the headers are {_listed(header)}."
    others: dict[str, int] = {}
    for at, name in enumerate(map(stored_name, free)):
        while name in others or name in COLUMN_ROLES[1:]:
            name += "_2"
        if name and at not in roles.values() and not header[at].startswith("(column "):
            others[name] = at
    if "site" not in chosen and not {"site", "hospital"} <= {*roles}:
        for name, at in ((n, at) for n, at in others.items() if may_be_hospital(header[at])):
            doubts["site"] = (
                f"Column {header[at]!r} ({some_cells(sorted(_values(rows, at, 'site')))}) could "
                f"hold organs or hospitals, so it sets neither and is kept as {name}."
            )
    notes = {role: Note(doubt, Remedy.CHOOSE_COLUMN) for role, doubt in doubts.items()}
    return Layout(tuple(names), roles, others, notes)


def _position(path: Path, role: str, heading: str, header: Sequence[str]) -> int:
    for spelt in (str, column_name, stored_name):
        if spelt(heading) in (names := [*map(spelt, header)]):
            return names.index(spelt(heading))
    raise SlideScoutError(
        f"{path}: has no column {heading!r} for the {role}. Choose one of {_listed(header)}."
    )


def _listed(header: Sequence[str]) -> str:
    """More than a note usually shows, since the user must pick one."""
    named = [some_cells([heading]) for heading in header if heading]
    return "; ".join(named[:_MOST_LISTED]) + "; ..." * (len(named) > _MOST_LISTED)


def _file_name_columns(header: Sequence[str], rows: Rows) -> list[int]:
    return [at for at in range(len(header)) if all(without_extension(r[at]) != r[at] for r in rows)]


def _counts_patients(header: Sequence[str], names: Sequence[int], rows: Rows) -> bool:
    """A list of patients often has a serial `id`, which would match slides called 1, 2 and 3."""
    if [column_name(header[at]) for at in names] != ["id"] or not columns_for("patient", header):
        return False
    ids = {row[names[0]] for row in rows}
    return len(ids) > 1 and any(ids == {*map(str, range(n, n + len(rows)))} for n in (0, 1))


def _is_plain(role: str, heading: str, values: set[str], header: Sequence[str]) -> bool:
    """A hospital that was taken for the site would wrongly narrow searches."""
    if role == "split":
        return column_name(heading) == "split" or any(map(cells.parse_split, values))
    if not may_be_hospital(heading) or "content_id" in header:  # SlideScout's own tables.
        return True
    is_told_apart = "hospital" in map(column_name, header) and not any(map(cells.is_code, values))
    return not values or is_told_apart or 2 * sum(map(cells.is_anatomy, values)) > len(values)


def _values(rows: Rows, position: int, role: str) -> set[str]:
    return {value for value in {row[position] for row in rows} if not is_missing(value, role)}
