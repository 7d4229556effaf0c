"""Commands that start the dashboard."""

import argparse
from pathlib import Path

from engine.commands.common import Commands, add_command
from engine.commands.output import PARTLY_FAILED, SUCCESS, emit, print_notes, warn, with_progress
from engine.demo.downloads import REAL_SLIDES_OFFER
from engine.errors import SlideScoutError
from engine.locations import default_archive, demo_archive


def register(commands: Commands) -> None:
    """Add `serve` and `demo`."""
    _add_server_flags(add_command(commands, "serve", serve))
    parser = add_command(commands, "demo", demo, usual_archive=demo_archive)
    _add_server_flags(parser)
    parser.add_argument("--download", action="store_true", help=f"add {REAL_SLIDES_OFFER}")
    parser.add_argument("--no-serve", action="store_true", help="build it and stop, as --json does")


def serve(args: argparse.Namespace) -> int:
    """Open the dashboard."""
    return _serve(args, args.archive or default_archive())


def demo(args: argparse.Namespace) -> int:
    """Build an archive of generated slides and open the dashboard on it."""
    from engine.demo.build import add_real_slides, build_demo

    folder, status = args.archive or demo_archive(), SUCCESS
    with_progress(build_demo, folder)
    if args.download:
        try:
            print_notes(with_progress(add_real_slides, folder).notes)
        except SlideScoutError as error:
            warn(f"error: {error}")
            status = PARTLY_FAILED
    fields = {"archive": str(folder.resolve()), "examples": str(folder.resolve() / "examples")}
    emit(args, fields, f"The demo is ready in {folder}. `slidescout demo` opens it.")
    return status if args.no_serve or args.json else _serve(args, folder)


def _add_server_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, metavar="N", help="the port (default: 8501, or the next that is free)"
    )
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")
    parser.add_argument(
        "--network",
        action="store_true",
        help="serve other computers too, unencrypted, behind a password of 8 characters or more. "
        "It is asked for, unless SLIDESCOUT_PASSWORD holds it",
    )


def _serve(args: argparse.Namespace, folder: Path) -> int:
    from engine.server import serving  # Streamlit takes a second to import.

    serving.serve(folder, port=args.port, open_browser=not args.no_browser, network=args.network)
    return SUCCESS
