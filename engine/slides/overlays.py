"""What has been drawn over a query: arrows, outlines, scale bars and floating panels.

Colour alone is no proof, as pigment is black and Giemsa vivid. A drawn shape also ends abruptly.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from engine.arrays import Array
from engine.slides import masks

_SHORTEST_MARK = 18
_MOST_MARKS = 40
_RIM = 3


def overlay_mask(darkest: Array, brightest: Array) -> Array:
    """The mask of drawn shapes, given the darkest and the brightest channel of each pixel."""
    vividness = brightest - darkest
    roughness = cv2.morphologyEx(brightest, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    flat_grey = cv2.inRange(brightest, 0, 175) & ~masks.above(
        cv2.max(roughness, vividness // 10), 2
    )
    drawn = np.zeros_like(darkest)
    _mark_abrupt(drawn, masks.above(vividness, 185), vividness, 70)
    _mark_abrupt(drawn, masks.above(~brightest, 215), ~brightest, 90)
    _mark_abrupt(drawn, masks.grown(flat_grey, 2), ~brightest, 35)
    _mark_abrupt(drawn, masks.above(darkest, 247), darkest, 30, bars_only=True)
    return masks.grown(drawn, _RIM - 1)


def _mark_abrupt(
    drawn: Array, candidates: Array, strength: Array, fall: int, bars_only: bool = False
) -> None:
    """Add to `drawn` the candidates around which `strength` is lower by `fall` or more."""
    outlines, _ = cv2.findContours(candidates, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [(cv2.boundingRect(outline), outline) for outline in outlines]
    boxes = [(box, outline) for box, outline in boxes if _is_mark(box, outline, bars_only)]
    boxes.sort(key=lambda each: -max(each[0][2:]))
    for (x, y, width, height), outline in boxes[:_MOST_MARKS]:
        left, top = max(x - _RIM, 0), max(y - _RIM, 0)
        place = slice(top, y + height + _RIM), slice(left, x + width + _RIM)
        enclosed = np.zeros_like(candidates[place])
        cv2.drawContours(enclosed, [outline], 0, 255, cv2.FILLED, offset=(-left, -top))
        shape = enclosed & candidates[place]
        rim = masks.grown(shape, _RIM) & ~masks.grown(candidates[place], _RIM - 1)
        inner, outer = strength[place][shape > 0], strength[place][rim > 0]
        if outer.size and np.median(inner) - np.median(outer) >= fall:
            # A panel's text goes with it; the tissue inside a drawn ring stays.
            # What spans the image, as an eyepiece's dark rim does, is no panel.
            is_panel = 0.6 * width * height < inner.size and width * height < 0.6 * drawn.size
            drawn[place] |= enclosed if is_panel else shape


def _is_mark(box: Sequence[int], outline: Array, bars_only: bool) -> bool:
    width, height = box[2:]
    # The outline of a hole runs the other way round, which shows in the sign of its area.
    if max(width, height) < _SHORTEST_MARK or cv2.contourArea(outline, oriented=True) > 0:
        return False
    if not bars_only:
        return True
    filled = cv2.contourArea(outline) >= 0.85 * (width - 1) * (height - 1)
    return filled and width >= max(4 * height, 2 * _SHORTEST_MARK)
