"""Sets of vectors, and the roles that they serve."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Role = Literal["locate", "similar", "slide"]
ROLES: dict[Role, str] = {
    "locate": "find the same tissue",
    "similar": "find similar tissue",
    "slide": "find similar slides",
}
REGION_METHODS = ("dense", "urica")
"""The methods that `index` offers, the default first."""


@dataclass(frozen=True)
class EmbeddingSet:
    """Vectors that may be compared with each other, and how they were made.

    `mpp` is the finest scale encoded and `stride` the spacing of vectors in pixels at that scale.
    `selector` names the patch selection of a `patches` set. `projection` names the set's current
    projection file, fitted on `fitted_on` anchors. A `frozen` set, which only release 1 made,
    kept nothing to fit it on again.
    """

    name: str
    method: str
    encoder: str
    weights: str | None = None
    mpp: float = 2.0
    stride: int = 60
    selector: str | None = None
    projection: str | None = None
    fitted_on: int = 0
    frozen: bool = False

    @property
    def weights_path(self) -> Path | None:
        """The encoder's weights file, if they do not come from the model hub."""
        return Path(self.weights) if self.weights else None


@dataclass(frozen=True)
class Member:
    """A slide's place in a set: `key` names its files.

    `mpp` is the slide's scale when it was encoded, or None if that was unknown. For imported
    features it is the scale, known or assumed, at which they were placed; None if they are not.
    """

    slide_id: str
    key: str
    count: int
    mpp: float | None = None


@dataclass(frozen=True)
class SetInfo:
    """A set as callers see it. Of the `roles` that its kind can have, it `serves` some now."""

    name: str
    method: str
    encoder: str
    stride: int
    slides: int
    roles: tuple[Role, ...]
    serves: tuple[Role, ...]
    from_pixels: bool


@dataclass(frozen=True)
class EncoderOffer:
    """An encoder that could find similar tissue in an archive, through the set `set_name`.

    That set lacks `slides` slides, which would take an estimated `seconds` on this machine's CPU.
    Weights with an `access_page` are served only to those who have asked there.
    """

    encoder: str
    title: str
    pathology: bool
    megabytes: int
    licence: str
    access_page: str | None
    set_name: str
    slides: int
    seconds: float
