"""Deciding which column of a label table plays which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange import cells
from engine.exchange.headers import column_name, columns_for, stored_name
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
    free = ["" if at in names else heading for at, heading in enumerate(free)]
    doubts = {}
    for role in COLUMN_ROLES[1:]:
        if role in chosen or not (found := columns_for(role, free)):
            continue
        first, *rest = [at for at in found if _values(rows, at, role)] or found
        if any(row[first] != row[other] for other in rest for row in rows):
            listed = " and ".join(repr(header[at]) for at in (first, *rest))
            doubts[role] = f"Columns {listed} could each be the {role}, so none was taken."
        elif _is_plain(role, header[first], _values(rows, first, role), header):
            roles[role] = first
    for at in (at for at, heading in enumerate(free) if column_name(heading) == "site"):
        if (
            at not in roles.values()
            and "site" not in chosen
            and not {"site", "hospital"} <= {*roles}
        ):
            doubts["site"] = (
                f"Column {header[at]!r} ({some_cells(sorted(_values(rows, at, 'site')))}) could "
                "hold organs or hospitals, so it sets neither and is kept as site_2."
            )
    if not (names or "patient" in roles):
        doubts["slide"] = f"No column names the slides; the headers are {_listed(header)}."
    others: dict[str, int] = {}
    for at, name in enumerate(map(stored_name, free)):
        while name in others or name in COLUMN_ROLES[1:]:
            name += "_2"
        if name and at not in roles.values() and not header[at].startswith("(column "):
            others[name] = at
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


def _is_plain(role: str, heading: str, values: set[str], header: Sequence[str]) -> bool:
    """Many cohorts call the contributing hospital `site`, which would wrongly narrow searches."""
    if role == "split":
        return column_name(heading) == "split" or any(map(cells.parse_split, values))
    if column_name(heading) != "site" or "content_id" in header:  # SlideScout's own tables.
        return True
    is_told_apart = columns_for("hospital", header) and not any(map(cells.is_code, values))
    return bool(is_told_apart) or 2 * sum(map(cells.is_anatomy, values)) >= len(values)


def _values(rows: Rows, position: int, role: str) -> set[str]:
    return {value for value in {row[position] for row in rows} if not is_missing(value, role)}
