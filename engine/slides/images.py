"""Loading a query through the same readers as slides, so that their colours agree."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.slides.opening import open_file, open_stream
from engine.slides.plain import from_array, from_pillow, read_whole


def load_image(source: str | Path | bytes | Image.Image | Array, name: str | None = None) -> Pixels:
    """A path, a file's bytes, a Pillow image or an array as upright sRGB; errors say `name`."""
    name = name or (str(source) if isinstance(source, str | Path) else "The image")
    if isinstance(source, np.ndarray):
        return from_array(source, name)
    if isinstance(source, Image.Image):
        return from_pillow(source, name)
    if isinstance(source, bytes):
        opened = open_stream(io.BytesIO(source), name)
    elif isinstance(source, str | Path):
        opened = open_file(Path(source).expanduser(), name)
    else:
        raise SlideScoutError(
            f"{name} is a {type(source).__name__}. Give a path, bytes, a Pillow image or an array."
        )
    with opened:
        return read_whole(opened)
