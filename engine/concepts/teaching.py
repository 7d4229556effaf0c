"""Changing what a concept is taught by. Each call is one change, which can be undone."""

from collections.abc import Sequence
from pathlib import Path

from engine.concepts.classes import read_classes
from engine.concepts.examples import checked_name, holds_tissue, picture_example, region_example
from engine.concepts.learning import Learner
from engine.concepts.stored_features import StoredFeatures
from engine.concepts.windows import Window
from engine.errors import SlideScoutError
from engine.folders import Paths, as_paths
from engine.limits import check_mpp
from engine.naming import folded
from engine.progress import OnProgress
from engine.records.concepts import Example, Verdict
from engine.records.regions import EVERY_SLIDE, RegionOptions, SlideRegion
from engine.records.slides import Failure
from engine.regions.scaling import embed_to_fit
from engine.regions.search import QuerySource, Regions
from engine.slides.images import load_image
from engine.slides.query import Query, prepare_query
from engine.store.concepts import Change, ConceptRow
from engine.wording import some_of

_LARGEST_PICTURE = 1024


def teach_marks(
    learner: Learner,
    regions: Regions,
    name: str,
    marks: Sequence[tuple[QuerySource, Verdict]],
    mpp: float | None,
) -> None:
    """All of the marks are checked before any is kept. The last word on a place stands."""
    check_mpp(mpp, "The pictures' scale", picture=True)
    name, features, pictures = checked_name(name), learner.stored_features(), dict[str, bytes]()
    examples = {}
    for given, verdict in marks:
        for example, picture in _examples(features, regions, regions.resolve(given), verdict, mpp):
            examples[example.example_id] = example
            if picture:
                pictures[example.example_id] = picture
    before = existing(learner, name)
    if not before and not any(one.verdict == "like" for one in examples.values()):
        raise SlideScoutError(f"The new concept {name!r} needs an example of what it is like.")
    _apply(learner, features, [_change(name, before, list(examples.values()), (), pictures)])


def teach_classes(
    learner: Learner, paths: Paths, on_progress: OnProgress
) -> tuple[list[str], list[Failure], list[str]]:
    """Gives the concepts' names, the files that could not be used, and notes."""
    features = learner.stored_features()
    classes = read_classes(features, paths, on_progress)
    if not (taught := classes.concepts):
        causes = [*(failure.error for failure in classes.failures[:3]), *classes.notes]
        raise SlideScoutError(
            f"No concept was taught from {some_of([str(path) for path in as_paths(paths)])}. "
            + " ".join(causes or ["Give a folder of QuPath, ASAP, ImageScope or NDPA files."])
        )
    changes, notes = [], classes.notes
    relabelled = {
        row.name: {
            e.place.slide_id
            for e in _annotated([row], "like")
            if e.place and classes.covers(e.place)
        }
        for row in _taught_alongside(learner, taught)
    }
    for name, slides in (dict.fromkeys(taught, classes.slides) | relabelled).items():
        before = existing(learner, name)
        redrawn = [
            one.example_id
            for one in (before.examples if before else ())
            if one.source == "annotation" and one.place and one.place.slide_id in slides
        ]
        changes.append(change := _change(name, before, classes.examples(name, slides), redrawn, {}))
        if name in relabelled:
            if slides:
                notes.append(
                    f"What was {name} on {some_of(sorted(slides))} now has another class, so it "
                    "is no longer an example. That can be undone."
                )
        elif before and (change.added or change.dropped):
            notes.append(
                f"The concept {before.name!r} was there already. It keeps its other examples, and "
                "now has these files' for their slides. That can be undone."
            )
        elif before:
            notes.append(f"The concept {before.name!r} had all of these examples already.")
    _apply(learner, features, changes)
    return taught, classes.failures, notes


def existing(learner: Learner, name: str) -> ConceptRow | None:
    """The concept that has that name, if one has."""
    return next((one for one in learner.tables.all() if folded(one.name) == folded(name)), None)


def _taught_alongside(learner: Learner, names: Sequence[str]) -> list[ConceptRow]:
    """The other concepts that came from the same files as these, whose shapes may be redrawn."""
    own = [row for name in names if (row := existing(learner, name))]
    if len(own) < len(names):
        return []  # A new class may be one of them under another name.
    liked, crossed = ({e.place for e in _annotated(own, side)} for side in ("like", "unlike"))
    theirs = ((row, {e.place for e in _annotated([row], "like")}) for row in learner.tables.all())
    return [row for row, shapes in theirs if shapes & crossed and not shapes & liked]


def _annotated(concepts: Sequence[ConceptRow], verdict: str) -> list[Example]:
    examples = (one for concept in concepts for one in concept.examples)
    return [one for one in examples if (one.source, one.verdict) == ("annotation", verdict)]


def _change(
    name: str,
    before: ConceptRow | None,
    examples: Sequence[Example],
    replaced: Sequence[str],
    pictures: dict[str, bytes],
) -> Change:
    standing = {
        one.example_id: one
        for one in (before.examples if before else ())
        if one.source != "archive"
    }
    new = [one for one in examples if standing.get(one.example_id) != one]
    kept = {one.example_id for one in examples} - {one.example_id for one in new}
    dropped = ({*replaced, *(one.example_id for one in new)} - kept) & standing.keys()
    return Change(name, new, dropped, pictures)


def _apply(learner: Learner, features: StoredFeatures, changes: Sequence[Change]) -> None:
    if changes := [change for change in changes if change.added or change.dropped]:
        learner.tables.change(changes, features.searched.snapshot.slides)
    for change in changes:
        learner.redraw(change.name)


def _examples(
    features: StoredFeatures,
    regions: Regions,
    given: QuerySource,
    verdict: Verdict,
    mpp: float | None,
) -> Sequence[tuple[Example, bytes | None]]:
    """What a picture shows of archived slides becomes regions, and so leaves with those slides."""
    if isinstance(given, SlideRegion):
        places = [given]
    else:
        name = str(given) if isinstance(given, str | Path) else "An example"
        hits = regions.search(given, RegionOptions(mpp=mpp), name).hits
        parts = {hit.part: hit.place for hit in reversed(hits) if hit.placed}
        if not parts:
            return [_picture(features, prepare_query(load_image(given, name), name, mpp), verdict)]
        places = [parts[None]] if None in parts else [*parts.values()]
    for place in places:
        if verdict != "ignore" and not holds_tissue(features, place):
            raise SlideScoutError(f"The example {place.id} holds no tissue. Choose one that does.")
    return [(region_example(place, verdict), None) for place in places]


def _picture(features: StoredFeatures, query: Query, verdict: Verdict) -> tuple[Example, bytes]:
    searched = features.searched
    mpp = (
        query.mpp
        or features.mpp / embed_to_fit(searched, query, None, searched.passing(EVERY_SLIDE)).shrink
    )
    shrink = max(1.0, min(features.mpp / mpp, max(query.size) / _LARGEST_PICTURE))
    picture = Window(query.pixels, query.tissue).shrunk(shrink).encoded()
    return picture_example(picture, mpp * shrink, verdict), picture
