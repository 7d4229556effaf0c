"""Numbers and slides in a pathologist's words."""

from datetime import datetime

from engine.geometry import Region
from engine.limits import MPP_AT_1X
from engine.records.cases import Prediction
from engine.records.slides import SlideInfo

NO_LABEL = "No diagnosis"
UNREADABLE = "Its file cannot be read"
NO_PIXELS = "No pixels: a map of its patches"


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 slide" or "2,500 slides"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(*parts: str | None) -> str:
    """The parts that are there, on one line."""
    return " · ".join(filter(None, parts))


def origin_of(slide: SlideInfo) -> str:
    """A slide's site and patient, as far as they are known."""
    return joined(slide.site, slide.patient and f"patient {slide.patient}")


def magnification(mpp: float) -> str:
    """The objective that gives about this scale: 0.5 µm/px is 20×."""
    return f"{float(f'{MPP_AT_1X / mpp:.2g}'):g}×"


def turn(region: Region) -> str:
    """How far a region is turned, from -180° to 180°, and whether it is mirrored."""
    degrees = 180 - (180 - round(region.angle)) % 360
    return f"{degrees}°{' mirrored' if region.mirrored else ''}".replace("-", "−")


def extent(region: Region, mpp: float | None) -> str:
    """A region's width and height, in pixels if the slide's scale is unknown."""
    if mpp is None:
        return f"{region.width:,.0f} × {region.height:,.0f} px"
    width, height = region.width * mpp, region.height * mpp
    if max(width, height) < 1000:
        return f"{width:.0f} × {height:.0f} µm"
    return f"{width / 1000:.2f} × {height / 1000:.2f} mm"


def chance(share: float) -> str:
    """A probability, never rounded to a certainty."""
    if share > 0.99:
        return "over 99%"
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def predicted(prediction: Prediction) -> str:
    """A predicted label with its chance and marks."""
    doubts = f", {prediction.marks}" if prediction.marks else ""
    return f"{prediction.label} ({chance(prediction.confidence)}{doubts})"


def duration(seconds: float) -> str:
    """A span of time, no more exactly than an estimate deserves."""
    if seconds < 57.5:
        return f"{max(5, 5 * round(seconds / 5))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def moment(timestamp: float) -> str:
    """A time by the server's clock."""
    return datetime.fromtimestamp(timestamp).strftime("%d %b %Y, %H:%M")
