"""The shapes that the pen's strokes make."""

import math
from types import SimpleNamespace

import pytest

from engine.dashboard.strokes import Inbox, Sketch, area_within
from engine.geometry import Region
from tests.support.strokes import line, numbered

SLIDE = SimpleNamespace(slide_id="a", width=1000, height=800)
BOX = {"tool": "box", "box": {"x": 200, "y": 200, "width": 200, "height": 100}}
UNDO = {"tool": "undo"}
DOT = math.pi * 20**2


def sketched(*strokes):
    sketch = Sketch(SLIDE)
    Inbox().take(numbered(*strokes), sketch.add)
    return sketch.place


@pytest.mark.parametrize(
    ("strokes", "area"),
    [
        ([line("brush", 20, (500, 500))], DOT),
        ([line("brush", 20, (100, 500), (300, 500))], 200 * 40 + DOT),
        ([line("brush", 20, (0, 400))], DOT / 2),
        ([line("polygon", 0, (0, 0), (100, 100), (100, 0), (0, 100))], 5000),
        ([BOX, line("brush", 20, (700, 700))], 20000 + DOT),
        ([line("brush", 20, (700, 700)), BOX], 20000),
        ([BOX, line("eraser", 20, (200, 200))], 20000 - DOT),
        ([BOX, line("eraser", 200, (200, 200))], 0),
        ([line("polygon", 0, (0, 0), (50, 50)), line("brush", 5, (-90, -90))], 0),
        ([BOX, {"tool": "clear"}], 0),
        ([UNDO, BOX, UNDO, UNDO], 0),
    ],
)
def test_strokes_cover_what_was_drawn_on_the_slide(strokes, area):
    assert area_within(sketched(*strokes)).area == pytest.approx(area, rel=0.015)


def test_undo_gives_back_a_box_that_can_be_adjusted():
    place = sketched(BOX, line("eraser", 20, (200, 200)), {"tool": "clear"}, UNDO, UNDO)
    assert (place.region, place.outline) == (Region(200, 200, 200, 100), None)


def test_a_stroke_that_is_sent_twice_counts_once():
    sent, inbox, used = numbered(BOX, UNDO), Inbox(), []
    for strokes in (sent[:1], sent, sent):
        inbox.take(strokes, used.append)
    assert [stroke.tool for stroke in used] == ["box", "undo"]
