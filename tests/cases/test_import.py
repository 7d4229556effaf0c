import shutil

import numpy as np
import pytest

from engine import Archive
from tests.support.cases import bag


@pytest.fixture
def empty(tmp_path):
    return Archive.open(tmp_path / "archive")


def save(path, features):
    path.parent.mkdir(exist_ok=True)
    np.save(path, features)
    return path


def outcomes(archive, path, encoder="toy"):
    report = archive.import_features(path, encoder=encoder)
    return [(result.slide_id, result.status) for result in report.files]


def test_bad_files_are_refused_one_by_one_even_if_they_come_first(empty, tmp_path):
    folder = tmp_path / "features"
    save(folder / "a_wide.npy", np.ones((4, 20)))
    save(folder / "b_nan.npy", np.full((4, 16), np.nan))
    save(folder / "c_empty.npy", np.ones((0, 16)))
    save(folder / "d.npy", bag("glioma", 0))
    save(folder / "e_one_vector.npy", bag("glioma", 1)[0])
    files = empty.import_features(folder, encoder="toy").files
    assert [result.anchors for result in files] == [0, 0, 0, 12, 1]
    assert "has 20 values a patch" in files[0].error
    assert all(result.path in result.error for result in files[:3])
    assert len(empty.failures()) == 3
    assert [hit.slide_id for hit in empty.similar("d").hits] == ["e_one_vector"]


def test_a_second_run_notices_only_changes_and_keeps_labels(empty, tmp_path):
    path = save(tmp_path / "features" / "a.npy", bag("glioma", 0))
    outcomes(empty, path)
    empty.cases.bank.confirm("a", "glioma")
    assert outcomes(empty, path) == [("a", "unchanged")]
    save(path, bag("glioma", 0).astype(np.float16))
    assert outcomes(empty, path) == [("a", "indexed")]
    moved = path.rename(tmp_path / "a.npy")
    assert outcomes(empty, moved) == [("a", "unchanged")]
    assert [(slide.path, slide.label) for slide in empty.slides()] == [(moved, "glioma")]


def test_a_copy_is_the_same_slide_and_a_namesake_is_not(empty, tmp_path):
    first = save(tmp_path / "one" / "a.npy", bag("glioma", 0))
    shutil.copy(first, tmp_path / "one" / "copy.npy")
    assert outcomes(empty, first.parent) == [("a", "indexed"), ("a", "unchanged")]
    namesake = save(tmp_path / "two" / "a.npy", bag("glioma", 1))
    assert outcomes(empty, namesake) == [("a-2", "indexed")]


def test_another_encoders_features_join_the_same_slide(empty, tmp_path):
    outcomes(empty, save(tmp_path / "one" / "a.npy", bag("glioma", 0)))
    other = save(tmp_path / "two" / "a.npy", np.ones((3, 5)))
    assert outcomes(empty, other, "other") == [("a", "indexed")]
    assert outcomes(empty, other, "other") == [("a", "unchanged")]
    assert outcomes(empty, save(other, np.ones((4, 5))), "other") == [("a-2", "indexed")]
    assert [s.name for s in empty.sets.able("slide")] == ["imported-other", "imported-toy"]


def test_a_table_need_not_name_slides_from_earlier_imports(empty, tmp_path):
    outcomes(empty, save(tmp_path / "old" / "a.npy", bag("glioma", 0)))
    for number, name in enumerate("bc", 1):
        save(tmp_path / "new" / f"{name}.npy", bag("glioma", number))
    (tmp_path / "labels.csv").write_text("slide_id,label\nb,glioma")
    report = empty.import_features(tmp_path / "new", encoder="toy", labels=tmp_path / "labels.csv")
    assert report.notes == ("Slides that have no row (1): c.",)
