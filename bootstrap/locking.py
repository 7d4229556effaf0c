"""Write the lock file again: `python run.py lock [--upgrade | --upgrade-package NAME]`.

uv resolves once for each platform and Python, from wheels alone, so every pin has a wheel where
it applies. Versions that are already locked stay, if they can.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bootstrap import lockfile
from bootstrap.machine import OLDEST_GLIBC, OLDEST_MACOS, PYTHONS, dotted

_MANYLINUX = "manylinux_{}_{}".format(*OLDEST_GLIBC)
PLATFORMS = {
    f"x86_64-{_MANYLINUX}": ("linux", "x86_64"),
    f"aarch64-{_MANYLINUX}": ("linux", "aarch64"),
    "aarch64-apple-darwin": ("darwin", "arm64"),
    "x86_64-pc-windows-msvc": ("win32", "AMD64"),
}
"""By uv's names, each with its `sys_platform` and `platform_machine`."""
TARGETS = list(product(PLATFORMS, map(dotted, PYTHONS)))

Target = tuple[str, str]


def wanted_groups(root: Path) -> dict[str, list[Requirement]]:
    """Sort what the project declares into the lock's groups."""
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    extras = project["project"]["optional-dependencies"]
    lines = (root / "requirements.txt").read_text(encoding="utf-8").splitlines()
    # The build tools link the checkout into its environment.
    groups = {"base": [*project["build-system"]["requires"], "editables"], "torch": []}
    for line in filter(None, (line.partition("#")[0].strip() for line in lines)):
        if (name := _name(Requirement(line))) == "faiss-cpu":
            published = "sys_platform == 'linux' and platform_machine == 'x86_64'"
            groups["faiss-cpu"] = [line]
            groups["faiss-gpu"] = [f"{line.replace('faiss-cpu', 'faiss-gpu')}; {published}"]
        else:
            groups["torch" if name in ("torch", "torchvision", "timm") else "base"].append(line)
    groups |= {"uv": ["uv"], "dev": extras["dev"] + extras["cluster"]}
    return {group: list(map(Requirement, lines)) for group, lines in groups.items()}


def applies(requirement: Requirement, target: Target) -> bool:
    """Whether its marker holds there."""
    (system, processor), python = PLATFORMS[target[0]], target[1]
    facts = {"sys_platform": system, "platform_machine": processor, "python_version": python}
    return requirement.marker is None or requirement.marker.evaluate(facts)


def marker_for(targets: Collection[Target]) -> str:
    """Write a condition that holds on exactly these of the targets; none if they are all."""
    by_pythons = defaultdict(list)
    for name, platform in PLATFORMS.items():
        if pythons := tuple(
            python for at, python in TARGETS if at == name and (at, python) in targets
        ):
            by_pythons[pythons].append(platform)
    cases = []
    for pythons, platforms in by_pythons.items():
        when = [f"python_version in '{' '.join(pythons)}'"] if len(pythons) < len(PYTHONS) else []
        for where in _conditions(platforms):
            cases.append(" and ".join([*where, *when]))
    return " or ".join(cases)


def _conditions(platforms: Sequence[tuple[str, str]]) -> list[list[str]]:
    if len(platforms) == len(PLATFORMS):
        return [[]]
    conditions = {}
    for system, processor in platforms:
        conditions[system] = [f"sys_platform == '{system}'"]
        if any(other[0] == system and other not in platforms for other in PLATFORMS.values()):
            conditions[system].append(f"platform_machine == '{processor}'")
    return list(conditions.values())


def lock(root: Path, uv_options: Sequence[str]) -> None:
    """Resolve all groups together, then give each the pins that `base` does not have."""
    groups = wanted_groups(root)
    places: dict[str, dict[str, set[Target]]] = {group: defaultdict(set) for group in groups}
    for target in TARGETS:
        print(f"Resolving for {target[0]}, Python {target[1]}", file=sys.stderr)
        wanted = {group: [r for r in groups[group] if applies(r, target)] for group in groups}
        resolved = _resolve(root, (r for each in wanted.values() for r in each), target, uv_options)
        base = _closure(wanted["base"], resolved)
        for group in groups:
            for pin in base if group == "base" else _closure(wanted[group], resolved) - base:
                places[group][pin].add(target)
    lockfile.write_lock(
        root,
        {
            group: sorted(f"{pin}; {marker_for(at)}".removesuffix("; ") for pin, at in pins.items())
            for group, pins in places.items()
        },
    )


def _resolve(
    root: Path, requirements: Iterable[Requirement], target: Target, uv_options: Sequence[str]
) -> dict[str, list[str]]:
    """Give each pin with the names of the packages that need it."""
    locked = [Requirement(line) for lines in lockfile.read_lock(root).values() for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "pins.txt")  # uv prefers the versions that it finds here.
        output.write_text("\n".join(_unmarked(pin) for pin in locked if applies(pin, target)))
        command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--no-header"]
        command += ["--python-platform", target[0], "--python-version", target[1]]
        command += ["--python", sys.executable, "--only-binary=:all:", "--annotation-style=line"]
        subprocess.run(
            [*command, "--output-file", str(output), *uv_options],
            input="\n".join(map(_unmarked, requirements)),
            env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": dotted(OLDEST_MACOS)},
            text=True,
            check=True,
        )
        found = re.findall(r"^(\S+==\S+)(?: +# via (.*))?", output.read_text(), re.MULTILINE)
    return {pin: needers.split(", ") for pin, needers in found}


def _closure(roots: Iterable[Requirement], resolved: Mapping[str, Sequence[str]]) -> set[str]:
    names = set(map(_name, roots))
    by_name = {pin.partition("==")[0]: pin for pin in resolved}
    while more := {n for n, pin in by_name.items() if names & set(resolved[pin])} - names:
        names |= more
    return {by_name[name] for name in names}


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _unmarked(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0]


if __name__ == "__main__":
    try:
        lock(Path(__file__).resolve().parents[1], sys.argv[1:])
    except subprocess.CalledProcessError:
        sys.exit(f"{lockfile.NAME} is unchanged: uv gives the cause above.")
