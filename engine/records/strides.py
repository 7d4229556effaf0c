"""What a calibration says of the stride between anchors."""

from dataclasses import dataclass

from engine.limits import check_range

PAPER_ALPHA, PAPER_STRIDE = 3.0, 60
STRIDES = range(16, 113)
"""From the least that can be indexed to half a window, the most for which appendix E holds."""
_SWEEP_ENDS = (40, 160)


@dataclass(frozen=True)
class Bounds:
    """One stride's bounds on the similarity at a point between four anchors.

    `lower` and `upper` are their means, where all four anchors have one similarity. `closed_form`
    and `monte_carlo` are the interval's length summed over the square, in px², where the four
    have independent similarities, as the appendix assumes.
    """

    stride: int
    lower: float
    upper: float
    closed_form: float
    monte_carlo: float


@dataclass(frozen=True)
class Cost:
    """A set's size, its vector files' size without the FAISS cache, and the time to encode it."""

    stride: int
    anchors: int
    megabytes: float
    seconds: float


@dataclass(frozen=True)
class Advice:
    """The `recommended` stride's estimated cost, beside that of the stride that was calibrated.

    `eta` is the limit that `tolerance` sets on the closed form of `Bounds`.
    """

    alpha: float
    tolerance: float
    eta: float
    recommended: Cost
    current: Cost

    @property
    def caveat(self) -> str:
        """What the recommendation is worth."""
        ends = {
            STRIDES[0]: "This is the narrowest stride that can be indexed. ",
            STRIDES[-1]: "This is the cap, half a window: the paper's analysis goes no wider. ",
        }
        loose = "The bounds are loose, so confirm a stride with a measured sweep."
        return ends.get(self.recommended.stride, "") + loose

    @property
    def strides_to_try(self) -> list[int]:
        """Both strides, the paper's, and one to either side."""
        return sorted({self.recommended.stride, self.current.stride, PAPER_STRIDE, *_SWEEP_ENDS})


def check_tolerance(tolerance: float) -> None:
    """Refuse a tolerance that is out of range."""
    check_range("tolerance", tolerance, 0.0001, 10_000)
