"""URICA's open settings, one at a time, on development queries that no other benchmark uses."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.support import (
    data_parser,
    first_iou,
    index_atlas,
    print_header,
    print_row,
    scratch_archive,
)
from engine.encoders.loading import load_window_encoder
from engine.evaluation.region_queries import region_queries
from engine.records.regions import SlideRegion
from engine.sets.windows import UricaSettings, reconstruct, rerank, tessellate, thinned

_TRIED: dict[str, tuple[Any, ...]] = {
    "neighbours": (1, 3, 5, 10, 20),
    "kept_anchors": (0.6, 1.0),
    "bins": (False, True),
    "reranked": (1, 8),
}


def main() -> None:
    """Print mIoU@1 on rotated queries for the defaults, and for each change to them."""
    parser = data_parser(__doc__)
    parser.add_argument("--archive", type=Path, help="reuse an archive of the atlas slides")
    parser.add_argument("--queries", type=int, default=42)
    parser.set_defaults(seed=1)
    args = parser.parse_args()
    default = UricaSettings()
    variants = dict.fromkeys(
        [default, *(replace(default, **{name: v}) for name, tried in _TRIED.items() for v in tried)]
    )
    with scratch_archive(args.archive) as archive:
        index_atlas(archive, args.data, "urica")
        searched = archive._open_sets.similar("urica")
        encoder = load_window_encoder(searched.embedding_set.encoder)
        allowed = np.ones(len(searched.slides), bool)
        ious: dict[UricaSettings, list[float]] = {settings: [] for settings in variants}
        for query in region_queries(
            archive._store, searched.slides, "rotated", args.queries, args.seed
        ):
            windows = tessellate(encoder, query.image, searched.embedding_set.stride)
            for settings, values in ious.items():
                kept = thinned(windows, settings.kept_anchors)
                position, regions = reconstruct(searched, kept, allowed, settings)
                hits = rerank(
                    searched, encoder, query.image, position, regions[: settings.reranked]
                )
                values.append(first_iou(hits, SlideRegion(query.slide_id, query.region)))
    print_header(*_TRIED, "mIoU@1")
    for settings, values in ious.items():
        print_row(*vars(settings).values(), f"{np.mean(values):.3f}")


if __name__ == "__main__":
    main()
