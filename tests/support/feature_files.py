"""Feature files as other tools write them."""

import h5py
import numpy as np

SIDE = 256
GRID = np.array([(x, y) for y in range(8) for x in range(8)]) * SIDE
KINDS = np.random.default_rng(0).normal(size=(4, 32))


def quarters(corners):
    """Which of four kinds of tissue each patch of the grid shows."""
    return (np.asarray(corners) // (4 * SIDE) @ (1, 2)).astype(int)


def features_of(corners, seed):
    noise = np.random.default_rng(seed).normal(0, 0.2, (len(corners), 32))
    return KINDS[(quarters(corners) + seed) % 4] + noise


def write_trident(path, features, corners, side=SIDE, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = features, corners
        file["coords"].attrs.update(patch_size_level0=side, **attributes)
    return path


def write_stamp(path, features, microns, side):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["feats"], file["coords"] = features, microns
        file.attrs.update(unit="um", tile_size_um=side, tile_size_px=224)
    return path


def write_job(folder, count=4):
    """Slides whose quarters show the four kinds, each slide in another order, and their table."""
    rows = ["slide_id,patient,label"]
    for seed in range(count):
        write_trident(folder / f"s{seed}.h5", features_of(GRID, seed), GRID)
        rows.append(f"s{seed},P{seed},{'AB'[seed % 2]}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder
