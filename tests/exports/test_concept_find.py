import pytest

from tests.support.archives import run_json
from tests.support.exports import page_parts, read_rows


@pytest.fixture
def taught(copy):
    copy.concepts.teach("Glands", like="S21-0417", unlike=["S22-1190", "S23-0006"])
    return copy


def test_a_concept_is_found_filtered_and_exported_as_a_search_is(taught, tmp_path, capsys):
    exports = "--export", tmp_path / "hits.csv", "--export", tmp_path / "hits.html"
    flags = "-k", 3, "--where", "accession=ACC-902", "--tiles", tmp_path / "tiles", *exports
    status, (line,), _ = run_json(
        capsys, "concept", "find", "glands", "--archive", taught.path, *flags
    )
    found = taught.concepts.find("glands", k=3, where={"accession": "ACC-902"})
    assert (status, line["query"]) == (0, "Glands")
    assert [hit["id"] for hit in line["hits"]] == [hit.id for hit in found.hits]
    assert {(hit.slide_id, hit.patient) for hit in found.hits} == {("S21-0418", "MRN-Smith")}
    assert {row["query"] for row in read_rows((tmp_path / "hits.csv").read_bytes())} == {"Glands"}
    assert (
        len(list((tmp_path / "tiles/Glands").glob("*.png")))
        == sum(not hit.weak for hit in found.hits)
        > 0
    )
    assert "<h1>Glands</h1>" in page_parts((tmp_path / "hits.html").read_text("utf-8"))[0]

    elsewhere = taught.concepts.find("glands", exclude_patient="MRN-Smith", per_patient=1).hits
    assert sorted(hit.patient for hit in elsewhere) == ["MRN-Jones", "MRN-Patel"]
    assert elsewhere[0].score < found.hits[0].score


def test_an_unknown_concept_is_refused(named, capsys):
    status, lines, error = run_json(capsys, "concept", "find", "stroma", "--archive", named.path)
    assert (status, lines) == (2, []) and "'stroma'" in error
