"""A measured slide's scores and outline. They lie with its vectors, and are deleted with them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from engine.arrays import Array
from engine.files import replacing
from engine.naming import short_digest
from engine.sets.opened import OpenSet
from engine.store.folder import Store
from engine.store.measurements import MeasurementRow


@dataclass(frozen=True)
class ConceptMap:
    """One concept's own `scores` in squares of `step` from `corner`, and the `outline` it won."""

    scores: Array
    step: float
    corner: tuple[float, float]
    outline: shapely.Geometry

    def save(self, path: Path) -> None:
        """Write it whole or not at all."""
        outline = np.frombuffer(shapely.to_wkb(self.outline), np.uint8)
        with replacing(path) as partial, partial.open("wb") as file:
            scores, grid = self.scores.astype(np.float16), (self.step, *self.corner)
            np.savez_compressed(file, scores=scores, grid=grid, outline=outline)

    @classmethod
    def load(cls, path: Path) -> "ConceptMap":
        """Read what `save` wrote."""
        with np.load(path) as arrays:
            step, left, top = arrays["grid"].tolist()
            outline = shapely.from_wkb(arrays["outline"].tobytes())
            return cls(arrays["scores"].astype(np.float32), step, (left, top), outline)


def map_path(searched: OpenSet, row: MeasurementRow) -> Path:
    """It is named for what made it, since a killed run leaves maps whose figures were not kept."""
    key = searched.shards[searched.position(row.measurement.slide_id)].key
    made_by = short_digest(repr((sorted(row.versions.items()), row.basis)).encode())
    return searched.store.vectors.folder / key / f"concept-{row.concept_id}-{made_by}.npz"


def keep_map(searched: OpenSet, row: MeasurementRow, drawn: ConceptMap) -> None:
    """In place of the concept's earlier map of that slide."""
    drawn.save(path := map_path(searched, row))
    for earlier in set(path.parent.glob(f"concept-{row.concept_id}*.npz")) - {path}:
        earlier.unlink(missing_ok=True)


def delete_maps(store: Store, concept_id: str) -> None:
    """Delete a concept's maps of every slide."""
    for path in store.vectors.folder.glob(f"*/concept-{concept_id}*.npz"):
        path.unlink(missing_ok=True)
