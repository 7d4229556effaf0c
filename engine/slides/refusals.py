"""Why a file cannot be read, in words that name the remedy."""

from engine.errors import SlideScoutError
from engine.limits import MAX_QUERY_PIXELS

MAX_SLIDE_SIDE = 500_000
CONVERT = "Convert it to a tiled, pyramidal TIFF or OME-TIFF."


def damaged(name: str, detail: object) -> SlideScoutError:
    """The refusal of a file that is cut short or garbled."""
    cause = " ".join(str(detail).split()).rstrip(".")[:160]
    return SlideScoutError(
        f"{name} is truncated or damaged ({cause}). "
        "If it is still being copied, try again when that is done; if not, copy it again."
    )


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
