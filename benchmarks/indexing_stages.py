"""Where indexing spends its CPU time, and how far each stage is from what limits it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.support import data_parser, print_header, print_row, scratch_archive, whole
from engine.encoders.loading import load_dense_encoder
from engine.sets.windows import WINDOW

_FLOPS_A_PIXEL = 2 * 1.40e9 / WINDOW**2
_ENCODER, _DECODER, _READING, _SIFT = (
    "Encoder",
    "JPEG decoder",
    "Reading, beside that",
    "OpenCV's SIFT",
)
_STAGES = {
    "engine.encoders.interfaces.DenseEncoder.feature_map": _ENCODER,
    "engine.sets.keypoints.detect_keypoints": _SIFT,
    "engine.slides.compression.decode_jpeg": _DECODER,
    "engine.slides.slide.Slide._render": _READING,
    "engine.ingest.encoding.detect_tissue": "Tissue",
    "engine.sets.anchors.AnchorEncoding.read": "Pooling",
    "engine.sets.keypoints._KeypointEncoding.read": "Choosing and packing keypoints",
    "engine.sets.keypoints._KeypointEncoding.finish": "Choosing and packing keypoints",
    "engine.sets.anchors.AnchorEncoding.finish": "Compaction and projection",
    "engine.sets.anchors.refit_if_due": "Compaction and projection",
    "engine.index.vector_index.build_segment": "Index",
}


class _Clock:
    """Each thread's CPU time goes to the innermost stage that it is in."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.encoded_pixels = 0
        self._inner, self._adding = threading.local(), threading.Lock()

    def timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            outer, self._inner.seconds = getattr(self._inner, "seconds", 0), 0
            started = time.thread_time()
            result = function(*args, **options)
            seconds = time.thread_time() - started
            with self._adding:
                self.seconds[stage] += seconds - self._inner.seconds
                self.encoded_pixels += args[1].size // 3 if stage == _ENCODER else 0
            self._inner.seconds = outer + seconds
            return result

        return call


def main() -> None:
    """Print a column for the atlas slides, and one for the scan."""
    args = data_parser(__doc__).parse_args()
    load_dense_encoder("resnet18").feature_map(np.zeros((WINDOW, WINDOW, 3), np.uint8))
    with threadpool_limits(1):
        rate = _matrix_rate()
        columns = {name: _profile(args.data / name, rate) for name in ("slides", "scans")}
    print_header("CPU seconds", *(f"`{name}`" for name in columns))
    for row in columns["slides"]:
        print_row(row, *(figures[row] for figures in columns.values()))
    print(f"\nOne core multiplies float32 matrices at {rate / 1e9:.0f} GFLOP/s.")


def _profile(folder: Path, rate: float) -> dict[str, str]:
    clock = _Clock()
    with ExitStack() as stack:
        archive = stack.enter_context(scratch_archive())
        for name, stage in _STAGES.items():
            stack.enter_context(mock.patch(name, clock.timed(stage, resolve_name(name))))
        started = time.process_time()
        whole(archive.index(folder, mpp=1))
        total, anchors = time.process_time() - started, archive._open_sets.similar()
    seconds = {stage: clock.seconds[stage] for stage in _STAGES.values()}
    seconds |= {"The rest": total - sum(seconds.values()), "All": total}
    tissue = anchors.counts.sum() * anchors.embedding_set.stride**2
    speed = clock.encoded_pixels * _FLOPS_A_PIXEL / seconds[_ENCODER]
    return {stage: f"{value:.2f} ({value / total:.0%})" for stage, value in seconds.items()} | {
        "Encoder's rate, times the float32 matrix rate": f"{speed / rate:.2f}",
        "Pixels encoded, times the tissue's": f"{clock.encoded_pixels / tissue:.2f}",
        "All reading, times the decoder alone": f"{1 + seconds[_READING] / seconds[_DECODER]:.2f}",
    }


def _matrix_rate() -> float:
    side, seconds = 1024, []
    matrix, other = np.random.default_rng(0).random((2, side, side), np.float32)
    for _ in range(10):
        started = time.thread_time()
        matrix @ other
        seconds.append(time.thread_time() - started)
    return 2 * side**3 / min(seconds)


if __name__ == "__main__":
    main()
