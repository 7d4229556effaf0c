"""The flags that commands share, and the archive that they name."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from engine.errors import SlideScoutError
from engine.locations import default_archive

if TYPE_CHECKING:
    from engine.archive import Archive

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[[argparse.Namespace], int]

REGION = (
    "SLIDE_ID for all of a slide, SLIDE_ID@X,Y,WIDTH,HEIGHT[,ANGLE] (the centre and size in "
    "level-0 pixels, and degrees clockwise), or a hit's id"
)
ENCODER = "such as resnet18, dinov2-small or uni (the manual lists more), or a timm model"
WEIGHTS = "a safetensors or PyTorch file of the encoder's weights (default: they are downloaded)"


def add_command(
    commands: Commands,
    name: str,
    handler: Handler,
    *,
    nested: bool = False,
    usual_archive: Callable[[], Path] = default_archive,
) -> argparse.ArgumentParser:
    """Add a command that takes `--archive` and `--json`. The handler's docstring is its help."""
    told = handler.__doc__ or ""
    # A shortened flag would stop working once a later release had another like it.
    parser = commands.add_parser(
        name, help=told.partition("\n")[0], description=told, allow_abbrev=False
    )
    # With a default, a nested command would undo the same flags given before its name.
    unset: dict[str, Any] = {"default": argparse.SUPPRESS} if nested else {}
    folder = f"the archive's folder (default: {usual_archive()})".replace("%", "%%")
    parser.add_argument("--archive", type=Path, metavar="DIR", help=folder, **unset)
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
    """Let a command of slide search work on another set."""
    parser.add_argument(
        "--set",
        dest="embedding_set",
        metavar="NAME",
        help="a set, as `sets` lists it (default: the one that finds similar slides)",
    )


def add_seed_option(parser: argparse.ArgumentParser) -> None:
    """Let a command that makes random choices make others."""
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="fixes the random choices (default: 0)"
    )


def add_new_file_options(parser: argparse.ArgumentParser, kinds: str) -> None:
    """Add FILE and `--overwrite`, which `new_file` reads."""
    parser.add_argument("path", type=Path, metavar="FILE", help=f"the {kinds} file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def new_file(args: argparse.Namespace) -> Path:
    """FILE, unless writing it would replace another unasked."""
    path: Path = args.path
    if path.exists() and not args.overwrite:
        raise SlideScoutError(f"{path} exists. Choose another name, or add --overwrite.")
    return path


def given_flags(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The flags that were given, so that the rest keep the call's own defaults."""
    return {name: vars(args)[name] for name in names if vars(args)[name] is not None}
