"""LazySlide's ingestion of a folder with ResNet-18 at 2 µm/px. Run in LazySlide's environment."""

import sys
from pathlib import Path

import lazyslide
from wsidata import open_wsi


def main() -> None:
    """Find tissue, tile it without overlap, and embed the tiles."""
    for path in sorted(Path(sys.argv[1]).glob("*.tif")):
        slide = open_wsi(path, store=None)
        lazyslide.pp.find_tissues(slide)
        lazyslide.pp.tile_tissues(slide, 224, mpp=2, slide_mpp=slide.properties.mpp or 1)
        lazyslide.tl.feature_extraction(slide, "resnet18", device="cpu", pbar=False)
        print(f"{path.name}: {len(slide['tiles'])} tiles", file=sys.stderr)


if __name__ == "__main__":
    main()
