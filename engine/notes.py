"""What the user is told: a cause, and a remedy that each face words in its own terms."""

from collections.abc import Mapping
from enum import Enum
from typing import Self


class Remedy(Enum):
    """Something to do that takes a command in one face and a button in another.

    The value is its wording for scripts, and the form in which jobs, runs and searches store it.
    """

    ADD_LABELS = "Label the slides from a table."
    ADD_SLIDES = "Add some slide files first."
    ADD_TO_SET = "Add the slide to that set, or choose another set."
    CHOOSE_AGAIN = "To change that, choose the columns again."
    CHOOSE_COLUMN = "Say which column plays which role."
    EMBED_PATCHES = "Encode the slides' patches again."
    GIVE_LABEL = "Give the query's label too."
    GIVE_SCALE = "If that is wrong, give the slide's scale."
    GIVE_WEIGHTS = "Give the weights' file when you index."
    IMPORT_FEATURES = "Import the slides' feature files."
    INDEX_AGAIN = "Index the slides again."
    INDEX_FILE = "To add it all the same, index it."
    INDEX_FINER = "Zoom out, or index the slides at a finer scale."
    INDEX_URICA = "Index the slides with the method urica."
    LIST_RUNS = "Take an id from the list of runs."
    LIST_SLIDES = "Take an id from the list of slides."
    NAME_ENCODER = "Name the encoder that they were made for."
    NAME_SET = "Name the set of its encoder."
    NAME_SLIDE = "Name the slide that they were drawn on."
    REMOVE_SET = "Failing that, remove the set and index again."
    REPAIR = "Have the archive checked and repaired."
    RESTORE = "Restore it from the archive's own copy."
    SWITCH_SET = "Name that set in a search, or let it serve similar tissue."
    TRAIN = "Train the slide model."


class Note(str):
    """A message. As text it reads whole; `cause` and `remedy` are its parts."""

    def __new__(cls, cause: str, remedy: Remedy | None = None) -> Self:
        return super().__new__(cls, f"{cause} {remedy.value}" if remedy else cause)

    @property
    def remedy(self) -> Remedy | None:
        """What to do about it, if that depends on the face."""
        return next((remedy for remedy in Remedy if self.endswith(remedy.value)), None)

    @property
    def cause(self) -> str:
        """The message without its remedy."""
        return self.removesuffix(self.remedy.value).rstrip() if self.remedy else str(self)


class Noted:
    """A frozen record whose `notes` are each a `Note`, however they were made or stored."""

    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", tuple(map(Note, self.notes)))


def worded(message: str, wordings: Mapping[Remedy, str]) -> str:
    """A message, or several joined, with each remedy in one face's words."""
    for remedy, wording in wordings.items():
        message = message.replace(remedy.value, wording)
    return message
