"""Sets have kinds and serve roles, and only engine.sets knows one kind from another."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import engine
from engine import Archive, Region, SlideLabels, SlideRegion, SlideScoutError
from engine.notes import Remedy
from engine.sets import keypoints
from engine.sets.kinds import KINDS
from engine.sets.roles import choices_for
from tests.support.archives import assert_found, run_json, write_slide

REGION = Region(250, 250, 280, 240, 50)
SPOT = SlideRegion("colon-1", REGION)


@pytest.fixture
def archive(tmp_path):
    archive = Archive.open(tmp_path / "archive")
    archive.index([write_slide(tmp_path / "in", name) for name in ("colon-1", "node-1")])
    return archive


def serving(archive):
    return {role: one.name for one in archive.sets.all() for role in one.serves}


def test_nothing_outside_sets_asks_which_kind_it_holds():
    root, asking = Path(engine.__file__).parent, []
    for path in {*root.rglob("*.py"), *root.parent.glob("pages/*.py")} - {*root.glob("sets/*")}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
            parts = [part for side in sides for part in ast.walk(side)]
            if any(getattr(part, "attr", "") == "method" for part in parts) and any(
                isinstance(part, ast.Constant) and part.value in KINDS for part in parts
            ):
                asking.append(f"{path.name}:{node.lineno}")
    assert asking == []


def test_another_set_shares_the_keypoints_and_each_role_can_move(
    archive, tmp_path, monkeypatch, capsys
):
    first, second = "dense-resnet18", "dense-resnet18-stride90"
    with monkeypatch.context() as patch:
        patch.setattr(keypoints, "detect_keypoints", None)
        assert {file.status for file in archive.index(tmp_path / "in", stride=90).files} == {
            "indexed"
        }
    assert serving(archive) == {"locate": "keypoints", "similar": first, "slide": first}

    lines = run_json(capsys, "sets", "--similar", second, "--archive", archive.path)[1]
    assert {line["name"]: line["serves"] for line in lines} == {
        first: ["slide"],
        second: ["similar"],
        "keypoints": ["locate"],
    }
    assert_found(archive.search(SPOT), "colon-1", REGION)
    with pytest.raises(SlideScoutError, match="no set 'keypoints' that can find similar slides"):
        archive.sets.use("slide", "keypoints")

    archive.sets.remove(second)
    assert "keypoints" in serving(archive).values()
    archive.sets.remove(first)
    assert (archive.sets.all(), list((archive.path / "vectors").iterdir())) == ([], [])


@pytest.mark.parametrize(("encoder", "kept"), [("dinov2-small", True), ("resnet18", False)])
def test_slide_search_becomes_a_choice_only_if_a_switch_would_take_it_along(archive, encoder, kept):
    snapshot, first = archive._store.catalog.snapshot(), "dense-resnet18"
    twin = replace(snapshot.sets[first], name=f"dense-{encoder}-stride90", encoder=encoder)
    snapshot = replace(
        snapshot,
        sets={**snapshot.sets, twin.name: twin},
        members={**snapshot.members, twin.name: snapshot.members[first]},
    )
    expected = {"similar": twin.name, "locate": None} | ({"slide": first} if kept else {})
    assert choices_for(snapshot, "similar", twin.name) == expected
    assert choices_for(snapshot, "slide", twin.name) == {"slide": twin.name}


def test_keypoints_are_found_again_without_the_encoder(archive, tmp_path):
    archive.sets.remove("keypoints")
    result = archive.search(SPOT)
    assert not any(hit.same_tissue for hit in result.hits)
    assert result.notes[0].remedy is Remedy.INDEX_AGAIN
    anchors = archive._open_sets.similar().shards
    with pytest.raises(SlideScoutError, match="no keypoints"):
        archive.sets.use("locate", "keypoints")
    archive.index(tmp_path / "in" / "node-1.tif")
    assert "keypoints lack colon-1" in archive.search(SPOT).notes[0]
    archive.index(tmp_path / "in")
    assert archive._open_sets.similar().shards == anchors
    assert_found(archive.search(SPOT), "colon-1", REGION)


def test_what_locates_follows_the_similar_set_until_it_is_chosen(archive, tmp_path):
    [idle] = archive.index(tmp_path / "in", finest_mpp=4).notes
    assert ("search uses dense-resnet18." in idle, idle.remedy) == (True, Remedy.SWITCH_SET)
    archive.sets.use("similar", "dense-resnet18-4mpp")
    assert serving(archive)["locate"] == "keypoints-4mpp"
    archive.sets.use("locate", "keypoints")
    archive.index(write_slide(tmp_path, "breast-1"))
    assert (serving(archive)["locate"], archive.sets.serving("locate").slides) == ("keypoints", 3)


def test_the_heat_map_is_of_the_set_that_was_searched(archive, tmp_path):
    archive.index(tmp_path / "in", stride=120)
    sides = []
    for name in (None, "dense-resnet18-stride120"):
        searched = archive.search(SPOT, embedding_set=name).embedding_set
        sides += np.unique(archive.regions.heat_map(SPOT, "colon-1", None, searched)[:, 2]).tolist()
    assert sides == [60, 120]


def test_an_edit_reads_only_its_own_slide_and_filters_see_it(archive):
    assert archive.search(SPOT, site="colon").hits == ()
    before = archive._open_sets.similar()
    Archive.open(archive.path).edit("node-1", SlideLabels(site="Colon"))
    after = archive._open_sets.similar()
    assert after.shards is before.shards
    assert [old is new for old, new in zip(before.slides, after.slides, strict=True)] == [
        True,
        False,
    ]
    assert {hit.slide_id for hit in archive.search(SPOT, site="colon").hits} == {"node-1"}
