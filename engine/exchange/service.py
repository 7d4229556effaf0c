"""`Archive.exchange`: pictures in, and tables and outlines out."""

from collections.abc import Iterable

from engine.exchange.annotations import Annotation, SlideOutlines, outlines_zip
from engine.exchange.names import without_extension
from engine.exchange.table_export import to_csv, write_table
from engine.records.regions import Hit, hit_class
from engine.slides.images import load_image
from engine.store.folder import Store


class Exchange:
    """Files for other programs. A table is any rows that map column names to values."""

    read_image = staticmethod(load_image)
    stem = staticmethod(without_extension)
    to_csv = staticmethod(to_csv)
    write_table = staticmethod(write_table)

    def __init__(self, store: Store) -> None:
        self._store = store

    def outlines(self, ranked: Iterable[tuple[int, Hit]]) -> bytes:
        """Numbered hits as a zip for QuPath, with a GeoJSON file for each slide."""
        snapshot = self._store.catalog.snapshot()
        drawn: dict[str, list[Annotation]] = {}
        for rank, hit in ranked:
            measures = {"Score": hit.score, "Weak": hit.weak}
            outline = Annotation(f"Hit {rank}", hit.region, hit_class(hit), measures)
            drawn.setdefault(hit.slide_id, []).append(outline)
        return outlines_zip(
            SlideOutlines(name, own, snapshot.slide(name).origin) for name, own in drawn.items()
        )
