import numpy as np
import pytest
from PIL import Image

from engine import Archive, Region, SlideLabels, SlideRegion
from engine.demo.tissue import draw_tissue
from engine.geometry import nearest_region, placement
from tests.support.archives import cut

MOUNTED = Region(500, 500, 1000, 1000, 63)
SPOT = Region(470, 540, 260, 260, 10)


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    """One block's two cuts, the second in other colours and turned, and an unrelated section."""
    folder = tmp_path_factory.mktemp("sections")
    first, second = (draw_tissue("adenocarcinoma", (1000, 1000), 5, cut=n) for n in (0, 1))
    images = {
        "first": first,
        "second": cut(second[..., [0, 0, 1]], MOUNTED),
        "unrelated": draw_tissue("adenocarcinoma", (1000, 1000), 6),
    }
    archive = Archive.open(folder / "archive")
    for name, pixels in images.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    archive.index(folder, mpp=2)
    for name in images:
        archive.edit(name, SlideLabels(patient="1"))
    return archive, first


def assert_at_the_spot(region):
    carried = np.linalg.inv(placement(MOUNTED, (1000, 1000))) @ placement(SPOT, (1, 1))
    assert np.abs(np.subtract(region.corners, nearest_region(carried, (1, 1)).corners)).max() < 25


def test_a_spot_is_carried_to_the_neighbouring_section_alone(sections):
    second, unrelated = sections[0].regions.other_stains(SlideRegion("first", SPOT))
    assert_at_the_spot(second.region)
    assert unrelated.region is None


def test_a_narrow_lead_on_an_unrelated_section_is_not_trusted(sections):
    spot = SlideRegion("first", Region(400, 600, 200, 200))
    trusted = {match.slide_id for match in sections[0].regions.other_stains(spot) if match.trusted}
    assert trusted == {"second"}


def test_an_image_is_placed_on_a_named_section(sections):
    archive, first = sections
    archive.remove("first")
    result = archive.search(cut(first, SPOT), in_slide="second")
    assert_at_the_spot(result.hits[0].region)
    assert not result.hits[0].same_tissue
    assert "neighbouring section" in result.notes[0]
    archive.index(archive.path.parent / "first.png", mpp=2)
    archive.edit("first", SlideLabels(patient="1"))
