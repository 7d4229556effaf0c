"""Finding the slides among files and folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.records import Failure
from engine.slides.formats import SLIDE_SUFFIXES
from engine.slides.parts import slide_parts


@dataclass(frozen=True)
class Found:
    """The slides to open, and the paths that cannot be."""

    slides: list[Path]
    refused: list[Failure]


def find_slides(paths: Sequence[Path]) -> Found:
    """The slides in `paths`, as sorted absolute paths."""
    slides, refused = set(), []
    for path in (path.resolve() for path in paths):
        if path.is_dir():
            files = [f for f in path.rglob("*") if f.suffix.lower() in SLIDE_SUFFIXES]
            slides |= {slide_parts(file)[0] for file in files}
        elif path.exists():
            slides.add(path)
        else:
            refused.append(Failure(str(path), f"{path} does not exist. Check the path."))
    return Found(sorted(slides), refused)


def slide_stem(path: Path) -> str:
    """A slide's name without its extension."""
    return path.stem.removesuffix(".ome")
