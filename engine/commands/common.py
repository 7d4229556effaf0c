"""The flags that commands share, and the archive that they name."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from engine.locations import default_archive

if TYPE_CHECKING:
    from engine.archive import Archive

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[[argparse.Namespace], int]


def add_command(
    commands: Commands, name: str, handler: Handler, *, nested: bool = False
) -> argparse.ArgumentParser:
    """Add a command that takes `--archive` and `--json`. The handler's docstring is its help."""
    # A shortened flag would stop working once a later release had another like it.
    parser = commands.add_parser(
        name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False
    )
    # With a default, a nested command would undo the same flags given before its name.
    unset: dict[str, Any] = {"default": argparse.SUPPRESS} if nested else {}
    parser.add_argument("--archive", type=Path, metavar="DIR", help="the archive's folder", **unset)
    parser.add_argument("--json", action="store_true", help="print JSON Lines", **unset)
    parser.set_defaults(**{"nested_handler" if nested else "handler": handler})
    return parser


def open_archive(args: argparse.Namespace, *, create: bool = False) -> "Archive":
    """The archive that the command names. Only commands that add slides may `create` one."""
    from engine.archive import Archive  # Here, so that --help is instant.

    if args.archive is None:
        return Archive.open(default_archive())
    return Archive.open(args.archive, create=create)


def add_set_option(parser: argparse.ArgumentParser) -> None:
    """Let a command work on a set other than the default."""
    parser.add_argument("--set", dest="embedding_set", metavar="NAME", help="the embedding set")


def given_flags(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The flags that were given, so that the rest keep the call's own defaults."""
    return {name: vars(args)[name] for name in names if vars(args)[name] is not None}
