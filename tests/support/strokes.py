"""Strokes as the viewer's pen sends them, for tests that have no browser."""

import itertools

from tests.support.dashboard_archives import rerun

_ids = itertools.count(1)


def line(tool, radius, *points, ink=0):
    return {
        "tool": tool,
        "ink": ink,
        "radius": radius,
        "points": [{"x": x, "y": y} for x, y in points],
    }


def numbered(*strokes):
    return [{**stroke, "id": next(_ids)} for stroke in strokes]


def draw(app, *strokes):
    """Draw in the page's one viewer that has a pen."""
    (key,) = (
        one.proto.id.split("-", 2)[2]
        for one in app.get("bidi_component")
        if '"can_undo"' in one.proto.json
    )
    app.session_state[key] = {"strokes": numbered(*strokes)}
    return rerun(app)
