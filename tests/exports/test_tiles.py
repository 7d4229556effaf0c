import io
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engine import Hit, Region, SlideLabels, SlideScoutError
from engine.exports.splitting import deal
from engine.exports.tiles import TileWriter
from engine.progress import ignore_progress
from engine.records.audits import Twins
from engine.records.lists import HitList
from engine.store.audits import AuditTables
from tests.support.archives import cut, run_json
from tests.support.exports import SLIDES, read_rows, slide_pixels

PLACE = Region(250, 240, 200, 120, 30, mirrored=True)


def concept(name, *slide_ids, place=PLACE):
    return HitList(name, tuple(Hit(slide_id, place, 0.8) for slide_id in slide_ids), "concept")


def table(folder):
    return read_rows((folder / "tiles.csv").read_bytes())


def test_imagefolder_loads_what_the_command_writes(named, screenshot, tmp_path, capsys):
    from torchvision.datasets import ImageFolder

    flags = "--tiles", tmp_path, "--tile-size", 64, "--tile-mpp", "4", "-k", 14
    status, (line,), _ = run_json(capsys, "search", screenshot, "--archive", named.path, *flags)
    tiles, rows = ImageFolder(tmp_path), table(tmp_path)
    assert status == 0
    assert tiles.classes == [
        "_lymphoma _b__ NOS__b_",
        "adenocarcinoma",
        "carcinoma, as in S22-1190",
    ]
    assert [row["id"] for row in rows] == [hit["id"] for hit in line["hits"]]
    assert {path for path, _ in tiles.samples} == {str(tmp_path / row["file"]) for row in rows}
    assert {image.size for image, _ in tiles} == {(64, 64)}
    assert len({(row["patient"], row["split"]) for row in rows}) == 3


@pytest.mark.parametrize(
    ("size", "mpp", "sides", "pixels"),
    [
        (None, None, (200, 120), (200, 120)),
        (60, None, (120, 120), (60, 60)),
        (None, 4.0, (200, 120), (100, 60)),
        (64, 1.0, (32, 32), (64, 64)),
    ],
)
def test_a_tile_shows_what_its_row_says(named, tmp_path, size, mpp, sides, pixels):
    named.exports.tiles(concept("c", "S22-1190"), tmp_path, size=size, mpp=mpp)
    (row,) = table(tmp_path)
    region = replace(PLACE, width=sides[0], height=sides[1])
    assert [float(row[name]) for name in ("x", "y", "width", "height")] == [250, 240, *sides]
    assert float(row["tile_mpp"]) == 2 * sides[0] / pixels[0]
    tile = Image.open(tmp_path / row["file"])
    expected = cut(slide_pixels("S22-1190"), region, pixels[0] / sides[0])
    assert tile.size == pixels
    assert np.corrcoef(np.ravel(tile), expected.ravel())[0, 1] > 0.95


def test_a_tile_larger_than_its_hit_is_moved_off_the_edge(named, tmp_path):
    corner = concept("c", "S22-1190", place=Region(20, 480, 40, 40))
    named.exports.tiles(corner, tmp_path, size=100, mpp=2)
    (row,) = table(tmp_path)
    assert (float(row["x"]), float(row["y"])) == (50, 450)


def test_later_tiles_join_and_no_patient_changes_sides(copy, tmp_path):
    folder = tmp_path / "tiles"
    copy.exports.tiles(concept("Glands", *SLIDES), folder)
    text = (folder / "tiles.csv").read_text("utf-8-sig").replace(",train,", ",val,")
    (folder / "tiles.csv").write_text(text, "utf-8")
    before = {row["patient"]: row["split"] for row in table(folder)}
    (folder / table(folder)[0]["file"]).unlink()

    more = [concept("glands", "S22-1190"), concept("Stroma", *SLIDES)]
    report = copy.exports.tiles(more, folder)
    assert (report.written, report.total) == (5, 7)
    assert Counter(row["class"] for row in table(folder)) == {"Glands": 3, "Stroma": 4}
    assert {(row["patient"], row["split"]) for row in table(folder)} == set(before.items())
    assert len(list(folder.rglob("*.png"))) == 7
    with pytest.raises(SlideScoutError, match=r"cut otherwise \(whole hit\)"):
        copy.exports.tiles(more, folder, size=64)


def test_the_archives_own_split_holds_for_all_of_a_patients_slides(copy, tmp_path):
    copy.edit("S21-0418", SlideLabels(columns={"split": "Test"}))
    copy.edit("S22-1190", SlideLabels(columns={"split": "validation"}))
    copy.exports.tiles(concept("c", "S21-0417", "S22-1190", "S23-0006"), tmp_path / "tiles")
    assert [row["split"] for row in table(tmp_path / "tiles")] == ["test", "val", "train"]


