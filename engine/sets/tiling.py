"""Covering tissue with rectangles, so that little glass and little margin is encoded."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array

_SMALLEST_SPLIT = 8


@dataclass(frozen=True)
class Tile:
    """A rectangle of feature cells."""

    top: int
    left: int
    rows: int
    columns: int

    @property
    def cells(self) -> tuple[slice, slice]:
        """The tile as an index into an array of cells."""
        return slice(self.top, self.top + self.rows), slice(self.left, self.left + self.columns)

    def within(self, outer: "Tile") -> "Tile":
        """The same cells, counted from the corner of a larger tile."""
        return Tile(self.top - outer.top, self.left - outer.left, self.rows, self.columns)


def cover(wanted: Array, longest: int, margin: int) -> list[Tile]:
    """Disjoint tiles over all `wanted` cells, at most `longest` cells a side.

    A tile is halved for as long as the glass saved outweighs the `margin` cells added.
    """

    def cost(tiles: list[Tile]) -> int:
        # The extra cell stands for the fixed cost of a call.
        return sum((t.rows + 2 * margin + 1) * (t.columns + 2 * margin + 1) for t in tiles)

    def best(loose: Tile) -> list[Tile]:
        tile = _trimmed(wanted, loose)
        if tile is None:
            return []
        side = max(tile.rows, tile.columns)
        fits = side <= longest
        if fits and (side < _SMALLEST_SPLIT or wanted[tile.cells].mean() > 0.9):
            return [tile]
        parts = [part for half in _halves(wanted, tile) for part in best(half)]
        return [tile] if fits and cost([tile]) <= cost(parts) else parts

    return best(Tile(0, 0, *wanted.shape))


def _trimmed(wanted: Array, tile: Tile) -> Tile | None:
    block = wanted[tile.cells]
    rows, columns = np.flatnonzero(block.any(axis=1)), np.flatnonzero(block.any(axis=0))
    if not len(rows):
        return None
    return Tile(
        tile.top + int(rows[0]),
        tile.left + int(columns[0]),
        int(rows[-1] - rows[0]) + 1,
        int(columns[-1] - columns[0]) + 1,
    )


def _halves(wanted: Array, tile: Tile) -> tuple[Tile, Tile]:
    """Cut across the longer side, where its middle third crosses the least tissue."""
    tall = tile.rows > tile.columns
    crossed = wanted[tile.cells].sum(axis=1 if tall else 0)
    lines = np.arange(max(1, len(crossed) // 3), 2 * len(crossed) // 3 + 1)
    off_centre = np.abs(lines - len(crossed) / 2) / len(crossed)
    cut = int(lines[np.argmin(crossed[lines] + off_centre)])
    if tall:
        return (
            Tile(tile.top, tile.left, cut, tile.columns),
            Tile(tile.top + cut, tile.left, tile.rows - cut, tile.columns),
        )
    return (
        Tile(tile.top, tile.left, tile.rows, cut),
        Tile(tile.top, tile.left + cut, tile.rows, tile.columns - cut),
    )
