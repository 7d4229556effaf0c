"""What sets tissue apart from glass, in a slide's overview and in a query alike.

There are two signs, and either is enough. Stain is colour that the glass lacks. Detail is fine
structure darker than its surroundings, which finds fat, weak counterstains and grey images, and
which shadows, tints and the edges of scanned areas do not have.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.slides import masks

_DETAIL_REACH = 6
_FAINTEST_DETAIL = 4
_LEAST_CONTRAST = 10
_MOST_NOISE = 6
"""Any more is the texture of an image with no glass in it."""
_NOISE_BLOCK = 16
_FAINTEST_STAIN = 20
_MUCH_DETAIL = 0.14


@dataclass(frozen=True)
class Appearance:
    """The signs of tissue at each pixel, in grey levels."""

    balanced: Pixels
    """The image under a light in which its glass is white."""
    stain: Array
    detail: Array
    noise: float
    """How much detail the camera's noise alone can show."""

    def tissue(self, usable: Array, *, faint: bool = False) -> Array:
        """The mask of the `usable` pixels that look like tissue."""
        least = _FAINTEST_DETAIL / 2 if faint else _FAINTEST_DETAIL
        detailed = masks.above(self.detail, max(least, self.noise))
        share = cv2.blur(cv2.bitwise_and(detailed, usable), (11, 11))
        # The window spreads detail over the glass beside it; shrinking takes that back.
        much = masks.shrunk(masks.above(share, 255 * _MUCH_DETAIL), 2)
        return (much | masks.above(self.stain, max(_FAINTEST_STAIN, self.noise))) & usable


def measure(pixels: Pixels, usable: Array) -> Appearance:
    """Measure an image, taking its glass and noise from the `usable` mask, which is not empty."""
    if is_dark_field(pixels):
        pixels = _as_bright_field(pixels)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    smooth = cv2.GaussianBlur(grey, (5, 5), 1)
    detail = cv2.subtract(masks.closed(smooth, _DETAIL_REACH), smooth)
    softened = cv2.blur(pixels, (3, 3))
    balanced = cv2.transform(softened, np.diag(255 / _glass_colour(softened, usable)))
    darkest, brightest = masks.channel_range(balanced)
    # Compression makes noise look like detail, but it still averages out, and tissue does not.
    lowest, highest, *_ = cv2.minMaxLoc(cv2.blur(darkest, (7, 7)), usable)
    noise = _noise(grey, smooth, usable)
    is_blank = highest - lowest < _LEAST_CONTRAST + noise
    noise = 255 if is_blank else min(noise, _MOST_NOISE)
    return Appearance(balanced, brightest - darkest, detail, noise)


def is_dark_field(pixels: Pixels) -> bool:
    """Whether the image is mostly dark with no white light in it, as in fluorescence."""
    darkest, brightest = masks.channel_range(_sample(pixels))
    return bool(np.median(brightest) < 50 and np.percentile(darkest, 98) < 50)


def _sample(image: Array) -> Array:
    step = max(max(image.shape[:2]) // 96, 1)
    return np.ascontiguousarray(image[::step, ::step])


def _as_bright_field(pixels: Pixels) -> Pixels:
    """Whatever glows, as a purple stain on white."""
    glow = masks.channel_range(pixels)[1]
    dark, bright = np.percentile(_sample(glow), (2, 95))
    gain = 160 / max(bright - dark, 20)
    stain = cv2.convertScaleAbs(cv2.subtract(glow, np.full_like(glow, dark)), alpha=gain)
    return cv2.bitwise_not(cv2.merge([stain // 2, stain, stain // 2]))


def _glass_colour(pixels: Pixels, usable: Array) -> Array:
    """The colour of the brightest part, not counting the pure white of unscanned areas."""
    colours = _sample(pixels)[_sample(usable) > 0].astype(np.float32)
    if not len(colours):
        return np.full(3, 255.0)
    lightness = colours.min(axis=1)
    scanned = lightness < 255
    if np.mean(scanned & (lightness > 210)) > 0.25 * np.mean(~scanned):
        colours, lightness = colours[scanned], lightness[scanned]
    brightest = colours[lightness >= np.percentile(lightness, 95)]
    return np.maximum(np.median(brightest, axis=0), 1)


def _noise(grey: Array, smooth: Array, usable: Array) -> float:
    """Judged by the quietest blocks that are not wholly flat."""
    size = max(grey.shape[1] // _NOISE_BLOCK, 1), max(grey.shape[0] // _NOISE_BLOCK, 1)
    window = _NOISE_BLOCK, _NOISE_BLOCK
    roughness = cv2.boxFilter(cv2.absdiff(grey, smooth), cv2.CV_32F, window)
    blocks = cv2.resize(roughness, size, interpolation=cv2.INTER_NEAREST)
    inside = cv2.resize(usable, size, interpolation=cv2.INTER_NEAREST) > 0
    blocks = blocks[inside & (blocks > 0)]
    return 2.2 * float(np.percentile(blocks, 20)) if blocks.size else 0.0
