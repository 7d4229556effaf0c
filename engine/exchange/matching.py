"""Finding the slides that the rows of a label table describe."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from engine.exchange import tcga
from engine.exchange.names import FileName, parse_name
from engine.exchange.tables import LabelRow, LabelTable
from engine.records import NAMED_COLUMNS, SlideLabels
from engine.wording import tally

Key = TypeVar("Key", bound=Hashable)

# More namesakes than this are not told apart by extension or case, which keeps matching linear.
_MOST_NAMESAKES = 16
# Closeness of a name that no folder contradicts, and of one whose every folder differs.
_WHOLE_ROUTE = 1000
_STEM_ONLY = 1


@dataclass(frozen=True)
class SlideName(Generic[Key]):
    """A slide to find labels for, under any `key`. Its `patient` serves tables of patients."""

    key: Key
    slide_id: str
    path: str | Path
    patient: str | None = None
    expected: bool = True
    """Whether the table's having no row for it is worth a note."""


@dataclass(frozen=True)
class LabelMatch(Generic[Key]):
    """The labels of each slide that has a row, and notes on the table and on what did not fit."""

    labels: Mapping[Key, SlideLabels]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Fit:
    """The slides that a name fits, by position. Of rival rows, the closest describe a slide.

    `closeness` is the number of folders and names that agree, then whether the extension does.
    A name that is `shared`, such as a patient's, describes all its slides; any other means one.
    """

    slides: Sequence[int]
    closeness: tuple[int, bool]
    shared: bool = False


class _Directory:
    """Slides by id, by every ending of their path, and by the patient or sample they are from."""

    def __init__(self, slides: Sequence[SlideName[Any]], table: LabelTable) -> None:
        self._by_patient = table.by_patient
        self._files = [parse_name(str(slide.path)) for slide in slides]
        self._by_route: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_owner: dict[str, list[int]] = defaultdict(list)
        for position, (slide, file) in enumerate(zip(slides, self._files, strict=True)):
            endings = {file.route[start:] for start in range(len(file.route))}
            for route in endings | {parse_name(slide.slide_id).route}:
                self._by_route[route].append(position)
            barcode = tcga.parse_barcode(file.stem)
            owners = {*barcode.prefixes} if barcode else set()
            if table.by_patient:
                owners.add(slide.patient or slide.slide_id)
            for owner in {owner.casefold() for owner in owners}:
                self._by_owner[owner].append(position)

    def find(self, text: str) -> _Fit | None:
        name = parse_name(text)
        owner = name.route[-1] if name.extension else text.casefold()
        owned = self._by_owner.get(owner)
        if not (owned and self._by_patient):
            for start in range(len(name.route)):
                if slides := self._by_route.get(name.route[start:]):
                    return self._narrowed(name, slides, len(name.route) - start)
        return _Fit(owned, (len(owner) - _WHOLE_ROUTE, True), shared=True) if owned else None

    def _narrowed(self, name: FileName, slides: list[int], depth: int) -> _Fit:
        files = self._files
        if 1 < len(slides) <= _MOST_NAMESAKES:
            slides = [at for at in slides if files[at].extension == name.extension] or slides
            slides = [at for at in slides if files[at].stem == name.stem] or slides
        depth = _WHOLE_ROUTE if depth == len(name.route) else depth
        return _Fit(slides, (depth, name.extension in ("", files[slides[0]].extension)))


def match_labels(table: LabelTable, names: Sequence[SlideName[Key]]) -> LabelMatch[Key]:
    """Give each slide the labels of its rows. Where rows disagree, that value is left alone."""
    claims, ambiguous = _claim_slides(table, names)
    labels: dict[Key, SlideLabels] = {}
    conflicts: list[str] = []
    elsewhere: list[LabelRow] = []
    used = {row.place for row in ambiguous}
    for position, rivals in sorted(claims.items()):
        slide = names[position]
        best = max(fit.closeness for fit, _ in rivals)
        rows = [row for fit, row in rivals if fit.closeness == best]
        used.update(row.place for fit, row in rivals if fit.shared or fit.closeness == best)
        elsewhere += rows if best[0] == _STEM_ONLY else []
        merged, disputes = _merge(rows)
        labels[slide.key] = _sparing_normal_tissue(merged, slide)
        conflicts += [f"{slide.slide_id}, {dispute}" for dispute in disputes]
    unused = [row for row in table.rows if row.place not in used]
    unlabelled = [slide.slide_id for slide in names if slide.expected and slide.key not in labels]
    notes = (
        *table.notes,
        *tally(_listed(unused), "Rows that match no slide"),
        *tally(_listed(ambiguous), "Rows skipped as they fit several slides; add the folder"),
        *tally(_listed(elsewhere), "Rows matched by name, though the slide is in another folder"),
        *tally(conflicts, "Values left unchanged, as rows conflict"),
        *tally(unlabelled, "Slides that have no row"),
        *tally(_lost_zeros(unused, unlabelled), "Ids that differ only in leading zeros"),
    )
    return LabelMatch(labels, notes)


