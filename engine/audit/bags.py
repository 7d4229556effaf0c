"""Finding feature files that hold the same patches, in any order, format or precision."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from engine.arrays import Array
from engine.progress import OnProgress, Progress, portion
from engine.records.audits import Twins
from engine.records.sets import Member
from engine.store.audits import AuditTables
from engine.store.vectors import VectorFiles

_SKETCHED = 16
_BAGS_AT_ONCE = 256
_HOLDERS = 8
"""A patch that many slides have, such as a blank one, leads to this many of them."""
_LEAST_SHARE = 0.25
_FEWEST_SHARED = 4


def find_same_bags(
    files: VectorFiles, members: Mapping[str, Member], tables: AuditTables, on_progress: OnProgress
) -> None:
    """Check and store the bags that no audit has. Only those with a common hash are compared."""
    _sketch(files, list(members.values()), tables, portion(on_progress, 0, 0.9))
    met, sketches = tables.met(), tables.sketches()
    known = {twins.slides for twins in tables.load().twins}
    holders: defaultdict[int, list[Member]] = defaultdict(list)
    found = []
    for done, member in enumerate(members.values()):
        on_progress(Progress(0.9 + 0.1 * done / len(members), "Comparing features"))
        sketch = sketches.get(member.key, ())
        earlier = Counter(other for patch in sketch for other in holders[patch][:_HOLDERS])
        for other, _ in earlier.most_common(_HOLDERS):
            names = other.slide_id, member.slide_id
            if names in known or (met[other.key] and met[member.key]):
                continue
            if share := _shared(*(_hashes(files.bag(one.key)) for one in (other, member))):
                found.append(Twins(names, share))
        for patch in sketch:
            holders[patch].append(member)
    tables.record([member.key for member in members.values()], found, members)


def _sketch(
    files: VectorFiles, members: list[Member], tables: AuditTables, on_progress: OnProgress
) -> None:
    met = tables.met()
    new = [member for member in members if member.key not in met]
    for start in range(0, len(new), _BAGS_AT_ONCE):
        batch, sketches = new[start : start + _BAGS_AT_ONCE], {}
        for done, member in enumerate(batch, start):
            on_progress(Progress(done / len(new), f"Feature file {done + 1:,} of {len(new):,}"))
            sketches[member.key] = _hashes(files.bag(member.key))[:_SKETCHED].tolist()
        tables.expect(batch, sketches)


def _hashes(bag: Array) -> Array:
    """One number for each distinct patch, in rising order. Half precision keeps it the same."""
    largest = np.finfo(np.float16).max
    patches = np.ascontiguousarray(bag.clip(-largest, largest), "<f2")
    digests = (hashlib.sha256(patch).digest()[:8] for patch in patches[patches.any(axis=1)])
    return np.unique(np.frombuffer(b"".join(digests), "<i8"))


def _shared(first: Array, second: Array) -> float:
    """The share of the smaller bag that the other has too, or 0 if blanks could explain it."""
    count = len(np.intersect1d(first, second, assume_unique=True))
    share = count / min(len(first), len(second))
    identical = count == len(first) == len(second)
    return share if identical or (count >= _FEWEST_SHARED and share >= _LEAST_SHARE) else 0
