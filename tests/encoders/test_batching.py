"""The dense pass as a GPU runs it, with the CPU as the device."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from engine import Archive
from engine.encoders import loading
from engine.encoders.batching import Batcher
from engine.encoders.interfaces import DenseEncoder, Layout
from engine.errors import SlideScoutError
from engine.sets import anchors
from tests.support.archives import write_slide
from tests.support.encoders import cosines


class BusyCard:
    """Answers each pixel with itself, and none until `tiles` have been brought."""

    layout = Layout(width=3, side=8)

    def __init__(self, tiles, error=None):
        self.batches, self._tiles, self._error = [], tiles, error
        self.batcher = Batcher(self)
        self._all_brought = threading.Event()

    def run(self, images, *, alone):
        self.batches.append(images.shape[:3])
        for _ in range(3000):
            if len(self.batcher._waiting) + sum(n for n, *_ in self.batches) == self._tiles:
                self._all_brought.set()
            if self._all_brought.wait(0.01):
                break
        if self._error:
            raise self._error
        return images.astype(np.float32)


def test_waiting_tiles_share_batches_and_each_gets_its_own_map():
    tiles = [np.full((1, 8, 4 + 4 * (n % 2), 3), n, np.uint8) for n in range(40)]
    card = BusyCard(len(tiles))
    with ThreadPoolExecutor(len(tiles)) as pool:
        maps = list(pool.map(partial(card.batcher.run, alone=False), tiles))
    assert all(np.array_equal(*pair) for pair in zip(maps, tiles, strict=True))
    counts = [count for count, *_ in card.batches]
    assert sum(counts) == 40
    assert set(counts) <= {1, 2, 4, 8, 16}
    assert len(counts) <= 10


def test_a_failed_batch_fails_each_of_its_tiles():
    card = BusyCard(6, SlideScoutError("The encoder ran out of CUDA memory."))
    tile = np.zeros((1, 8, 8, 3), np.uint8)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(card.batcher.run, tile, alone=False) for _ in range(6)]
        assert all("out of CUDA memory" in str(call.exception(30)) for call in calls)


def test_a_slide_encoded_for_a_gpu_has_few_tile_shapes_and_the_same_vectors(tmp_path, monkeypatch):
    slide = write_slide(tmp_path, "colon-1", side=700)
    runtime, shapes, stored = loading._runtime("resnet18", None, "dense", True), set(), []

    class Card:
        layout = runtime.layout

        def run(self, images, *, alone):
            shapes.add(images.shape[1:3])
            return runtime.run(images, alone=alone)

    for encoder in (DenseEncoder(runtime), DenseEncoder(Batcher(Card()), on_gpu=True)):
        monkeypatch.setattr(anchors, "_network", lambda chosen, encoder=encoder: encoder)
        archive = Archive.open(tmp_path / f"archive-{len(stored)}")
        archive.index(slide)
        stored.append(
            {p.name + str(np.load(p).shape): p for p in archive.path.glob("vectors/*/*.npy")}
        )
    assert {side for shape in shapes - {(224, 224)} for side in shape} <= {256, 512, 768, 1024}
    assert stored[0].keys() == stored[1].keys()  # So as many anchors, and as many keypoints.
    (patches,) = (name for name in stored[0] if name.startswith("bag.npy"))
    plain, batched = (np.load(files[patches]).astype(np.float32) for files in stored)
    assert cosines(plain - plain.mean(0), batched - plain.mean(0)).mean() > 0.98
