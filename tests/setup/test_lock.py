import re
from importlib import metadata
from itertools import combinations
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bootstrap import lockfile
from bootstrap.locking import TARGETS, applies, marker_for, wanted_groups

ROOT = Path(__file__).resolve().parents[2]
LOCKED = {group: list(map(Requirement, pins)) for group, pins in lockfile.read_lock(ROOT).items()}
AGAIN = "Run `python run.py lock`."


def versions(pins):
    found = {(canonicalize_name(pin.name), str(pin.specifier).removeprefix("==")) for pin in pins}
    assert len(dict(found)) == len(found), "A package has two versions."
    return dict(found)


def unmet(requirements, pinned):
    return [
        str(one)
        for one in requirements
        if (name := canonicalize_name(one.name)) not in pinned or pinned[name] not in one.specifier
    ]


@pytest.mark.parametrize("target", TARGETS, ids="-".join)
def test_the_lock_covers_all_that_is_declared(target):
    for group, requirements in wanted_groups(ROOT).items():
        pinned = versions(pin for pin in LOCKED["base"] + LOCKED[group] if applies(pin, target))
        assert unmet([one for one in requirements if applies(one, target)], pinned) == [], AGAIN


@pytest.mark.parametrize("group", ["base", "torch"])
def test_a_group_and_the_base_need_nothing_else_here(group):
    pins = LOCKED["base"] + LOCKED[group]
    pinned = versions(pin for pin in pins if not pin.marker or pin.marker.evaluate())
    installed = {canonicalize_name(one.name): one for one in metadata.distributions()}
    exact = [one for name, one in installed.items() if pinned.get(name) == one.version]
    if not exact:
        pytest.skip("this environment was not installed from the lock")
    needed = [Requirement(line) for one in exact for line in one.requires or ()]
    needed = [one for one in needed if not one.marker or one.marker.evaluate({"extra": ""})]
    assert unmet(needed, pinned) == []


def test_the_lock_holds_exact_versions_and_no_addresses():
    for line in (ROOT / lockfile.NAME).read_text(encoding="utf-8").splitlines()[1:]:
        assert re.fullmatch(r"|# \[[\w-]+\]|[\w.-]+==[\w.]+(; [\w .='-]+)?", line)


def test_a_marker_holds_on_its_targets_alone():
    by_platform = [TARGETS[start : start + 4] for start in range(0, len(TARGETS), 4)]
    parts = [*by_platform, TARGETS[::4], TARGETS[1:3], TARGETS[4:5]]
    for chosen in (set().union(*some) for n in (1, 2, 3) for some in combinations(parts, n)):
        pin = Requirement(f"a==1; {marker_for(chosen)}".removesuffix("; "))
        assert {target for target in TARGETS if applies(pin, target)} == chosen
    assert marker_for(TARGETS) == ""
