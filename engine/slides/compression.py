"""What a JPEG or JPEG 2000 stream says of its own colours, which its container often misstates."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import cv2
import imagecodecs
import numpy as np
import simplejpeg

from engine.arrays import Array, Pixels
from engine.slides import colour
from engine.slides.tiled import DECODING_ERRORS

# Tells a JPEG decoder that the channels are RGB, unless the stream has a marker of its own.
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_CODESTREAM, _CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"
_FRAME_MARKERS, _LOSSLESS_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}, (0xC3, 0xCB)
_YCBCR_BOX = b"colr\x01\0\0\0\0\0\x12"
_TILES_ASKED, _TRIPLES_ASKED = 6, 2**16


def holds_ycbcr(lengths: Sequence[int], stored: Callable[[int], Array], stated: bool) -> bool:
    """Converters copy tiles and guess the label, so the values `stored` in the fullest decide."""
    triples = [np.empty((0, 3), np.uint8)]
    for number in np.argsort(lengths)[-_TILES_ASKED:].tolist():
        with suppress(*DECODING_ERRORS):
            own = stored(number).reshape(-1, 3)
            triples.append(own[:: len(own) // _TRIPLES_ASKED + 1].copy())
    return colour.is_ycbcr(np.vstack(triples), stated)


def jpeg_shrinks(width: int, height: int) -> tuple[int, ...]:
    """The factors by which JPEG tiles of this size can be shrunk while decoding."""
    return (1, 2, 4, 8) if width % 8 == height % 8 == 0 else (1,)


def decode_jpeg(stream: bytes, is_rgb: bool, shrink: int, tile_area: int) -> Pixels:
    """An 8-bit colour JPEG as RGB, `shrink` times smaller. Its own markers outrank `is_rgb`."""
    height, width, _, subsampling = simplejpeg.decode_jpeg_header(stream)
    if width * height > 4 * tile_area:
        raise ValueError("the tile claims to be larger than its place")
    width, height = -(-width // shrink), -(-height // shrink)
    # The decoder neither converts nor shrinks these, and asking it to shrink corrupts memory.
    if _is_lossless(stream):
        pixels = imagecodecs.jpeg8_decode(stream, colorspace="RGB", outcolorspace="RGB")
        pixels = pixels if is_rgb else colour.from_ycbcr(pixels)
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    # Only chroma is ever subsampled.
    if is_rgb and subsampling == "444":
        stream = stream[:2] + _RGB_MARKER + stream[2:]
    return simplejpeg.decode_jpeg(stream, min_width=width, min_height=height)


def _is_lossless(stream: bytes) -> bool:
    at = stream.index(0xFF, 2)
    while (marker := stream[at + 1]) not in _FRAME_MARKERS:
        has_length = marker not in (0, 1, 0xFF, *range(0xD0, 0xDA))
        length = 2 + (stream[at + 2] << 8 | stream[at + 3]) if has_length else 1
        at = stream.index(0xFF, at + length)
    return marker in _LOSSLESS_MARKERS


def keeps_components(stream: bytes) -> bool:
    """Whether a JPEG 2000 stream of three components decodes to them as they were stored.

    The decoder makes RGB if the stream names a colour transform, or has subsampled chroma.
    """
    start = stream.index(_CODESTREAM)
    # The size segment ends with a depth and two sampling steps for each component.
    components, chroma_step = stream[start + 41], stream[start + 46]
    if components < 3 or chroma_step != 1 or _YCBCR_BOX in stream[:start]:
        return False
    at = start + 2
    while stream[at : at + 2] != _CODING_STYLE:
        at += 2 + (stream[at + 2] << 8 | stream[at + 3])
    return not stream[at + 8]
