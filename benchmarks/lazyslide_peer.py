"""LazySlide's ingestion of a folder with ResNet-18 at 2 µm/px. Run in LazySlide's environment."""

import sys
from pathlib import Path

import lazyslide
from wsidata import open_wsi


def main() -> None:
    """Embed a folder's tissue without overlap, and write the number of tiles to a file."""
    tiles = 0
    for path in sorted(Path(sys.argv[1]).glob("*.tif")):
        slide = open_wsi(path, store=None)
        lazyslide.pp.find_tissues(slide)
        mpp = slide.properties.mpp or 1
        lazyslide.pp.tile_tissues(slide, 224, mpp=2, slide_mpp=mpp, background_fraction=0.6)
        lazyslide.tl.feature_extraction(slide, "resnet18", device="cpu", pbar=False)
        tiles += len(slide["tiles"])
    Path(sys.argv[2]).write_text(str(tiles))


if __name__ == "__main__":
    main()
