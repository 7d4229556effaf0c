import csv
from collections import Counter, defaultdict

from engine.demo.cohort import cohort, write_label_table
from engine.demo.examples import EXAMPLES


def test_the_table_has_three_sites_of_two_subtypes_in_several_hospitals(tmp_path):
    write_label_table(tmp_path / "labels.csv", cohort())
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text("utf-8").splitlines()))
    groups = defaultdict(list)
    for row in rows:
        groups[row["site"], row["label"]].append(row)

    assert len({row["slide_id"] for row in rows}) == 34
    assert Counter(site for site, _ in groups) == {"colon": 2, "breast": 2, "lymph node": 2}
    for group in groups.values():
        assert len({row["patient"] for row in group}) == 5
        assert len({row["hospital"] for row in group}) == 3
    assert Counter(row["stain"] for row in rows) == {"H&E": 30, "trichrome": 4}
    assert len({(row["patient"], row["hospital"]) for row in rows}) == 30


def test_every_example_lies_within_a_slide_of_the_cohort():
    for example in EXAMPLES:
        assert example.slide in cohort()
        width, height = example.slide.size
        assert all(0 < x < width and 0 < y < height for x, y in example.region.corners)
