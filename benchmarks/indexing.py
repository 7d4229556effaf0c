"""Indexing the atlas slides by the wall clock: `dense` beside `urica`, and beside LazySlide."""

import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.support import (
    data_parser,
    print_header,
    print_row,
    run_measured,
    run_slidescout,
    scratch_archive,
    whole,
)
from engine.archive import Archive
from engine.encoders.loading import load_dense_encoder, load_window_encoder
from engine.sets.windows import WINDOW

_DENSE_FLOPS_A_PIXEL = 2 * 1.40e9 / WINDOW**2
"""ResNet-18 up to its third stage takes 1.40 G multiply-adds for a window."""
_SAMPLED_WINDOWS = 256


def main() -> None:
    """Print each way's seconds, and how many times quicker `dense` is."""
    parser = data_parser(__doc__)
    parser.add_argument("--archive", type=Path, help="keep both sets here; it must be new")
    parser.add_argument("--sample", action="store_true", help="estimate urica from its encoder")
    parser.add_argument("--lazyslide", type=Path, metavar="PYTHON", help="an environment with it")
    args = parser.parse_args()
    if args.archive and args.archive.exists():
        parser.error(f"{args.archive} exists, and slides that it holds would not be indexed again")
    folder = args.data / "slides"
    command = ("index", folder, "--labels", folder / "labels.csv", "--mpp", 1, "--archive")
    load_dense_encoder("resnet18")  # Built once on a machine, like the download.

    with scratch_archive(args.archive) as archive:
        dense = run_slidescout(*command, archive.path)
        windows, pixels = _tissue(archive)
        steady = _steady_seconds(folder)
        others = {
            "urica's encoder alone, plain PyTorch (sampled)": windows * _window_seconds(False),
            "urica's encoder alone, our runtime (sampled)": windows * _window_seconds(True),
        }
        if not args.sample:
            others["urica"] = run_slidescout(*command, archive.path, "--method", "urica").seconds
        if args.lazyslide:
            script, count = Path(__file__).with_name("lazyslide_peer.py"), archive.path / "tiles"
            seconds = run_measured(args.lazyslide, script, folder, count).seconds
            share = int(count.read_text()) * WINDOW**2 / (windows * 60**2)
            others[f"LazySlide, whose tiles cover {share:.0%} of that tissue's area"] = seconds

    print(f"{windows:,} anchors at 2 µm/px; {pixels / 1e6:.0f} Mpx of tissue over all scales.")
    print(f"dense from an empty archive: {dense.seconds:.1f} s, peak {dense.peak_gb:.2f} GB.")
    print(f"dense in steady state: {steady:.1f} s.")
    rate, peak = pixels * _DENSE_FLOPS_A_PIXEL / steady, _matmul_flops()
    print(f"Useful work: {rate / 1e9:.0f} G operations/s, {rate / peak:.0%} of the float32 matrix")
    print(f"multiply rate of {peak / 1e9:.0f} GFLOP/s.")
    print_header("Way", "Seconds", "Times dense from empty", "Times dense in steady state")
    for name, seconds in others.items():
        print_row(
            name, f"{seconds:.0f}", f"{seconds / dense.seconds:.1f}", f"{seconds / steady:.1f}"
        )


def _tissue(archive: Archive) -> tuple[int, int]:
    """Anchors at the paper's scale, and the pixels that the anchors of every scale stand for."""
    searched = archive._open_sets.similar()
    windows = sum(
        int(np.isclose(searched.vectors(position).places[:, 2] * (slide.mpp or 0), 2).sum())
        for position, slide in enumerate(searched.slides)
    )
    return windows, int(searched.counts.sum()) * searched.embedding_set.stride**2


def _steady_seconds(folder: Path) -> float:
    """The same slides, in a process that is running and has its encoder loaded."""
    with scratch_archive() as archive:
        started = time.perf_counter()
        whole(archive.index(folder, mpp=1))
        return time.perf_counter() - started


def _window_seconds(optimised: bool) -> float:
    encoder = load_window_encoder("resnet18", optimised=optimised)
    shape = (_SAMPLED_WINDOWS, WINDOW, WINDOW, 3)
    windows = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    encoder.embed(windows[:32])
    started = time.perf_counter()
    encoder.embed(windows)
    return (time.perf_counter() - started) / _SAMPLED_WINDOWS


def _matmul_flops() -> float:
    side, times = 2048, []
    matrix = torch.rand(side, side)
    for _ in range(6):
        started = time.perf_counter()
        torch.mm(matrix, matrix)
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


if __name__ == "__main__":
    main()
