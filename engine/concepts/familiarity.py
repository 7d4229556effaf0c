"""Is a slide like any tissue that a concept was taught on? If not, its figures are a guess."""

import numpy as np

from engine.arrays import Array
from engine.concepts.stored_features import StoredFeatures
from engine.store.concepts import ConceptRow

_KNOWN, _ASKED, _MOST_SLIDES = 4096, 256, 256
_LEAST_LIKENESS = 0.35


class Familiarity:
    """A concept knows the whole of each slide that it has an example on, and its pictures."""

    def __init__(self, features: StoredFeatures, concept: ConceptRow) -> None:
        self._features = features
        given = [one for one in concept.examples if one.source != "archive"]
        self._taught = {
            features.searched.position(one.place.slide_id) for one in given if one.place
        }
        slides = sorted(self._taught)[:: len(self._taught) // _MOST_SLIDES + 1]
        pictures = features.samples([one for one in given if one.place is None])
        known = [self._some(position, _KNOWN // len(slides)) for position in slides]
        self._known = np.concatenate([*known, *(one.rows for one in pictures)], dtype=np.float32)

    def likeness(self, position: int) -> float:
        """The cosine with what is known that half of a slide's tissue reaches."""
        return float(np.median((self._some(position, _ASKED) @ self._known.T).max(axis=1)))

    def knows(self, position: int) -> bool:
        """Whether the slide at that position is familiar."""
        return position in self._taught or self.likeness(position) >= _LEAST_LIKENESS

    def _some(self, position: int, count: int) -> Array:
        rows = self._features.squares(position).rows
        return self._features.searched.vectors(position).at(rows[:: len(rows) // count + 1])
