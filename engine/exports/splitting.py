"""Dealing tiles to training, validation and test, with each patient on one side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from engine.naming import digest

_SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}
_MOST_GUARDED_LAST = ("train", "val", "unused", "test")


def most_guarded(splits: Iterable[tuple[str, str]]) -> dict[str, str]:
    """One split for each patient, of (patient, split) pairs that may disagree."""
    known = [pair for pair in splits if pair[1] in _MOST_GUARDED_LAST]
    return dict(sorted(known, key=lambda pair: _MOST_GUARDED_LAST.index(pair[1])))


def deal(tiles: Sequence[tuple[str, str]], settled: Mapping[str, str]) -> dict[str, str]:
    """The split of each patient among (patient, class) pairs. The `settled` ones stay."""
    own: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for patient, name in tiles:
        own[patient][name] += 1
    totals = Counter(name for _, name in tiles)
    splits = {patient: settled[patient] for patient in own if patient in settled}
    dealt = Counter((splits[patient], name) for patient, name in tiles if patient in splits)
    for patient in sorted(own.keys() - splits.keys(), key=lambda p: (-own[p].total(), digest(p))):
        # As shares of each class, so that a rare one counts as much as a common one.
        wanting = {
            split: sum(
                count / totals[name] * (share - dealt[split, name] / totals[name])
                for name, count in own[patient].items()
            )
            for split, share in _SHARES.items()
        }
        untaught = any(not dealt["train", name] for name in own[patient])
        splits[patient] = split = "train" if untaught else max(wanting, key=wanting.__getitem__)
        dealt.update({(split, name): count for name, count in own[patient].items()})
    return splits