def test_each_class_is_dealt_near_70_15_15():
    random = np.random.default_rng(0)
    tiles = [(f"p{n}", "common") for n in range(60) for _ in range(random.integers(1, 12))]
    tiles += [(f"p{n}", "rare") for n in range(53, 73)]
    splits = deal(tiles, {})
    for name in ("common", "rare"):
        own = Counter(splits[patient] for patient, held in tiles if held == name)
        shares = [own[split] / own.total() for split in ("train", "val", "test")]
        assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.06)


def test_every_class_has_a_folder_of_its_own_inside_the_one_named(named, tmp_path):
    names = ["ER+", "ER-", "a/b", "a:b", "../up", "CON", "-", "x" * 300, "x" * 301]
    named.exports.tiles([concept(name, "S22-1190") for name in names], tmp_path / "in", size=16)
    rows = table(tmp_path / "in")
    assert all((tmp_path / "in" / row["file"]).is_file() for row in rows)
    assert len({path.parent.name.lower() for path in tmp_path.glob("in/*/*.png")}) == len(names)
    assert not (tmp_path / "in" / "CON").exists()


def test_hits_that_cannot_be_cut_are_counted_and_the_rest_written(copy, tmp_path):
    copy._store.catalog.edit(
        {
            "S21-0417": lambda slide: replace(slide, path="/gone.tif"),
            "S21-0418": lambda slide: replace(slide, mpp=None),
        }
    )
    found = concept("c", *SLIDES)
    report = copy.exports.tiles(found, tmp_path / "tiles", mpp=2, column="Accession")
    assert (report.written, report.failed) == (2, 2)
    assert "is missing" in report.notes[0] and "states no scale" in report.notes[1]
    assert [row["class"] for row in table(tmp_path / "tiles")] == ["ACC-903", "ACC-904"]
    bundle = zipfile.ZipFile(io.BytesIO(copy.exports.tiles_zip(found, mpp=2, column="accession")))
    assert bundle.read("tiles.csv") == (tmp_path / "tiles" / "tiles.csv").read_bytes()
    assert len(bundle.namelist()) == 4 and b"is missing" in bundle.read("notes.txt")


def test_a_run_that_is_stopped_leaves_nothing(named, tmp_path):
    def stop(progress):
        if progress.fraction:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        named.exports.tiles(concept("c", *SLIDES), tmp_path, on_progress=stop)
    assert list(tmp_path.glob("[!.]*")) == []


def test_a_corrected_label_moves_earlier_tiles_and_leaves_no_empty_class(copy, tmp_path):
    folder, found = tmp_path / "tiles", concept("c", "S21-0417", "S22-1190")
    copy.exports.tiles(found, folder, size=16, column="label")
    copy.edit("S22-1190", SlideLabels(label="Reactive"))
    (folder / "7.partial").touch()  # As a killed export leaves it.
    report = copy.exports.tiles(concept("c", "S21-0417"), folder, size=16)
    files = sorted(path.relative_to(folder) for path in folder.glob("*/*"))
    assert [file.parent.name for file in files] == ["Reactive", "adenocarcinoma", "c"]
    assert sorted(row["file"] for row in table(folder)) == [file.as_posix() for file in files]
    assert len(list(folder.glob("[!.]*"))) == 4
    assert "Earlier tiles that moved to their slide's new label: 1." in report.notes
    assert "Tiles that are in more than one class: 1." in report.notes


def test_two_exports_that_began_together_keep_each_others_rows(named, tmp_path):
    writers = [TileWriter(named._store, tmp_path, 16, None, None) for _ in range(2)]
    for writer, name in zip(writers, "ab", strict=True):
        writer.write([concept(name, "S22-1190")], ignore_progress)
    assert [row["class"] for row in table(tmp_path)] == ["a", "b"]


def test_the_same_tissue_under_two_patients_is_on_one_side(copy, tmp_path):
    copy.edit("S22-1190", SlideLabels(columns={"split": "test"}))
    weak = HitList("c", (Hit("S23-0006", PLACE, 0.2, weak=True),), "concept")
    with pytest.raises(SlideScoutError, match="probably not the concept"):
        copy.exports.tiles(weak, tmp_path / "t", size=16)
    weak = replace(weak, kind="search")
    assert "weak hits" in copy.exports.tiles(weak, tmp_path / "t", size=16).notes[0]
    assert table(tmp_path / "t")[0]["split"] == "train"
    members = next(iter(copy._store.catalog.snapshot().members.values()))
    AuditTables(copy._store.database).record([], [Twins(("S22-1190", "S23-0006"), 1)], members)
    report = copy.exports.tiles(concept("c", "S22-1190"), tmp_path / "t", size=16)
    assert [row["split"] for row in table(tmp_path / "t")] == ["test", "test"]
    assert "changed their split" in report.notes[1]


def test_too_large_a_zip_is_refused_before_a_tile_is_cut(named, tmp_path):
    many = [concept(str(number), *SLIDES) for number in range(5)]
    with pytest.raises(SlideScoutError, match="336 million pixels, and a zip holds up to 300"):
        named.exports.tiles_zip(many, size=4096)
    assert named.exports.check_tiles(many, tmp_path, size=4096) == []
