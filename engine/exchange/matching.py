"""Finding the slides that the rows of a label table describe.

A label belongs to the content that it was given for, so a row that could mean another slide labels
neither.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.exchange import tcga
from engine.exchange.batches import Batches
from engine.exchange.directory import MOST_NAMESAKES, Alias, Directory, Fit, Run
from engine.exchange.hints import lost_zeros, other_ways_to_match
from engine.exchange.names import FEATURE_SUFFIXES
from engine.exchange.nearby_files import NearbyFiles, holds_another
from engine.exchange.tables import LabelRow, LabelTable
from engine.naming import folded
from engine.records.slides import NAMED_COLUMNS, SlideLabels, SlideRecord, stated_values
from engine.wording import tally

CONTENT_COLUMN = "content_id"
"""SlideScout's own tables have it, so that they mean the same slides whatever is renamed."""

_SKIPPED = "Rows skipped as they could mean another slide"
_DOUBTFUL = f"{_SKIPPED}; give whole paths, or add their folder with the table"
_NOT_ADDED = f"{_SKIPPED}, whose file is new or has changed; add that file with the table"
_REPLACED = f"{_SKIPPED}, which had that path before; edit the slide, or an exported table"
_OTHER_PATIENT = f"{_SKIPPED}, of another patient; to correct a patient, give the file's whole path"
_OTHER_BATCH = (
    f"{_SKIPPED}, as another folder has files of these names; give each file's path, or add the "
    "slides' own folder again with the table"
)
_JOINED = (
    f"{_SKIPPED}, as pixels and features were joined by name; to correct the patient, edit the "
    "slide, and to part them, remove it and add each with its own table"
)
_OUTSIDE = "Rows skipped as their slides are not among these files; if meant, apply the table alone"
_MAY_BE_NORMAL = (
    "CPTAC slides that have their patient's diagnosis, but may be normal tissue; to tell, apply "
    "CPTAC's table of slides"
)
_UNMATCHED = "Rows that match no slide"
_ELSEWHERE = "Rows matched by name, though the slide is in another folder"
_EXACT = 1000


@dataclass(frozen=True)
class LabelMatch:
    """By slide id, the labels that rows agree on and the values that they dispute."""

    labels: Mapping[str, SlideLabels] = field(default_factory=dict)
    conflicts: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    applied_at: float = 0


@dataclass(frozen=True)
class _Claim:
    """A row for a slide. Of rival rows the closest count, and all that name a copy of its file.

    A row that is `shared` by the scenes of a file gives way to a scene's own.
    """

    row: LabelRow
    closeness: tuple[int, bool]
    of_copy: bool = False
    shared: bool = False


def match_labels(
    table: LabelTable, slides: Sequence[SlideRecord], root: Path, run: Run | None = None
) -> LabelMatch:
    """Give each slide the labels of its rows. Relative paths of slides start at `root`.

    A table that came with the files of a `run` speaks of those, unless a row says otherwise.
    """
    matcher = _Matcher(table, slides, root, run)
    labels, conflicts, disputed, untold = {}, {}, [], []
    for slide in slides:
        if claims := matcher.claims.get(slide.slide_id):
            if any(not claim.shared and claim.closeness[0] > 0 for claim in claims):
                claims = [claim for claim in claims if not claim.shared]
            best = max((claim.closeness for claim in claims if not claim.of_copy), default=None)
            counted = [claim for claim in claims if claim.of_copy or claim.closeness == best]
            outdone = [c.row for c in claims if c not in counted and c.closeness[0] > 0]
            matcher.remarks[_UNMATCHED] += outdone
            merged, disputes = _merge(slide, counted)
            of_patient = table.labels_are_diagnoses and counted[0].closeness[0] < 0
            labels[slide.slide_id] = _sparing_normal_tissue(merged, slide, of_patient)
            if of_patient and merged.label and _may_be_normal(slide):
                untold.append(slide.slide_id)
            conflicts[slide.slide_id] = {c: tuple(seen.values()) for c, seen in disputes.items()}
            disputed += [
                f"{slide.slide_id}, {column}: "
                + " or ".join(f"{v!r} in {p}" for p, v in seen.items())
                for column, seen in disputes.items()
            ]
    expected = run if run is not None else [slide.slide_id for slide in slides]
    unlabelled = [slide_id for slide_id in expected if slide_id not in labels]
    unused = matcher.remarks[_UNMATCHED]
    notes = (
        *table.notes,
        *(note for why, rows in matcher.remarks.items() for note in tally(_listed(rows), why)),
        *tally(disputed, "Values left unchanged, as rows conflict"),
        *tally(untold, _MAY_BE_NORMAL),
        *tally(unlabelled, "Slides that have no row"),
        *tally(lost_zeros(unused, unlabelled), "Ids that differ only in leading zeros"),
        *other_ways_to_match(table, slides, none_matched=len(unused) == len(table.rows)),
    )
    return LabelMatch(labels, conflicts, notes, table.read_at)


