"""The slides whose labels went into a set's features, through fine-tuning or through CLAM."""

from pathlib import PureWindowsPath

from engine.errors import SlideScoutError
from engine.records.sets import EmbeddingSet
from engine.store.bank import BankTables
from engine.store.catalog import outdated_setting
from engine.store.folder import Store
from engine.store.snapshot import Snapshot


def seen_slides(store: Store, snapshot: Snapshot, features: EmbeddingSet) -> set[str]:
    """Ids of all slides of the patients who taught those features. No figure may count them."""
    if reason := why_make_again(snapshot, features):
        raise SlideScoutError(reason)
    taught = BankTables(store.database).learnt_from(list(_learners(features)))
    patients = {slide.patient_key for name, slide in snapshot.slides.items() if name in taught}
    return {name for name, slide in snapshot.slides.items() if slide.patient_key in patients}


def why_make_again(snapshot: Snapshot, features: EmbeddingSet) -> str | None:
    """Cause and remedy, if a removed slide taught those features."""
    for name, (learner, remedy) in _learners(features).items():
        if outdated_setting(name) in snapshot.settings:
            return (
                f"The {learner} of {features.name} learnt from a slide that has since been "
                f"removed. {remedy}, and remove this set."
            )
    return None


def _learners(features: EmbeddingSet) -> dict[str, tuple[str, str]]:
    """By the names under which their teachers are stored."""
    learners = {
        PureWindowsPath(features.weights or "").name: ("encoder", "Fine-tune a new one"),
        features.selector: ("CLAM", "Encode the patches again"),
    }
    return {name: words for name, words in learners.items() if name}
