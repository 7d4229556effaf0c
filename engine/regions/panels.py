"""A figure's panels and insets, each looked for as a picture of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.records.regions import Box, Hit
from engine.regions.agreement import AGREES, DIFFERS, best_box
from engine.regions.locating import Locator
from engine.regions.pieces import Piece
from engine.regions.seams import SMALLEST_PANEL, cut_at_seams, snapped
from engine.slides.query import Query, box_slices, prepare_query, resized, shrunk_size

_MOST_SOUGHT = 24
_MOST_RESTS = 4
_LEAST_TISSUE = 0.1


@dataclass
class Panel:
    """A `box` of a figure as a `query`, and its own tissue. `hits` refer to the panel alone."""

    box: Box
    query: Query
    hits: list[Hit] = field(default_factory=list)


def find_panels(locator: Locator) -> list[Panel]:
    """The panels of a query that `locator` has looked for, in reading order.

    There are none if the query was found whole, or if no part of it was found.
    """
    if locator.confirmed:
        return []
    figure, whole = _Figure(locator), (0, 0, *locator.query.size)
    boxes = cut_at_seams(locator.query.pixels, whole)
    if len(boxes) > 1:
        figure.look_in([box for box in boxes if not _cuts_a_piece(box, locator)])
    if locator.pieces:
        figure.take_pieces(whole, locator)
    if not any(panel.hits for panel in figure.panels):
        return []
    row = min(panel.box[3] for panel in figure.panels)
    return sorted(figure.panels, key=lambda panel: (round(panel.box[1] / row), panel.box[0]))


class _Figure:
    """Gathers panels that do not repeat each other."""

    def __init__(self, locator: Locator) -> None:
        self.panels: list[Panel] = []
        self._locator = locator
        self._pixels = locator.query.pixels
        self._sought = 0

    def look_in(self, boxes: Sequence[Box]) -> None:
        for box in boxes:
            if self._sought == _MOST_SOUGHT or any(
                _within(box, p.box) > 0.7 for p in self._alike(box)
            ):
                continue
            if (query := self._query(box)) is None:
                continue
            self._sought += 1
            locator = self._locator.for_part(query)
            locator.look_among_allowed()
            if locator.pieces and not locator.confirmed:
                self.take_pieces(box, locator)
            elif locator.places or query.tissue.mean() >= _LEAST_TISSUE:
                self._add(Panel(box, query, locator.places))

    def take_pieces(self, box: Box, locator: Locator) -> None:
        """Keep the pieces that were found in a box, and look in what they leave unexplained."""
        for piece, hit in locator.pieces:
            self._add(Panel(_moved(piece.box, box), locator.query.crop(piece.box), [hit]))
        for rest in _rests(locator.query, [piece for piece, _ in locator.pieces]):
            self.look_in(cut_at_seams(self._pixels, _moved(rest, box)))

    def _alike(self, box: Box) -> list[Panel]:
        """The panels that make a look in `box` needless: found ones, and those of its size."""
        return [p for p in self.panels if p.hits or _within(p.box, box) > 0.7]

    def _add(self, panel: Panel) -> None:
        met = [
            other
            for other in self.panels
            if max(_within(panel.box, other.box), _within(other.box, panel.box)) > 0.5
        ]
        if not panel.hits:
            self.panels += [] if met else [panel]
            return
        known = {hit.slide_id for other in met for hit in other.hits}
        if any(hit.slide_id not in known for hit in panel.hits):
            self.panels = [p for p in self.panels if p.hits or not any(p is m for m in met)]
            self.panels.append(panel)

    def _query(self, box: Box) -> Query | None:
        try:
            return prepare_query(
                self._pixels[box_slices(box)].copy(), "A panel", self._locator.query.mpp
            )
        except SlideScoutError:  # A blank: a wide gutter, or the paper round the panels.
            return None


def _cuts_a_piece(box: Box, locator: Locator) -> bool:
    """Whether the box shows the same stretch of a slide as a piece that reaches out of it."""
    return any(
        _within(piece.box, box) < 0.8
        and resized(piece.agreement == AGREES, locator.query.size)[box_slices(box)].mean() > 0.3
        for piece, _ in locator.pieces
    )


def _rests(query: Query, pieces: Sequence[Piece]) -> list[Box]:
    """Boxes that differ from the slide of every piece."""
    size = shrunk_size(query.size, max(1, query.side / 256))
    agreeing = np.any([resized(piece.agreement == AGREES, size) for piece in pieces], axis=0)
    differing = np.all([resized(piece.agreement == DIFFERS, size) for piece in pieces], axis=0)
    unexplained = resized(differing, query.size)
    # Chance agrees here and there in any picture, but not over a wide patch.
    taken = resized(_wide(agreeing), query.size).copy()
    for piece in pieces:
        taken[box_slices(piece.box)] = True
    rests: list[Box] = []
    for _ in range(_MOST_RESTS):
        box = best_box(unexplained, taken, query.size)
        if min(box[2:]) < SMALLEST_PANEL or unexplained[box_slices(box)].mean() < _LEAST_TISSUE:
            break
        taken[box_slices(box)] = True
        rests.append(snapped(query.pixels, box, round(query.side / 25)))
    return rests


def _wide(mask: Array) -> Array:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((15, 15), np.uint8)) > 0


def _moved(box: Box, into: Box) -> Box:
    return box[0] + into[0], box[1] + into[1], box[2], box[3]


def _within(box: Box, other: Box) -> float:
    """The share of `box` that lies in `other`."""
    ends = np.minimum(np.add(box[:2], box[2:]), np.add(other[:2], other[2:]))
    return float((ends - np.maximum(box[:2], other[:2])).clip(0).prod() / (box[2] * box[3]))
