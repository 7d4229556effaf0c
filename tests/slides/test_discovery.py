"""Finding slides among files, and telling them apart."""

import os
import shutil

import numpy as np
import pytest

from engine.errors import SlideScoutError
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.identity import content_id, file_stamp
from tests.support import slide_files as files


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def names(paths, folder):
    return [path.relative_to(folder).as_posix() for path in paths]


def write_series(folder, series, first, second):
    pixels = files.tissue((256, 256), seed=len(series))
    files.write_dicom(folder / second, files.shrink(pixels, 2), series, full_size=256)
    return files.write_dicom(folder / first, pixels, series)


def test_folders_are_walked_in_order_without_clutter(tmp_path):
    touch(tmp_path, "b/x.tif", "a/x.tif", "a/deep/Y.SVS", "c.png", "labels.csv", "README")
    touch(tmp_path, "a/._x.tif", ".trash/x.tif", "__MACOSX/x.tif", "@eaDir/x.jpg")
    touch(tmp_path, "archive/archive.duckdb", "archive/previews/x.jpg")
    found = find_slides([tmp_path, tmp_path / "b" / ".." / "c.png"])
    assert names(found.files, tmp_path) == ["a/deep/Y.SVS", "a/x.tif", "b/x.tif", "c.png"]
    assert found.refused == []


def test_nothing_slide_like_is_skipped_in_silence(tmp_path):
    touch(tmp_path, "in/a.kfb", "in/b.i2syntax", "in/c.zarr.zip", "in/d/Slidedat.ini")
    touch(tmp_path, "in/e.svs.partial", "in/f.svs.gz", "none/notes.txt")
    found = find_slides([tmp_path / "in", tmp_path / "none", tmp_path / "typo"])
    causes = ["KFBio", "iSyntax", "Unpack", "d.mrxs is not beside", "unfinished", "Unpack"]
    causes += ["holds no slides", "does not exist"]
    assert found.files == []
    for failure, cause in zip(found.refused, causes, strict=True):
        assert cause in failure.error and failure.path in failure.error


def test_a_named_file_is_tried_whatever_its_extension(tmp_path):
    touch(tmp_path, "scan.xyz")
    assert find_slides([tmp_path / "scan.xyz"]).files == [tmp_path / "scan.xyz"]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "in/a.tif", "elsewhere/b.tif")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/broken.svs").symlink_to(tmp_path / "unmounted.svs")
    found = find_slides([tmp_path / "in"])
    assert names(found.files, tmp_path) == ["in/a.tif", "in/more/b.tif"]
    assert [failure.path for failure in found.refused] == [str(tmp_path / "in/broken.svs")]


def test_a_slide_of_many_files_is_one_entry(tmp_path):
    write_series(tmp_path / "case 7", "1.2.3", "IM0", "IM1")
    write_series(tmp_path / "mixed", "1.2.44", "a0.dcm", "a1.dcm")
    write_series(tmp_path / "mixed", "1.2.555", "b0.dcm", "b1.dcm")
    touch(tmp_path, "m.mrxs", "m/Slidedat.ini", "m/Data0000.dat", "h_map.jpg", "h(0,0).jpg")
    (tmp_path / "h.vms").write_text("[Specimen]\nImageFile=h(0,0).jpg\nMapFile=h_map.jpg\n")
    slides = find_slides([tmp_path]).files
    expected = ["case 7/IM0", "h.vms", "m.mrxs", "mixed/a0.dcm", "mixed/b0.dcm"]
    assert names(slides, tmp_path) == expected
    assert [slide_stem(path) for path in slides] == ["case 7", "h", "m", "a0", "b0"]
    by_parts = find_slides([tmp_path / "mixed/b1.dcm", tmp_path / "m"]).files
    assert names(by_parts, tmp_path) == ["m.mrxs", "mixed/b0.dcm"]


@pytest.mark.parametrize(
    ("name", "stem"), [("a.OME.tiff", "a"), ("1.10.svs", "1.10"), ("TCGA-01.ab.svs", "TCGA-01.ab")]
)
def test_stems(tmp_path, name, stem):
    assert slide_stem(tmp_path / name) == stem


def test_identity_ignores_name_and_place_and_covers_every_part(tmp_path):
    series = write_series(tmp_path / "a", "1.2.3", "0.dcm", "1.dcm")
    renamed = write_series(tmp_path / "b", "1.2.3", "z.dcm", "y.dcm")
    touch(tmp_path, "a/m.mrxs", "a/m/Slidedat.ini", "a/m/Data0000.dat")
    shutil.copytree(tmp_path / "a/m", tmp_path / "b/n")
    mirax = shutil.copy(tmp_path / "a/m.mrxs", tmp_path / "b/n.mrxs")
    for original, copy, part in (
        (series, renamed, "b/y.dcm"),
        (tmp_path / "a/m.mrxs", mirax, "b/n/Data0000.dat"),
    ):
        assert content_id(original) == content_id(copy)
        stamp = file_stamp(copy)
        with (tmp_path / part).open("ab") as file:
            file.write(b"\0\0")
        assert content_id(original) != content_id(copy)
        assert file_stamp(copy) != stamp


@pytest.mark.parametrize(("start", "length"), [(0, 1), (0.37, 400_000), (0.9999, 1)])
def test_changes_to_a_large_file_are_noticed(tmp_path, start, length):
    path, size = tmp_path / "large.svs", 80 * 2**20
    with path.open("wb") as file:
        file.truncate(size)
    before = content_id(path)
    with path.open("rb+") as file:
        file.seek(int(start * size))
        file.write(np.ones(length, np.uint8).tobytes())
    assert content_id(path) != before


@pytest.mark.parametrize("measure", [content_id, file_stamp])
def test_a_missing_file_has_no_identity(tmp_path, measure):
    with pytest.raises(SlideScoutError, match=r"gone\.svs does not exist"):
        measure(tmp_path / "gone.svs")
