import os
from pathlib import Path

import pytest

# Tests run a process a core, and idle numerical threads would spin on the other cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(scope="session")
def shared_data():
    """Real public data, which is kept beside the checkout and never committed."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def cohort_archive(tmp_path_factory):
    """Five generated slides, indexed with the real encoder. Tests must not change it."""
    from engine import Archive
    from tests.support.archives import write_cohort

    folder = tmp_path_factory.mktemp("cohort")
    slides = write_cohort(folder / "slides", side=1100)
    archive = Archive.open(folder / "archive")
    report = archive.index(slides, labels=slides / "labels.csv")
    assert [result.status for result in report.files] == ["indexed"] * 5
    return archive
