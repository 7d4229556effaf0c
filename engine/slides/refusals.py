"""Why a file cannot be read, in words that name the remedy."""

import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import SlideScoutError
from engine.limits import MAX_QUERY_PIXELS

MAX_SLIDE_SIDE = 500_000
CONVERT = "Convert it to a tiled, pyramidal TIFF or OME-TIFF."


def damaged(name: str, detail: object) -> SlideScoutError:
    """The refusal of a file that is cut short or garbled."""
    return SlideScoutError(
        f"{name} is truncated or damaged ({brief(detail)}). "
        "If it is still being copied, try again when that is done; if not, copy it again."
    )


def unreadable(name: str, feature: str, remedy: str = CONVERT) -> SlideScoutError:
    """The refusal of a sound file for a `feature` that it has."""
    return SlideScoutError(f"{name} has {feature}, which cannot be read. {remedy}")


def fluorescent(name: str, channels: int) -> SlideScoutError:
    """The refusal of an image whose channels are not red, green and blue."""
    return SlideScoutError(
        f"{name} has {channels} channels, as in fluorescence imaging. Export it as an RGB image."
    )


def no_scan(name: str) -> SlideScoutError:
    """The refusal of a file whose images all show the glass slide, and none the section."""
    return SlideScoutError(
        f"{name} holds only a label, an overview or a thumbnail. Export the scan itself."
    )


@contextmanager
def needing(package: str, name: str, title: str) -> Iterator[None]:
    """Import a format's library here. The command names this very Python, as run.py has its own."""
    try:
        yield
    except ImportError as error:
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        command = join([sys.executable, "-m", "pip", "install", package])
        raise SlideScoutError(
            f"{name} is {title}, which needs {package} ({brief(error)}). "
            f"Run `{command}`, and try again."
        ) from error


def brief(detail: object) -> str:
    """A library's own words, as part of one line."""
    return " ".join(str(detail).split()).rstrip(".")[:160]


def inaccessible(name: str, error: OSError) -> SlideScoutError:
    """The refusal of a path that the operating system will not read."""
    if isinstance(error, FileNotFoundError):
        return SlideScoutError(
            f"{name} does not exist. Check the path, and that its drive is connected."
        )
    return SlideScoutError(
        f"{name} cannot be read ({error.strerror}). Check its permissions and its drive."
    )


def too_large_to_decode(name: str) -> SlideScoutError:
    """The refusal of an image that can only be decoded whole and would not fit in memory."""
    return SlideScoutError(
        f"{name} has over {MAX_QUERY_PIXELS // 10**6} million pixels, too many to read at once. "
        "Crop or shrink a query; convert a slide to a tiled TIFF."
    )


def check_decodable(name: str, width: int, height: int) -> None:
    """Refuse an image that is empty, or too large to be held whole."""
    if width * height > MAX_QUERY_PIXELS:
        raise too_large_to_decode(name)
    if width * height == 0:
        raise SlideScoutError(f"{name} has no pixels. Choose another image.")


def check_slide_size(name: str, width: int, height: int) -> None:
    """Refuse a slide that is empty, or larger than any scanner makes."""
    if width * height == 0:
        raise damaged(name, "it has no pixels")
    if max(width, height) > MAX_SLIDE_SIDE:
        raise SlideScoutError(
            f"{name} claims {width:,} × {height:,} pixels, over the limit of "
            f"{MAX_SLIDE_SIDE:,} a side. Check the file, or export it in parts."
        )
