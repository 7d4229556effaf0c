from engine import Archive
from engine.records.slides import Provenance, SlideRecord
from engine.store.catalog import Entry
from engine.store.folder import Store


def test_each_label_in_dispute_is_a_problem(tmp_path):
    disputed = Provenance(conflicts={"label": ("a", "b"), "site": ("colon", "lung")})
    slide = SlideRecord("s", "s.h5", "c" * 32, has_pixels=False, provenance=disputed)
    Store(tmp_path).catalog.add([], [Entry(slide, {})])
    findings = Archive.open(tmp_path).doctor.check_and_repair()
    assert [one.detail for one in findings if one.status == "problem"] == [
        "Tables give this slide's label as 'a' and as 'b'. Enter the right one.",
        "Tables give this slide's site as 'colon' and as 'lung'. Enter the right one.",
    ]