def _claim_slides(
    table: LabelTable, slides: Sequence[SlideName[Any]]
) -> tuple[dict[int, list[tuple[_Fit, LabelRow]]], list[LabelRow]]:
    """The rows that fit each slide, and the rows that could mean several."""
    directory = _Directory(slides, table)
    claims: dict[int, list[tuple[_Fit, LabelRow]]] = defaultdict(list)
    undecided = []
    for row in table.rows:
        fit = _agreed_fit([fit for name in row.names if (fit := directory.find(name))])
        if fit and (fit.shared or len(fit.slides) == 1):
            for position in fit.slides:
                claims[position].append((fit, row))
        elif fit:
            undecided.append((fit, row))
    taken = set(claims)
    ambiguous = []
    for fit, row in undecided:
        # The id `x` means one slide once its namesakes, such as `x-2`, have rows of their own.
        free = [at for at in fit.slides[: _MOST_NAMESAKES + 1] if at not in taken]
        if len(free) == 1 and slides[free[0]].slide_id in row.names:
            claims[free[0]].append((fit, row))
        else:
            ambiguous.append(row)
    return claims, ambiguous


def _agreed_fit(fits: Sequence[_Fit]) -> _Fit | None:
    """The narrowest fit of a row's names, widened if they point to different slides."""
    if not fits:
        return None
    single = {fit.slides[0] for fit in fits if len(fit.slides) == 1}
    narrowest = min(fits, key=lambda fit: (fit.shared, len(fit.slides), -fit.closeness[0]))
    return _Fit(sorted(single), narrowest.closeness) if len(single) > 1 else narrowest


def _merge(rows: Sequence[LabelRow]) -> tuple[SlideLabels, list[str]]:
    """The values on which `rows` agree, and a description of each on which they do not."""
    if len(rows) == 1:
        return rows[0].labels, []
    fields = (*NAMED_COLUMNS, "mpp")
    places: dict[str, dict[Any, str]] = defaultdict(dict)
    for row in rows:
        values = {field: getattr(row.labels, field) for field in fields}
        for column, value in {**values, **row.labels.columns}.items():
            if value is not None:
                places[column].setdefault(value, row.place)
    agreed = {column: next(iter(seen)) for column, seen in places.items() if len(seen) == 1}
    disputes = [
        f"{column}: " + " or ".join(f"{value!r} in {place}" for value, place in seen.items())
        for column, seen in places.items()
        if len(seen) > 1
    ]
    named: dict[str, Any] = {field: agreed.pop(field, None) for field in fields}
    return SlideLabels(**named, columns=agreed), disputes


def _sparing_normal_tissue(labels: SlideLabels, slide: SlideName[Any]) -> SlideLabels:
    """A project code such as KIRC describes the patient, and not a slide of normal tissue."""
    if labels.label and tcga.site_of_project(labels.label):
        barcode = tcga.parse_barcode(str(slide.path))
        if barcode and barcode.tissue == tcga.NORMAL:
            return replace(labels, label=tcga.NORMAL)
    return labels


def _listed(rows: Iterable[LabelRow]) -> list[str]:
    return [f"{row.names[0]} in {row.place}" for row in rows]


def _lost_zeros(rows: Iterable[LabelRow], slide_ids: Iterable[str]) -> list[str]:
    """Excel turns `007` into `7`. The two are different ids, but the user should hear of it."""
    bare = {slide_id.lstrip("0"): slide_id for slide_id in slide_ids if slide_id.isdigit()}
    return [
        f"{row.names[0]} in {row.place} and slide {bare[number]}"
        for row in rows
        if (number := row.names[0].lstrip("0")) in bare
    ]
