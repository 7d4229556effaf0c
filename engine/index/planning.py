"""Which segments to build, so that an index keeps few of them and rewrites each row seldom."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.index.segments import Kind, Segment
from engine.index.shards import Shard, grouped, total_rows

# Fewer rows than this are searched exactly, in no segment.
MIN_SEGMENT_ROWS = 4096
# Up to here, an exact scan takes a few milliseconds.
MAX_FLAT_ROWS = 65_536
# These bound the memory and the time of one build.
MAX_SEGMENT_ROWS = 1 << 24
MAX_PAPER_SEGMENT_ROWS = 1 << 18
# Removed rows leave a small segment at once, and a large one when they are this share of it.
QUICK_REBUILD_ROWS = 1 << 19
MAX_REMOVED_SHARE = 0.1


@dataclass(frozen=True)
class MergePlan:
    """The segments that stay, and the shards of each new one."""

    keep: tuple[Segment, ...]
    build: tuple[tuple[Shard, ...], ...]
    kind: Kind


def plan(
    segments: Sequence[Segment], shards: Sequence[Shard], kind: Kind | None, *, purge: bool = False
) -> MergePlan:
    """Gather the unindexed shards, with every segment under twice the size of what is gathered.

    A row is thus rewritten only when its segment grows by half. `purge` leaves no removed row.
    With no `kind`, the number of rows chooses it.
    """
    present = {shard.key for shard in shards}
    kind = kind or (Kind.FLAT if total_rows(shards) <= MAX_FLAT_ROWS else Kind.IVF)
    if kind is Kind.PAPER_GRAPH:
        smallest, largest = 1, MAX_PAPER_SEGMENT_ROWS
    else:
        smallest, largest = MIN_SEGMENT_ROWS, MAX_SEGMENT_ROWS

    keep = [segment for segment in segments if not _is_stale(segment, present, purge)]
    keep.sort(key=lambda segment: segment.rows, reverse=True)
    gathered = total_rows(_outside(keep, shards))
    if gathered < smallest:
        return MergePlan(tuple(keep), (), kind)
    while keep and keep[-1].rows < 2 * gathered and keep[-1].rows + gathered <= largest:
        gathered += keep.pop().rows
    groups = grouped(_outside(keep, shards), largest)
    return MergePlan(tuple(keep), tuple(g for g in groups if total_rows(g) >= smallest), kind)


def _is_stale(segment: Segment, present: set[str], purge: bool) -> bool:
    rows = segment.rows
    removed = sum(
        count for key, count in zip(segment.keys, segment.counts, strict=True) if key not in present
    )
    return removed > (0 if purge or rows <= QUICK_REBUILD_ROWS else MAX_REMOVED_SHARE * rows)


def _outside(segments: Sequence[Segment], shards: Sequence[Shard]) -> list[Shard]:
    covered = {key for segment in segments for key in segment.keys}
    return [shard for shard in shards if shard.key not in covered]
