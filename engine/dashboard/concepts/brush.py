"""What each stroke in the viewer does to a concept."""

from dataclasses import dataclass, field

from engine.archive import Archive
from engine.dashboard.concepts.address import concept_called
from engine.dashboard.strokes import Stroke, area_within, place_of
from engine.errors import SlideScoutError
from engine.geometry import Region
from engine.records.concepts import Example
from engine.records.slides import SlideInfo


@dataclass
class Brush:
    """The first ink paints an example, and the second a counter-example.

    `sharp` is the view that was asked for in fine detail. `refusals` wait to be shown. `steps`
    holds the concept's examples as each stroke left them.
    """

    archive: Archive
    name: str
    slide: SlideInfo
    sharp: Region | None = None
    refusals: list[str] = field(default_factory=list)
    steps: list[frozenset[Example]] = field(default_factory=list)

    @property
    def can_undo(self) -> bool:
        """Only while the concept's last change is a stroke on this slide, and so can be seen."""
        return self.steps[-1:] == [self._examples()]

    def use(self, stroke: Stroke) -> None:
        """A stroke that is refused does not hold up those after it."""
        self.sharp = stroke.box if stroke.tool == "sharpen" else None
        before = self._examples()
        try:
            if stroke.tool == "undo":
                if self.can_undo:
                    self.archive.concepts.undo(self.name)
                    self.steps.pop()
            elif stroke.tool == "eraser":
                self._rub_out(stroke)
            elif stroke.tool != "sharpen":
                self._paint(stroke)
        except SlideScoutError as error:
            self.refusals.append(str(error))
        if stroke.tool != "undo" and (after := self._examples()) != before:
            self.steps.append(after)

    def _examples(self) -> frozenset[Example]:
        concept = concept_called(self.archive, self.name)
        return (
            frozenset(one for one in concept.examples if one.source != "archive")
            if concept
            else frozenset()
        )

    def _paint(self, stroke: Stroke) -> None:
        place = place_of(self.slide.slide_id, stroke.area_on(self.slide))
        if place is None:
            raise SlideScoutError("That stroke is off the slide. Paint on the tissue.")
        like, unlike = ([place], []) if stroke.ink == 0 else ([], [place])
        self.archive.concepts.teach(self.name, like, unlike)

    def _rub_out(self, stroke: Stroke) -> None:
        concept, rubbed = concept_called(self.archive, self.name), stroke.area_on(self.slide)
        touched = [
            one
            for one in (concept.examples if concept else ())
            if one.place and one.place.slide_id == self.slide.slide_id
            if area_within(one.place).intersects(rubbed)
        ]
        # An annotation may be an hour's work, and is all of its class on the slide.
        if marked := [one.example_id for one in touched if one.source == "marked"]:
            self.archive.concepts.forget(self.name, marked)
        elif any(one.source == "annotation" for one in touched):
            raise SlideScoutError("The eraser spares annotations. Remove them under Examples.")
        else:
            raise SlideScoutError(
                "The eraser takes away your own strokes. To correct the colour, paint Not this."
            )
