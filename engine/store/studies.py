"""Reader studies: their cases and the ratings given so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.records.slides import SlideRecord
from engine.records.studies import Rating, Study
from engine.store.database import Database
from engine.store.rows import insert_rows
from engine.store.slide_rows import still_here


@dataclass(frozen=True)
class CaseRow:
    """A query and its hits as JSON. It is deleted when any of `slide_ids` leaves the archive."""

    number: int
    slide_ids: list[str]
    content: str


class StudyTables:
    """Several raters may work on one study at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, study: Study, cases: Sequence[CaseRow], slides: Mapping[str, SlideRecord]
    ) -> None:
        """Record a new study, less the cases that name one of its `slides` that has gone since."""
        owner = {"study_id": study.study_id}
        with self._database.write(revises=False) as connection:
            here = still_here(connection, slides)
            kept = [case for case in cases if here.issuperset(case.slide_ids)]
            insert_rows(connection, "studies", [vars(study)])
            insert_rows(connection, "study_cases", [owner | vars(case) for case in kept])

    def studies(self) -> list[Study]:
        """Every study, newest first."""
        with self._database.read() as connection:
            rows = connection.execute("SELECT * FROM studies ORDER BY created_at DESC").fetchall()
        return [Study(*row) for row in rows]

    def load(self, study_id: str) -> tuple[dict[int, str], list[Rating]]:
        """The content of a study's cases by number, and its ratings."""
        with self._database.read() as connection:
            cases = connection.execute(
                "SELECT number, content FROM study_cases WHERE study_id = ? ORDER BY number",
                [study_id],
            ).fetchall()
            ratings = connection.execute(
                "SELECT number, rater, scores, ranks FROM study_ratings WHERE study_id = ? "
                "ORDER BY number, rater",
                [study_id],
            ).fetchall()
        return dict(cases), [Rating(*row) for row in ratings]

    def rate(self, study_id: str, rating: Rating) -> bool:
        """Store a rating in place of the rater's earlier one. False if the case has gone."""
        with self._database.write(revises=False) as connection:
            connection.execute(
                "DELETE FROM study_ratings WHERE study_id = ? AND number = ? AND rater = ?",
                [study_id, rating.number, rating.rater],
            )
            added = connection.execute(
                "INSERT INTO study_ratings SELECT study_id, number, ?, ?, ?, slide_ids "
                "FROM study_cases WHERE study_id = ? AND number = ?",
                [rating.rater, rating.scores, rating.ranks, study_id, rating.number],
            ).fetchall()
        return bool(added[0][0])

    def delete(self, study_id: str) -> None:
        """Forget a study and its ratings."""
        with self._database.write(revises=False) as connection:
            for table in ("studies", "study_cases", "study_ratings"):
                connection.execute(f"DELETE FROM {table} WHERE study_id = ?", [study_id])
