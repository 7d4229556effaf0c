from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from engine import Archive, SlideLabels, SlideScoutError
from engine.geometry import placement, transform_points
from engine.ingest.indexing import index_files
from engine.sets.keypoints import keypoint_set
from tests.support.archives import run_json
from tests.support.audits import RESCANNED
from tests.support.dashboard_archives import click, rerun, visit, words

PAIR = ("first", "rescan")


def open_kinds(archive):
    return [one.kind for one in archive.audit.findings() if one.state == "open"]


def test_a_rescan_is_found_and_aligned_and_the_next_section_is_not(audited):
    findings = audited.audit.findings()
    assert [(one.kind, one.slides, one.columns) for one in findings] == [
        ("label_conflict", PAIR, ("patient", "label")),
        ("split_leak", PAIR, ("split",)),
        ("same_tissue", PAIR, ()),
    ]
    same = findings[-1]
    assert same.overlap == pytest.approx(0.5, abs=0.02)
    assert "turned by 40°, mirrored" in same.message
    for on_first, on_rescan in (same.regions, same.close_ups):
        mapped = transform_points(placement(RESCANNED, (400, 400)), np.array(on_rescan.corners))
        assert np.abs(mapped - on_first.corners).max() < 3


def test_a_conflict_goes_when_it_is_corrected_and_a_new_one_is_not_hidden(archive):
    archive.audit.dismiss([finding.id for finding in archive.audit.findings()])
    assert Archive.open(archive.path).audit.run().findings == ()
    archive.edit("rescan", SlideLabels(label="lymphoma"))
    assert open_kinds(archive) == ["label_conflict"]
    archive.edit(
        "rescan", SlideLabels(patient="P1", label="Adenoma", columns={"split": "Training"})
    )
    assert [(one.kind, one.state) for one in archive.audit.findings()] == [
        ("same_tissue", "dismissed")
    ]
    with pytest.raises(SlideScoutError, match="no finding 'gone'"):
        archive.audit.resolve("gone")


def test_removing_a_slide_leaves_nothing_of_its_findings(archive):
    archive.audit.resolve(archive.audit.findings()[0].id)
    archive.remove("rescan")
    assert archive.audit.run().findings == ()
    assert b"rescan" not in (archive.path / "archive.duckdb").read_bytes()


def test_a_later_audit_finds_a_new_crop_once_its_file_can_be_read(archive, tmp_path):
    crop = tmp_path / "crop.png"
    Image.open(archive.slide("other").path).crop((150, 150, 400, 400)).rotate(90).save(crop)
    index_files(archive._store, [crop], [keypoint_set(2)], mpp=2)
    assert archive.audit.status().unchecked == 1
    away = crop.rename(crop.with_suffix(".away"))
    assert any("could not be read" in note for note in archive.audit.run().notes)
    assert archive.audit.status().unchecked == 1
    away.rename(crop)
    found = {one.slides: one.overlap for one in archive.audit.run().findings}
    assert found == pytest.approx({("crop", "other"): 1, PAIR: 0.5}, abs=0.02)
    assert archive.audit.status().unchecked == 0


@pytest.mark.parametrize("filling", ["white", "black"])
def test_a_turned_crop_with_filled_corners_is_found(archive, tmp_path, filling):
    crop = Image.open(archive.slide("other").path).crop((200, 150, 330, 400))
    crop.rotate(37, Image.BICUBIC, expand=True, fillcolor=filling).save(tmp_path / "turned.jpg")
    index_files(archive._store, [tmp_path / "turned.jpg"], [keypoint_set(2)], mpp=2)
    assert {one.slides for one in archive.audit.run().findings} == {PAIR, ("other", "turned")}


def test_the_page_gives_no_clean_bill_for_a_check_that_was_not_made(archive):
    archive.remove("rescan")
    text = words(visit(archive, "audit"))
    assert "Outliers were not sought" in text and "Not every check could be made" in text


def test_the_command_lists_and_decides(archive, capsys):
    def audit(*flags):
        status, lines, _ = run_json(capsys, "audit", *flags, "--archive", archive.path)
        assert status == 0
        return lines

    conflict, leak, same = audit()
    assert (same["kind"], same["slides"]) == ("same_tissue", list(PAIR))
    assert "patient ('p1' and 'p3')" in conflict["message"]
    assert [region.partition("@")[0] for region in same["regions"]] == list(PAIR)
    assert audit("--resolve", leak["id"])[0]["state"] == "resolved"
    assert audit() == [conflict, same]
    assert [line["state"] for line in audit("--all")] == ["open", "resolved", "open"]


def test_the_page_shows_both_pictures_and_takes_decisions(archive):
    app = visit(archive, "audit")
    assert "first and rescan show the same tissue" in words(app)
    assert sum("/crop?slide=rescan" in part.value for part in app.html) == 6
    rerun(app.button(key=f"Dismiss-{archive.audit.findings()[0].id}").click())
    assert open_kinds(archive) == ["split_leak", "same_tissue"]
    click(rerun(app.button_group(key="audit_state").set_value("dismissed")), "Reopen")
    assert len(open_kinds(archive)) == 3


def test_one_field_from_five_scanners_is_a_rescan_and_serial_sections_are_not(
    shared_data, tmp_path
):
    archive, serial = Archive.open(tmp_path), shared_data / "serial"
    index_files(archive._store, [serial], [keypoint_set(2)])
    scans = sorted(path.stem for path in (serial / "multiscanner_scc").iterdir())
    assert [one.slides for one in archive.audit.run().findings] == list(combinations(scans, 2))
