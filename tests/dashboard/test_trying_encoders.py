import pytest

from engine import Archive, SlideScoutError
from engine.dashboard.slides.trying import try_encoder
from engine.demo.tissue import draw_tissue
from engine.encoders import offers
from engine.sets import keypoints
from tests.support.dashboard_archives import click, png, rerun, visit, words
from tests.support.dashboard_tasks import wait_until


@pytest.fixture
def tiles(tmp_path):
    """Four patients' tiles of two diagnoses."""
    folder, rows = tmp_path / "tiles", ["slide_id,patient,label"]
    folder.mkdir()
    for number in range(4):
        (folder / f"t{number}.png").write_bytes(
            png(draw_tissue("adenocarcinoma", (300, 300), number))
        )
        rows.append(f"t{number},p{number},{'ab'[number % 2]}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    archive = Archive.open(tmp_path / "archive")
    archive.index(folder, labels=tmp_path / "labels.csv", mpp=2)
    return archive


def serving(archive):
    return {role: one.name for one in archive.sets.all() for role in one.serves}


def finish_job(archive):
    job = wait_until(archive.jobs, archive.jobs.latest()[0])
    assert job.state == "done", job.message


def test_one_click_encodes_and_compares_and_another_switches(tiles):
    before, app = serving(tiles), visit(tiles, "archive", view="Sets")
    assert "4.5 GB · Licence: MIT" in words(app)
    assert any("huggingface.co/bioptimus/H0-mini" in one.value for one in app.caption)
    rerun(app.button(key="try-dinov2-small").click())
    finish_job(tiles)
    assert serving(tiles) == before
    (run,) = tiles.experiments.runs.latest("tissue")
    share = {
        figure.method: figure.value
        for figure in tiles.experiments.runs.figures(run)
        if (figure.split_by, figure.metric) == ("overall", "precision@5")
    }
    assert (
        f"{share['dense-dinov2-small']:.0%} are right with dense-dinov2-small, "
        f"and {share['dense-resnet18']:.0%} with dense-resnet18"
    ) in words(rerun(app))
    click(app, "Use it to find similar tissue")
    finish_job(tiles)
    assert serving(tiles) == before | {"similar": "dense-dinov2-small"}


def test_the_estimate_follows_the_tissue_the_cost_and_the_pace(tiles, monkeypatch):
    monkeypatch.setattr(offers, "best_pace", lambda: 20.0)
    anchors = sum(tiles.sets.vector_counts("dense-resnet18").values())
    offered = {offer.encoder: offer for offer in tiles.sets.offers()}
    assert "resnet18" not in offered
    patches = anchors * (60 / 224) ** 2 + 4 * 4
    assert offered["uni"].seconds == pytest.approx(patches * 61.6 / 10)


def test_a_lost_slide_and_missing_labels_are_each_named(tiles, tmp_path, monkeypatch):
    monkeypatch.setattr(keypoints, "detect_keypoints", None)
    before, moved = serving(tiles), (tmp_path / "tiles/t3.png").rename(tmp_path / "t3.png")
    with pytest.raises(SlideScoutError, match=r"lacks 1 of the slides.*t3"):
        try_encoder(tiles.path, "dinov2-small")
    assert [o.slides for o in tiles.sets.offers() if o.encoder == "dinov2-small"] == [1]
    moved.rename(tmp_path / "tiles/t3.png")
    tiles.remove(["t1"])
    tiles.remove(["t2"])
    assert "cannot be compared. No query" in try_encoder(tiles.path, "dinov2-small").summary
    assert serving(tiles) == before