def is_given_for(row: LabelRow, slide: SlideRecord) -> bool | None:
    """Whether the slide has, or had, the row's patient or else its values. None if unknown."""
    stated = stated_values(row.labels)
    known = [name for name in stated if slide.value(name) or name in slide.provenance.earlier]
    telling = [name for name in ("patient", "label") if name in known][:1] or known
    agreed = (
        folded(slide.value(name)) == folded(stated[name]) or slide.once_had(name, stated[name])
        for name in telling
    )
    return all(agreed) if telling else None


class _Matcher:
    """Sorts a table's rows into `claims` on slides, and `remarks` on those that are unusual."""

    def __init__(
        self, table: LabelTable, slides: Sequence[SlideRecord], root: Path, run: Run | None
    ) -> None:
        self.claims: dict[str, list[_Claim]] = defaultdict(list)
        self.remarks: dict[str, list[LabelRow]] = defaultdict(list, {_UNMATCHED: []})
        self._table, self._run = table, run
        self._directory = Directory(slides, root, run or {})
        self._by_content = {slide.content_id: slide for slide in slides}
        fits = [[*filter(None, map(self._directory.find, row.names))] for row in table.rows]
        every_fit = [fit for own in fits for fit in own]
        self._knows_folders = any(fit.depth > 1 for fit in every_fit)
        self._folders: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for fit in every_fit:
            self._folders[fit.name.route[-1]].add(fit.name.route[:-1])
        self._names_recur = any(
            len({one.slide.slide_id for one in f.aliases}) > 1 for f in every_fit
        )
        named = [
            (row, one)
            for row, own in zip(table.rows, fits, strict=True)
            for fit in own
            if len(fit.aliases) <= MOST_NAMESAKES
            for one in fit.aliases
            if one.path and one.kind == "file"
        ]
        self._lies_with_slides = any(self._distance(one) == 0 for _, one in named)
        # Folders in which the table gives some slide the patient that it has.
        self._vouched = {
            o.path.parent for row, o in named if o.path and _same_patient(row, o.slide)
        }
        self._nearby = NearbyFiles(table.path.parent)
        self._batches = Batches(self._nearby, root, every_fit, run or ())
        undecided = [pair for pair in zip(table.rows, fits, strict=True) if not self._place(*pair)]
        for row, own in undecided:
            self._place_by_elimination(row, own[0])

    def _place(self, row: LabelRow, fits: Sequence[Fit]) -> bool:
        if content := row.labels.columns.get(CONTENT_COLUMN):
            named = [self._by_content[content]] if content in self._by_content else []
            return self._claim_all(row, named, _EXACT + 1)
        if self._table.by_patient or not fits:
            for name in row.names:
                if owned := self._directory.owned_by(name, patients=self._table.by_patient):
                    return self._claim_all(row, owned, len(name) - _EXACT)
            if not fits:
                return self._claim_all(row, (), 0)
        chosen = [(fit, alias) for fit in fits if (alias := self._meant(row, fit))]
        if not chosen:
            return False
        # Of a scene's id and its file's path, the id says more.
        fit, alias = max(chosen, key=lambda pair: (self._is_scene(pair[1]), pair[0].depth))
        if all(any(one.slide.path == alias.slide.path for one in other.aliases) for other in fits):
            depth = _EXACT if fit.depth == len(fit.name.route) else fit.depth
            self._claim(row, fit, alias, depth)
        else:
            self.remarks[_DOUBTFUL].append(row)
        return True

    def _is_scene(self, alias: Alias) -> bool:
        return alias.kind == "id" and len(self._directory.scenes[alias.slide.path]) > 1

    def _claim(self, row: LabelRow, fit: Fit, alias: Alias, depth: int) -> None:
        slide, objection = alias.slide, self._objection(row, fit, alias)
        if self._run is not None and slide.slide_id not in self._run and fit.depth == 1:
            self.remarks[objection or _OUTSIDE] += [row] * _changes(row, slide)
        elif objection:
            self.remarks[objection].append(row)
        else:
            closeness = depth, fit.name.extension in ("", alias.name.extension)
            scenes = [slide] if alias.kind == "id" else self._directory.scenes[slide.path]
            claim = _Claim(row, closeness, alias.kind == "copy", len(scenes) > 1)
            for scene in scenes:
                self.claims[scene.slide_id].append(claim)
            self.remarks[_ELSEWHERE] += [row] * fit.elsewhere

    def _claim_all(self, row: LabelRow, slides: Sequence[SlideRecord], closeness: int) -> bool:
        for slide in slides:
            self.claims[slide.slide_id].append(_Claim(row, (closeness, True)))
        self.remarks[_UNMATCHED] += [] if slides else [row]
        return True

    def _meant(self, row: LabelRow, fit: Fit) -> Alias | None:
        """The one slide that a name can be taken to mean, by the alias that tells so."""
        if len(fit.aliases) > MOST_NAMESAKES and self._run is None:
            return None
        given = self._run or {}
        present = [one for one in fit.aliases if one.kind == "file"]
        candidates = (
            [one for one in fit.aliases if one.path in given.get(one.slide.slide_id, ())]
            or [one for one in present if self._distance(one) == 0]
            or [one for one in present if _same_patient(row, one.slide)]
            or present
            or fit.aliases
        )
        first = candidates[0]
        if any(one.slide is not first.slide for one in candidates):
            return None
        rivals = [one for one in fit.aliases if one.slide is not first.slide]
        if any(self._could_mean(row, rival, first) for rival in rivals):
            return None
        return next((one for one in candidates if one.kind != "copy"), first)

    def _could_mean(self, row: LabelRow, rival: Alias, likeliest: Alias) -> bool:
        near, far = self._distance(likeliest), self._distance(rival)
        if near < far and rival.kind != "id":
            return False
        if far == 0 < near or is_given_for(row, likeliest.slide) is False:
            return True
        for_rival = is_given_for(row, rival.slide)
        told = likeliest.slide.slide_id in (self._run or ()) or (
            near <= far and _same_patient(row, likeliest.slide)
        )
        return bool(for_rival) or (for_rival is None and not told)

    def _distance(self, alias: Alias) -> float:
        """0 for a file beside the table, 1 for one in a folder beside it, and else infinity."""
        above = alias.path.parents[alias.is_series :][:2] if alias.path else ()
        folder = self._table.path.parent
        return above.index(folder) if folder in above else math.inf

    def _objection(self, row: LabelRow, fit: Fit, alias: Alias) -> str | None:
        """Why a row that fits one slide of the archive may have been written for another file."""
        slide, folder = alias.slide, self._table.path.parent
        if self._table.by_patient and slide.patient:
            return _UNMATCHED  # Patient 7 is not the patient of slide 7.
        if fit.elsewhere and (
            self._knows_folders
            or len(self._folders[fit.name.route[-1]]) > 1
            or (self._run is None and is_given_for(row, slide) is False)
        ):
            return _DOUBTFUL
        if alias.path is None:
            # The id `1-2` was made up for a second `1`, and may be the name of a new file.
            return _NOT_ADDED if self._nearby.has_another(alias) else None
        given = (self._run or {}).get(slide.slide_id, ())
        disowns = bool(row.labels.patient and slide.patient) and not is_given_for(row, slide)
        joined = slide.has_pixels and any(map(_is_features, slide.provenance.former_paths))
        if disowns and joined:
            return _JOINED
        # Features share their slide's name, but not its content.
        if fit.name.extension in ("", alias.name.extension):
            paths = {folder / fit.name.folder / alias.path.name}
            paths |= {alias.path} if _changes(row, slide) else set()
            is_own_kind = not (slide.has_pixels and _is_features(alias.path.name))
            if is_own_kind and any(holds_another(path, slide) for path in paths - {*given}):
                return _NOT_ADDED
        elif disowns and slide.has_pixels and not given:
            return _OTHER_PATIENT
        if self._distance(alias) == 0 or alias.path.parent in self._vouched:
            return None
        if not given and fit.depth == 1 and (doubt := self._doubt(fit, alias.path, disowns)):
            return doubt
        return _OTHER_BATCH if self._batches.may_be_anothers(fit, alias.path, slide) else None

    def _doubt(self, fit: Fit, path: Path, disowns: bool) -> str | None:
        """The objection to a bare name, in a table that does not lie beside its file."""
        folder = self._table.path.parent
        if folder not in path.parents:
            if disowns:
                return _OTHER_PATIENT
            return _DOUBTFUL if self._names_recur and self._lies_with_slides else None
        # A table above the slide may correct its patient, unless it could be another batch's.
        if disowns:
            files = self._nearby.named(fit.name.route[-1], [path.parents.index(folder)])
            if self._names_recur or len(files) > 1:
                return _OTHER_PATIENT
        return None

    def _place_by_elimination(self, row: LabelRow, fit: Fit) -> None:
        """The id `x` means one slide once its namesakes, such as `x-2`, have rows of their own."""
        free = [one for one in fit.namesakes if not self._has_own_row(one)]
        if len(free) == 1 and free[0].slide.slide_id in row.names and free[0].kind == "file":
            self._claim(row, fit, free[0], _EXACT)
        else:
            paths = [one.path for one in fit.namesakes]
            self.remarks[_REPLACED if len(set(paths)) == 1 else _DOUBTFUL].append(row)

    def _has_own_row(self, alias: Alias) -> bool:
        slide_id = alias.slide.slide_id
        return any(slide_id in claim.row.names for claim in self.claims.get(slide_id, ()))


