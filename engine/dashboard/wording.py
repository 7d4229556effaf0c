"""Numbers and slides in a pathologist's words."""

from datetime import datetime

from engine.figures.captions import joined
from engine.records.cases import Prediction
from engine.records.slides import SlideInfo


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 slide" or "2,500 slides"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def origin_of(slide: SlideInfo) -> str:
    """A slide's site and patient, as far as they are known."""
    return joined(slide.site, slide.patient and f"patient {slide.patient}")


def chance(share: float) -> str:
    """A probability, never rounded to a certainty."""
    if share > 0.99:
        return "over 99%"
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def predicted(prediction: Prediction) -> str:
    """A predicted label with its chance, and any reasons to doubt it."""
    doubts = f", {prediction.doubts}" if prediction.doubts else ""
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
