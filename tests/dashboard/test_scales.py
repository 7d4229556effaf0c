import io

import numpy as np
import pytest

from engine import SlideScoutError
from engine.dashboard.search import by_slide
from engine.limits import check_mpp, read_mpp
from engine.records.slides import SlideLabels
from tests.support.dashboard_archives import click, labelled, query_png, rerun, visit, words

SCALE = "Scale, in µm per pixel"


@pytest.mark.parametrize(
    ("text", "mpp"),
    [("0,25", 0.25), (" .5 µm/px", 0.5), ("０．２５", 0.25), ("4", 4), ("16.2", 16.2), (" ", None)],
)
def test_a_scale_is_read_as_people_write_it(text, mpp):
    assert read_mpp(text) == mpp


@pytest.mark.parametrize("picture", [False, True])
@pytest.mark.parametrize("text", ["10", "20", "40,0", "100", "20x", "40 ×", "X20", "2.5x"])
def test_a_magnification_is_no_scale(text, picture):
    with pytest.raises(SlideScoutError, match="magnification"):
        read_mpp(text, picture=picture)


@pytest.mark.parametrize("text", ["0", "0x", "-1", "nan", "1e999", "400", "0,2,5", "fine"])
def test_other_text_is_no_scale(text):
    with pytest.raises(SlideScoutError, match="Give"):
        read_mpp(text, picture=True)


def test_only_a_picture_may_be_an_overview():
    assert read_mpp("32", picture=True) == 32
    with pytest.raises(SlideScoutError, match="is 32 µm/px"):
        check_mpp(32)


def test_python_is_refused_a_magnification(archive, slides_folder):
    for call in (
        lambda: archive.index(slides_folder, mpp=40),
        lambda: archive.index(slides_folder, finest_mpp=10),
        lambda: archive.edit("a", SlideLabels(mpp=20)),
        lambda: archive.search(query_png(slides_folder / "a.tif"), mpp=40),
        lambda: archive.similar("a", mpp=10),
    ):
        with pytest.raises(SlideScoutError, match="magnification"):
            call()


def test_the_form_says_saved_only_when_it_has(archive):
    app = visit(archive, "archive", slide="a")
    for typed, answer in (("2", "nothing to save"), ("", "is empty"), ("40", "is about 0.25")):
        labelled(app.text_input, SCALE).set_value(typed)
        assert answer in words(click(app, "Save"))
        assert (archive.slide("a").mpp, len(app.toast)) == (2, 0)
    labelled(app.text_input, SCALE).set_value("0,25")
    assert click(app, "Save").toast[0].value == "Saved"
    assert archive.slide("a").mpp == 0.25


def test_a_picture_is_not_searched_for_at_a_scale_that_was_not_understood(archive):
    app = visit(archive, "search")
    rerun(labelled(app.text_input, "Scale of the picture, in µm per pixel").set_value("20x"))
    assert "looks like a magnification" in words(app)
    assert not app.file_uploader


def test_a_whole_slide_search_takes_a_scale(feature_archive, monkeypatch):
    asked, file = [], io.BytesIO()
    monkeypatch.setattr(by_slide, "find_in_worker", lambda *given: asked.append(given[2].mpp))
    np.save(file, np.ones((12, 8)))
    app = visit(feature_archive, "search", by="slide")
    rerun(app.file_uploader[0].upload("guest.npy", file.getvalue()))
    for typed in ("40", "0,25"):
        labelled(app.text_input, SCALE).set_value(typed)
        click(app, "Search with this file")
    assert asked == [0.25]