def _same_patient(row: LabelRow, slide: SlideRecord) -> bool:
    return bool(slide.patient) and folded(row.labels.patient) == folded(slide.patient)


def _changes(row: LabelRow, slide: SlideRecord) -> bool:
    stated = stated_values(row.labels).items()
    rescales = row.labels.mpp not in (None, slide.mpp)
    return rescales or any(folded(slide.value(name)) != folded(text) for name, text in stated)


def _is_features(name: str) -> bool:
    return name.lower().endswith(FEATURE_SUFFIXES)


def _merge(
    slide: SlideRecord, claims: Sequence[_Claim]
) -> tuple[SlideLabels, dict[str, dict[str, str]]]:
    """The values on which rows agree, and for each other column its values, by their place."""
    rows = {
        claim.row.place: stated_values(claim.row.labels)
        | ({"mpp": str(claim.row.labels.mpp)} if claim.row.labels.mpp else {})
        for claim in claims
    }
    stated = [name for row in rows.values() for name in row if name != CONTENT_COLUMN]
    if all(claim.of_copy for claim in claims):
        # The file's own row was read earlier, and a copy's does not outrank it.
        rows = {"the archive": {name: v for name in stated if (v := slide.value(name))}} | rows
    seen: dict[str, dict[str, str]] = {}
    for name in dict.fromkeys(stated):
        distinct = {folded(row[name]): (at, row[name]) for at, row in rows.items() if name in row}
        seen[name] = dict(distinct.values())
    disputes = {name: values for name, values in seen.items() if len(values) > 1}
    agreed = {
        name: next(iter(values.values()))
        for name, values in seen.items()
        # Of two patients' rows, only what both say is safe to take.
        if len(values) == 1 and ("patient" not in disputes or all(name in r for r in rows.values()))
    }
    named: dict[str, Any] = {name: agreed.pop(name, None) for name in NAMED_COLUMNS}
    mpp = agreed.pop("mpp", None)
    return SlideLabels(**named, mpp=float(mpp) if mpp else None, columns=agreed), disputes


def _sparing_normal_tissue(
    labels: SlideLabels, slide: SlideRecord, of_patient: bool
) -> SlideLabels:
    """A patient's diagnosis, or a project such as KIRC, does not describe their normal tissue."""
    if labels.label and (of_patient or tcga.site_of_project(labels.label)):
        barcode = tcga.parse_barcode(slide.path)
        stated = slide.value(tcga.TISSUE_COLUMN) if of_patient else None
        if (barcode.tissue if barcode else stated) == tcga.NORMAL:
            return replace(labels, label=tcga.NORMAL)
    return labels


def _may_be_normal(slide: SlideRecord) -> bool:
    """A third of CPTAC's slides are, and their names do not say which."""
    is_told = slide.value(tcga.TISSUE_COLUMN) or slide.value("specimen_type")
    return not is_told and tcga.is_cptac(slide.slide_id)


def _listed(rows: Iterable[LabelRow]) -> list[str]:
    return [f"{row.names[0]} in {row.place}" for row in rows]
