import shutil

import numpy as np
import pytest
from PIL import Image

from engine import Archive
from engine.demo.tissue import draw_tissue
from engine.ingest.indexing import index_files
from engine.sets.keypoints import keypoint_set
from engine.slides.alterations import alter
from tests.support.archives import cut
from tests.support.audits import RESCANNED, SIDE

TABLE = """slide_id,patient,label,split
first,p1,adenoma,train
next-section,p1,adenoma,train
other,p2,adenoma,train
rescan,p3,carcinoma,test
"""


@pytest.fixture(scope="session")
def unaudited(tmp_path_factory):
    """A slide, a rescan of half of it under other labels, its next section, and a stranger."""
    folder, size = tmp_path_factory.mktemp("scans"), (SIDE, SIDE)
    first = draw_tissue("adenocarcinoma", size, 1)
    images = {
        "first": first,
        "rescan": alter(cut(first, RESCANNED), np.random.default_rng(0)),
        "next-section": draw_tissue("adenocarcinoma", size, 1, cut=1),
        "other": draw_tissue("adenocarcinoma", size, 2),
    }
    for name, pixels in images.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    (folder / "labels.csv").write_text(TABLE)
    archive = Archive.open(tmp_path_factory.mktemp("unaudited"))
    index_files(archive._store, [folder], [keypoint_set(2)], mpp=2)
    archive.apply_labels(folder / "labels.csv")
    return archive


@pytest.fixture(scope="session")
def audited(unaudited, tmp_path_factory):
    archive = Archive.open(
        shutil.copytree(unaudited.path, tmp_path_factory.mktemp("audited") / "a")
    )
    archive.audit.run()
    return archive


@pytest.fixture
def archive(audited, tmp_path):
    return Archive.open(shutil.copytree(audited.path, tmp_path / "archive"))
