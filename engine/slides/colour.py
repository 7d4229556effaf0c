"""From samples of any depth, colour model and profile to 8-bit sRGB on white."""

import io
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from engine.arrays import Array, Pixels
from engine.slides.source import WHITE

_FEWEST_TRIPLES = 100


def white_level(samples: Array) -> float:
    """The value that means white, judged by the values: 16-bit files often hold 12 bits."""
    if samples.dtype == np.uint8:
        return WHITE
    finite = samples[np.isfinite(samples)].astype(np.float32)
    brightest = float(np.percentile(finite, 99.99)) if finite.size else 0.0
    # Resampling leaves values of a 0 to 1 image a little above 1.
    if samples.dtype.kind in "fb" and brightest <= 1.5:
        return 1.0
    return next((2**bits - 1 for bits in range(8, 17) if brightest < 2**bits), brightest)


def to_bytes(samples: Array, white: float) -> Array:
    """Samples as uint8, with `white` at 255."""
    if samples.dtype == np.uint8 and white == WHITE:
        return samples
    scaled = np.nan_to_num(samples.astype(np.float32) * (WHITE / white), nan=WHITE)
    return np.rint(scaled.clip(0, WHITE)).astype(np.uint8)


def flatten(samples: Array, premultiplied: bool = False) -> Pixels:
    """Grey or RGB bytes shaped (height, width, 1 to 4), with any alpha laid over white."""
    channels = samples.shape[2]
    if channels == 3:
        return samples
    if channels == 4:
        colour = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
    else:
        colour = cv2.cvtColor(np.ascontiguousarray(samples[..., 0]), cv2.COLOR_GRAY2RGB)
    if channels == 1:
        return colour
    alpha = cv2.extractChannel(samples, channels - 1)
    if alpha.min() == WHITE:
        return colour
    alpha = cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB)
    if not premultiplied:
        colour = cv2.multiply(colour, alpha, scale=1 / WHITE)
    return cv2.add(colour, WHITE - alpha)


def from_ycbcr(samples: Array) -> Pixels:
    """Bytes of luma, blue chroma and red chroma as RGB."""
    return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)


def is_ycbcr(samples: Array, stated: bool) -> bool:
    """Whether triples of bytes are YCbCr and not RGB; as `stated` if they do not show it.

    Taken for YCbCr, RGB gives colours that do not exist. True YCbCr has its detail in the luma.
    """
    triples = samples.reshape(-1, 3)[::7]
    # Padding is black or white, whichever the model.
    triples = triples[(triples.max(axis=1) > 8) & (triples.min(axis=1) < 247)].astype(np.float32)
    if len(triples) < _FEWEST_TRIPLES:
        return stated
    rgb = cv2.cvtColor((triples[None, :, [0, 2, 1]]) / WHITE, cv2.COLOR_YCrCb2RGB)[0]
    impossible = (np.abs(rgb - 0.5) > 0.55).any(axis=1).mean()
    if stated:
        return bool(impossible < 0.2)
    luma, *chroma = triples.std(axis=0)
    return bool(impossible < 0.01 and luma > 1.5 * max(chroma))


def from_lab(samples: Array) -> Pixels:
    """Bytes of CIELAB as TIFF has them, with signed colour axes, as RGB."""
    unsigned: Array = samples ^ np.array([0, 128, 128], np.uint8)
    return cv2.cvtColor(unsigned, cv2.COLOR_LAB2RGB)


def from_cmyk(inks: Array, profile: bytes | None) -> Pixels:
    """CMYK bytes shaped (height, width, 4) as sRGB."""
    image = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
    transform = _transform(profile, "CMYK") if profile else None
    return np.array(transform.apply(image) if transform else image.convert("RGB"))


def to_srgb(pixels: Pixels, profile: bytes | None) -> Pixels:
    """RGB pixels with their ICC profile applied."""
    transform = _transform(profile, "RGB") if profile else None
    return np.array(transform.apply(Image.fromarray(pixels))) if transform else pixels


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The way to sRGB, or None if the profile is unreadable, of another mode, or sRGB already."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # LittleCMS's cache is not thread-safe.
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        colours = np.mgrid[0:256:51, 0:256:51, 0:256:51].T.reshape(1, -1, 3).astype(np.uint8)
        moved = np.asarray(transform.apply(Image.fromarray(colours)))
        if cv2.absdiff(moved, colours).max() <= 1:
            return None
    return transform
