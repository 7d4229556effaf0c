import csv

import pytest

from engine.demo.downloads import REAL_SLIDES, fetch
from engine.errors import SlideScoutError


def test_a_file_is_fetched_once(publish, tmp_path):
    download = publish("a.svs", b"slide")
    assert fetch(download, tmp_path / "out").read_bytes() == b"slide"
    (tmp_path / "served" / "a.svs").unlink()
    assert fetch(download, tmp_path / "out").read_bytes() == b"slide"


def test_a_damaged_copy_is_fetched_again(publish, tmp_path):
    (tmp_path / "a.svs").write_bytes(b"sli")
    assert fetch(publish("a.svs", b"slide"), tmp_path).read_bytes() == b"slide"


@pytest.mark.parametrize("served", [b"other", b"sli", b"slide and more"])
def test_other_content_is_discarded(publish, tmp_path, served):
    download = publish("a.svs", b"slide")
    publish("a.svs", served)
    with pytest.raises(SlideScoutError, match="SHA-256"):
        fetch(download, tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_a_missing_file_is_one_line_with_a_remedy(publish, tmp_path):
    download = publish("a.svs", b"slide")
    (tmp_path / "served" / "a.svs").unlink()
    with pytest.raises(SlideScoutError, match=r"^[^\n]*404[^\n]*save that file as[^\n]*$"):
        fetch(download, tmp_path / "out")


def test_the_pins_are_those_of_the_published_files(shared_data):
    lines = (shared_data / "SOURCES.csv").read_text("utf-8").splitlines()
    sources = {row["file"]: row for row in csv.DictReader(lines)}
    for download in REAL_SLIDES:
        source = sources[f"formats/{download.file_name}"]
        content = (shared_data / source["file"]).read_bytes()
        assert download.url.endswith("/{repo}/{commit}/{repo_path}".format_map(source))
        assert download.matches(content)
        assert download.size == len(content)
