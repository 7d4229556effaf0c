"""What has been measured of each concept on each slide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from engine.records.concepts import Measurement
from engine.records.slides import SlideRecord
from engine.store.database import Database
from engine.store.rows import insert_rows
from engine.store.slide_rows import still_here

_MEASUREMENT = msgspec.json.Decoder(Measurement)


@dataclass(frozen=True)
class MeasurementRow:
    """`versions` are those of the concepts that competed, by id. `basis` stands for the rest."""

    concept_id: str
    versions: Mapping[str, str]
    basis: str
    measurement: Measurement


class MeasurementTable:
    """A slide has one measurement of a concept: the latest."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._read = lru_cache(16)(self._read_concept)

    def of(self, concept_id: str) -> Mapping[str, MeasurementRow]:
        """A concept's rows, by slide id."""
        return self._read(concept_id, self._database.revision())

    def add(self, rows: Sequence[MeasurementRow], slides: Mapping[str, SlideRecord]) -> None:
        """Store rows, less those whose slide or concept has gone since."""
        with self._database.write() as connection:
            here = still_here(connection, slides)
            concepts = {row[0] for row in connection.execute("FROM concepts").fetchall()}
            kept = [
                {
                    "concept_id": row.concept_id,
                    "slide_id": row.measurement.slide_id,
                    "versions": msgspec.json.encode(row.versions).decode(),
                    "basis": row.basis,
                    "content": msgspec.json.encode(row.measurement).decode(),
                }
                for row in rows
                if row.measurement.slide_id in here and row.concept_id in concepts
            ]
            connection.execute(
                "DELETE FROM concept_measurements WHERE concept_id || slide_id IN "
                "(SELECT unnest(?::VARCHAR[]))",
                [[row["concept_id"] + row["slide_id"] for row in kept]],
            )
            insert_rows(connection, "concept_measurements", kept)

    def _read_concept(self, concept_id: str, revision: str) -> Mapping[str, MeasurementRow]:
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT * EXCLUDE concept_id FROM concept_measurements WHERE concept_id = ? "
                "ORDER BY slide_id",
                [concept_id],
            ).fetchall()
        return {
            slide_id: MeasurementRow(
                concept_id, msgspec.json.decode(versions), basis, _MEASUREMENT.decode(content)
            )
            for slide_id, versions, basis, content in rows
        }
