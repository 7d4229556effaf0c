"""Example queries: pictures of the demo's tissue, as a user might have taken them."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from engine.arrays import Pixels
from engine.demo.cohort import DemoSlide
from engine.demo.stains import recoloured
from engine.demo.tissue import draw_tissue
from engine.files import replacing
from engine.geometry import Region
from engine.slides.opening import open_slide

_FOLDER = "examples"
_SIZE = (640, 480)
OUTSIDER = "5-patient-outside-the-archive.png"


@dataclass(frozen=True)
class Example:
    """A query cut from a known place."""

    file_name: str
    slide: DemoSlide
    region: Region
    gamma: tuple[float, float, float] = (1, 1, 1)

    def cut(self, slides_folder: Path) -> Pixels:
        """Read the query from the slide's file."""
        with open_slide(self.slide.path_in(slides_folder)) as slide:
            return recoloured(slide.read_region(self.region, _SIZE), self.gamma)


EXAMPLES = (
    Example(
        "1-rotated-colon-glands.png",
        DemoSlide(6, "adenocarcinoma"),
        Region(780, 640, 640, 480, angle=35),
    ),
    Example(
        "2-zoomed-in-breast-tumour.png",
        DemoSlide(11, "ductal carcinoma"),
        Region(840, 580, 400, 300, angle=-10),
    ),
    Example(
        "3-mirrored-lymph-follicles.png",
        DemoSlide(21, "follicular hyperplasia"),
        Region(880, 560, 720, 540, angle=160, mirrored=True),
    ),
    Example(
        "4-recoloured-colon-crypts.png",
        DemoSlide(1, "hyperplastic polyp"),
        Region(1000, 330, 560, 420, angle=-20),
        gamma=(0.7, 1.15, 1.3),
    ),
)


def example_queries(archive_folder: Path) -> list[Path]:
    """The example queries of a demo archive, in order; none for any other archive."""
    names = [*(example.file_name for example in EXAMPLES), OUTSIDER]
    return [path for name in names if (path := archive_folder / _FOLDER / name).is_file()]


def write_examples(archive_folder: Path, slides_folder: Path) -> None:
    """Write the example queries that are missing."""
    folder = archive_folder / _FOLDER
    for example in EXAMPLES:
        if not (folder / example.file_name).exists():
            _save(folder / example.file_name, example.cut(slides_folder))
    if not (folder / OUTSIDER).exists():
        width, height = _SIZE
        section = draw_tissue("adenocarcinoma", (2 * width, 2 * height), seed=100)
        _save(folder / OUTSIDER, section[height // 2 :, width // 2 :][:height, :width])


def _save(path: Path, pixels: Pixels) -> None:
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, format="PNG")
