"""Programs written against a release keep working: public-surface.txt may only grow.

Run this file as a module to print the surface as it is now.
"""

import argparse
import dataclasses
import inspect
import re
import typing
from pathlib import Path

import engine
from engine.cli import build_parser

PINNED = Path(__file__).with_name("public-surface.txt")


def command_lines(parser, name="slidescout"):
    yield name
    positionals = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, child in action.choices.items():
                yield from command_lines(child, f"{name} {command}")
        elif not isinstance(action, argparse._HelpAction):
            assert action.help, f"{name} {action.dest} has no help"
            positionals += not action.option_strings
            for flag in action.option_strings or [f"argument {positionals}"]:
                yield f"{name} {flag}" + (" (required)" if action.required else "")
                yield from (f"{name} {flag} {choice}" for choice in action.choices or ())


def value_lines(annotation, seen):
    """The fields and properties of each dataclass that an annotation leads to."""
    for inner in typing.get_args(annotation):
        yield from value_lines(inner, seen)
    if dataclasses.is_dataclass(annotation) and annotation not in seen:
        seen.add(annotation)
        hints = typing.get_type_hints(annotation)
        properties = [n for n, value in vars(annotation).items() if isinstance(value, property)]
        yield from (f"{annotation.__name__}.{name}" for name in [*hints, *properties])
        for hint in hints.values():
            yield from value_lines(hint, seen)


def call_lines(name, function):
    yield f"{name}()"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        default = getattr(parameter.default, "__name__", repr(parameter.default))
        default = "(required)" if parameter.default is parameter.empty else f"= {default}"
        if parameter.name != "self":
            yield f"{name}({parameter.name}) {place} {default}"


def surface():
    lines, seen = [f"engine.{getattr(engine, name).__name__}" for name in engine.__all__], set()
    lines += [f"Archive.{name}" for name in typing.get_type_hints(engine.Archive)]
    for value in (engine.Progress, engine.Region, engine.SlideRegion, engine.SlideLabels):
        lines += [*call_lines(value.__name__, value), *value_lines(value, seen)]
    for name, method in inspect.getmembers(engine.Archive, inspect.isroutine):
        if not name.startswith("_"):
            lines += call_lines(f"Archive.{name}", method)
            lines += value_lines(typing.get_type_hints(method)["return"], seen)
    for source in Path(engine.__file__).parent.rglob("*.py"):
        lines += re.findall(r'"(SLIDESCOUT_[A-Z_]+)"', source.read_text(encoding="utf-8"))
    return sorted({*lines, *command_lines(build_parser())})


def test_nothing_pinned_has_gone():
    assert set(PINNED.read_text().splitlines()) - set(surface()) == set()


def test_nothing_has_become_public_unpinned():
    assert set(surface()) - set(PINNED.read_text().splitlines()) == set()


def test_every_public_name_is_in_the_manual():
    page = (PINNED.parents[2] / "docs/command-line-and-python.md").read_text(encoding="utf-8")
    names = {*re.findall(r"(?m)^(?:[A-Z]\w+|engine)\.(\w+)", "\n".join(surface()))}
    assert {name for name in names if not re.search(rf"[.`]{name}[(`]", page)} == set()


if __name__ == "__main__":
    print("\n".join(surface()))
