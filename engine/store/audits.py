"""What audits have compared and found, and what the user has decided about it."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass

from engine.geometry import Region
from engine.records.audits import AuditFinding, FindingState, Outlier, Twins
from engine.records.sets import Member
from engine.records.slides import SlideRecord
from engine.store.database import Database
from engine.store.rows import AMONG, held_keys, insert_rows, read_settings, set_setting
from engine.store.slide_rows import still_here

_FINISHED, _UNJUDGED = "audit_finished_at", "audit_unjudged"


@dataclass(frozen=True)
class StoredAudit:
    """All that findings are made from. `twins` leaves out slides that were encoded again since."""

    twins: list[Twins]
    outliers: list[Outlier]
    decisions: dict[str, FindingState]


class AuditTables:
    """Work is stored as it is done, and never for a slide that has been removed meanwhile."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self) -> StoredAudit:
        """What has been found so far."""
        with self._database.read() as connection:
            held = held_keys(connection)
            twins = connection.execute("FROM audit_twins ORDER BY len(regions)").fetchall()
            outliers = connection.execute("FROM audit_outliers").fetchall()
            decisions = connection.execute("SELECT finding_id, state FROM audit_decisions")
            decided = dict(decisions.fetchall())
        # Of two proofs of one pair, that with pictures comes last and stays.
        pairs = {
            tuple(names): Twins(tuple(names), overlap, _regions(regions), _regions(close_ups))
            for names, keys, overlap, regions, close_ups in twins
            if held.issuperset(keys)
        }
        return StoredAudit(list(pairs.values()), [Outlier(*row) for row in outliers], decided)

    def met(self) -> dict[str, bool]:
        """For each key that an audit has met, whether its slide has been checked."""
        with self._database.read() as connection:
            return dict(connection.execute("SELECT key, checked FROM audit_slides").fetchall())

    def sketches(self) -> dict[str, list[int]]:
        """The bags' sketches, by key."""
        query = "SELECT key, sketch FROM audit_slides WHERE sketch IS NOT NULL"
        with self._database.read() as connection:
            return dict(connection.execute(query).fetchall())

    def finished(self) -> tuple[float | None, list[str]]:
        """When an audit last ran to its end, and its notes on the labels that it did not judge."""
        with self._database.read() as connection:
            settings = read_settings(connection)
        moment = settings.get(_FINISHED)
        return float(moment) if moment else None, settings.get(_UNJUDGED, "").splitlines()

    def expect(
        self, members: Sequence[Member], sketches: Mapping[str, list[int]] | None = None
    ) -> None:
        """Note members that are to be checked, for the first time or again."""
        with self._database.write(revises=False, passing=True) as connection:
            held, keys = held_keys(connection), [member.key for member in members]
            connection.execute(f"DELETE FROM audit_slides WHERE key {AMONG}", [keys])
            rows = [
                {"slide_id": member.slide_id, "key": member.key, "checked": False}
                | ({"sketch": sketches[member.key]} if sketches else {})
                for member in members
                if member.key in held
            ]
            insert_rows(connection, "audit_slides", rows)

    def record(
        self, checked: Collection[str], found: Sequence[Twins], members: Mapping[str, Member]
    ) -> None:
        """Store the twins among those `members`, and the keys that need no more checking."""
        rows = [
            {
                "slide_ids": twins.slides,
                "keys": [members[slide_id].key for slide_id in twins.slides],
                "overlap": twins.overlap,
                "regions": _numbers(twins.regions),
                "close_ups": _numbers(twins.close_ups),
            }
            for twins in found
        ]
        with self._database.write(revises=False, passing=True) as connection:
            held = held_keys(connection)
            kept = [row for row in rows if held.issuperset(row["keys"])]  # type: ignore[arg-type]
            insert_rows(connection, "audit_twins", kept)
            query = f"UPDATE audit_slides SET checked = true WHERE key {AMONG}"
            connection.execute(query, [list(checked)])

    def finish(
        self,
        outliers: Sequence[Outlier],
        unjudged: Sequence[str],
        slides: Mapping[str, SlideRecord],
    ) -> None:
        """Replace the outliers, and forget vectors that the archive no longer has."""
        with self._database.write(revises=False, passing=True) as connection:
            connection.execute("""
                DELETE FROM audit_outliers;
                DELETE FROM audit_slides WHERE key NOT IN (SELECT key FROM members);
                DELETE FROM audit_twins WHERE keys[1] NOT IN (SELECT key FROM members)
                    OR keys[2] NOT IN (SELECT key FROM members);
            """)
            here = still_here(connection, slides)
            rows = [vars(outlier) for outlier in outliers if outlier.slide_id in here]
            insert_rows(connection, "audit_outliers", rows)
            set_setting(connection, _FINISHED, str(time.time()))
            set_setting(connection, _UNJUDGED, "\n".join(unjudged))

    def decide(
        self,
        findings: Sequence[AuditFinding],
        state: FindingState,
        slides: Mapping[str, SlideRecord],
    ) -> None:
        """Give findings on those `slides` a state."""
        with self._database.write(revises=False) as connection:
            here, ids = still_here(connection, slides), [finding.id for finding in findings]
            connection.execute(f"DELETE FROM audit_decisions WHERE finding_id {AMONG}", [ids])
            rows = [
                {"finding_id": finding.id, "slide_ids": finding.slides, "state": state}
                for finding in findings
                if state != "open" and here.issuperset(finding.slides)
            ]
            insert_rows(connection, "audit_decisions", rows)


def _numbers(regions: Sequence[Region]) -> list[list[float]]:
    return [list(map(float, astuple(region))) for region in regions]


def _regions(rows: Sequence[Sequence[float]]) -> tuple[Region, ...]:
    return tuple(Region(x, y, w, h, angle, bool(flip)) for x, y, w, h, angle, flip in rows)
