from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from engine.errors import SlideScoutError
from engine.exchange.feature_discovery import find_feature_files
from engine.exchange.features import read_features
from engine.exchange.names import feature_stem

BAG = np.arange(24, dtype=np.float32).reshape(3, 8) / 4
CORNERS = np.array([[1000, 2000], [1512, 2000], [1000, 2512]])


def write_h5(path, attributes=(), **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, chunks=True if np.size(values) else None)
        if attributes:
            file["coords"].attrs.update(attributes)
    return path


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        write_h5(path, features=values)
    elif path.suffix == ".pt":
        torch.save(torch.from_numpy(values), path)
    else:
        np.save(path, values)
    return path


def boxes(side):
    return [[x + side / 2, y + side / 2, side] for x, y in CORNERS]


@pytest.fixture(params=[".h5", ".pt", ".npy"])
def path(request, tmp_path):
    return tmp_path / f"slide{request.param}"


@pytest.fixture
def clam(tmp_path):
    attributes = {"patch_size": 256, "patch_level": 1, "downsample": [4.0, 4.0]}
    write_h5(tmp_path / "patches" / "a.1.h5", attributes, coords=CORNERS)
    write_h5(tmp_path / "out" / "h5_files" / "a.1.h5", features=BAG, coords=CORNERS)
    write(tmp_path / "out" / "pt_files" / "a.1.pt", BAG)
    return tmp_path


@pytest.mark.parametrize(("saved", "read"), [(BAG, BAG), (BAG[None], BAG), (BAG[1], BAG[1:2])])
def test_bags_batches_of_one_and_slide_vectors(path, saved, read):
    bag = read_features(write(path, saved))
    assert (bag.vectors.dtype, bag.vectors.tolist(), bag.boxes) == (np.float16, read.tolist(), None)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.where(BAG == 3, np.nan, BAG), "row 1 holds NaN"),
        (np.where(BAG == 5, -np.inf, BAG), "row 2 holds infinity"),
        (np.where(BAG == 1, 1e5, BAG), "row 0 holds 100000, beyond"),
        (BAG[:0], "holds no features"),
        (BAG * 0, "every value is zero"),
        (BAG.reshape(2, 3, 4), r"shape \(2, 3, 4\)"),
        (BAG[:, :1], r"shape \(3, 1\)"),
        (BAG > 1, "holds bool"),
        (CORNERS, "holds coordinates"),
    ],
)
def test_unusable_values_are_refused_by_name(path, values, cause):
    with pytest.raises(SlideScoutError, match=f"{path.name}: .*{cause}"):
        read_features(write(path, values))


@pytest.mark.parametrize("kept", [0, 0.05, 0.8])
def test_a_file_cut_short_is_refused_in_one_line(path, kept):
    content = write(path, BAG).read_bytes()
    path.write_bytes(content[: int(len(content) * kept)])
    assert find_feature_files([path.parent]).files == [path]
    with pytest.raises(SlideScoutError, match=rf"{path.name}: [^\n]*(empty|damaged)[^\n]*$"):
        read_features(path)


def test_a_small_file_that_claims_a_huge_array_is_refused(path):
    shape = (500_000, 1024)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("features", shape, "f4", chunks=True)[0] = 1
    elif path.suffix == ".pt":
        torch.save(torch.ones(1).expand(shape), path)
    else:
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(SlideScoutError, match=r"not stored in it|cut short"):
        read_features(path)


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"features": MakesAFile()}, tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", np.array([MakesAFile()]))
    for name in ("a.pt", "a.npy"):
        with pytest.raises(SlideScoutError, match=name):
            read_features(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "features", [BAG, torch.tensor(BAG).bfloat16(), torch.tensor(BAG, requires_grad=True)]
)
def test_a_dictionary_of_tensors(tmp_path, features, zipped):
    saved = {"feats": features, "coords": CORNERS, "slide": "a"}
    torch.save(saved, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    bag = read_features(tmp_path / "a.pt")
    assert (bag.vectors.tolist(), bag.boxes.tolist()) == (BAG.tolist(), boxes(512))


def test_clam_twins_count_once_and_take_their_size_from_the_patches(clam):
    found = find_feature_files([clam, clam / "out"])
    assert (found.files, found.refused) == ([clam / "out" / "h5_files" / "a.1.h5"], [])
    assert feature_stem(found.files[0]) == "a.1"
    for file in (found.files[0], clam / "out" / "pt_files" / "a.1.pt"):
        assert read_features(file).boxes.tolist() == boxes(1024)


def test_another_runs_patches_are_not_trusted(clam):
    write_h5(clam / "patches" / "a.1.h5", {"patch_size": 99, "patch_level": 0}, coords=CORNERS + 1)
    assert read_features(clam / "out" / "h5_files" / "a.1.h5").boxes.tolist() == boxes(512)


def test_a_file_that_clam_did_not_finish_is_refused(clam):
    (clam / "out" / "pt_files" / "a.1.pt").unlink()
    path = write_h5(clam / "out" / "h5_files" / "a.1.h5", features=BAG[:2], coords=CORNERS[:2])
    with pytest.raises(SlideScoutError, match="2 of the slide's 3 patches"):
        read_features(path)


def test_a_trident_job(tmp_path):
    attributes = {"patch_size": 256, "patch_size_level0": 640, "overlap": "None"}
    write_h5(tmp_path / "patches" / "a_patches.h5", attributes, coords=CORNERS)
    bag = write_h5(tmp_path / "features_uni" / "a.h5", attributes, features=BAG, coords=CORNERS)
    pooled = write_h5(tmp_path / "slide_features_titan" / "a.h5", features=BAG[0], coords=CORNERS)
    assert find_feature_files([tmp_path]).files == [bag]
    assert read_features(bag).boxes.tolist() == boxes(640)
    assert (read_features(pooled).vectors.shape, read_features(pooled).boxes) == ((1, 8), None)
    write(tmp_path / "features_conch" / "a.h5", BAG)
    with pytest.raises(SlideScoutError, match="features_conch, features_uni"):
        find_feature_files([tmp_path])


def test_coordinates_must_fit_the_features(tmp_path):
    with pytest.raises(SlideScoutError, match="3 patches but 2 coordinates"):
        read_features(write_h5(tmp_path / "a.h5", features=BAG, coords=CORNERS[:2]))
    tiles = write_h5(tmp_path / "b.h5", features=BAG, coords=CORNERS // 512)
    assert read_features(tiles).boxes is None


def test_coordinates_alone_are_no_features(clam):
    found = find_feature_files([clam / "patches"])
    assert found.files == []
    assert "coordinates are not enough" in found.refused[0].error
    with pytest.raises(SlideScoutError, match="has no 'features'; it holds 'coords'"):
        read_features(clam / "patches" / "a.1.h5")


def test_namesakes_are_kept_and_other_formats_named(tmp_path):
    files = [write(tmp_path / folder / "x.svs.npy", BAG) for folder in "ab"]
    (tmp_path / "a" / "._x.npy").write_bytes(b"a macOS resource fork")
    (tmp_path / "y.pkl").write_bytes(b"")
    found = find_feature_files([tmp_path])
    assert (found.files, feature_stem(files[0])) == (files, "x")
    assert [Path(failure.path).name for failure in found.refused] == ["y.pkl"]


def test_public_features(shared_data):
    found = find_feature_files([shared_data / "tcga"])
    assert len({feature_stem(file) for file in found.files}) == 2505
    assert feature_stem(found.files[0]).startswith("TCGA-02-0004-01Z-00-DX1.d8189fdc")
    assert read_features(found.files[0]).vectors.shape == (41, 192)


def test_an_archive_and_a_file_servers_folders_are_not_features(tmp_path):
    wanted = write_h5(tmp_path / "cohort" / "a.h5", features=BAG)
    write_h5(tmp_path / "@eaDir" / "b.h5", features=BAG)
    write_h5(tmp_path / "archive" / "vectors" / "bag.h5", features=BAG)
    (tmp_path / "archive" / "archive.duckdb").touch()
    (tmp_path / "cohort" / "loop").symlink_to(tmp_path)
    (tmp_path / "a-second-name").symlink_to(tmp_path / "cohort")
    assert find_feature_files(tmp_path).files == [wanted]


@pytest.mark.parametrize(
    ("attributes", "side", "mpp", "extent"),
    [
        (
            {"patch_size": 256, "level0_magnification": 40, "target_magnification": 20}
            | {"level0_width": 9000, "level0_height": 7000},
            512,
            0.25,
            (9000, 7000),
        ),
        ({"patch_size": 224, "patch_level": 0}, 224, None, None),
        (
            # CLAM reads `patch_size` pixels of the level, and only then shrinks them.
            {"patch_size": 512, "patch_level": 1, "downsample": [4, 4], "custom_downsample": 2}
            | {"level_dim": [2250, 1750]},
            2048,
            None,
            (9000, 7000),
        ),
    ],
)
def test_what_trident_and_clam_state(tmp_path, attributes, side, mpp, extent):
    bag = read_features(write_h5(tmp_path / "a.h5", attributes, features=BAG, coords=CORNERS))
    assert (bag.in_pixels(9).tolist(), bag.nominal_mpp, bag.extent) == (boxes(side), mpp, extent)


def write_stamp(path, coords, **attributes):
    with h5py.File(path, "w") as file:
        file["feats"], file["coords"] = BAG, coords
        file.attrs.update(attributes)
    return path


@pytest.mark.parametrize(
    "attributes",
    [
        {"tile_size_um": 256.0},
        {"unit": "um", "tile_size": 256.0},
        {"unit": np.bytes_("um"), "tile_size_um": 256.0, "tile_size_px": 224},
    ],
)
def test_stamp_2_counts_micrometres(tmp_path, attributes):
    bag = read_features(write_stamp(tmp_path / "a.h5", CORNERS / 2, **attributes))
    assert bag.in_pixels(0.5).tolist() == boxes(512)


@pytest.mark.parametrize("row_first", [False, True])
def test_stamp_1_counts_pixels_of_its_own_scale_in_either_order(tmp_path, row_first):
    tiles = np.array([[2, 0], [3, 0], [0, 1]])
    coords, extractor = tiles[:, :: -1 if row_first else 1] * 224, "STAMP-extract-001_ctranspath"
    path = write_stamp(tmp_path / "a.h5", coords, extractor=extractor)
    assert read_features(path).in_pixels(0.25).tolist()[1:] == [
        [3584, 512, 1024],
        [512, 1536, 1024],
    ]
    (tmp_path / "info.json").write_text('{"microns": 128, "patch_size": 224}')
    assert read_features(path).in_pixels(0.25).tolist()[1] == [1792, 256, 512]
    (tmp_path / "info.json").write_text('{"microns": "many"}')
    with pytest.raises(SlideScoutError, match=r"info\.json beside it gives no size"):
        read_features(path)


@pytest.mark.parametrize(("ending", "save"), [("npz", np.savez), ("npy", np.save)])
def test_slideflow_lists_centres_beside_the_bag(tmp_path, ending, save):
    path, index = write(tmp_path / "a.1.pt", BAG), tmp_path / f"a.1.index.{ending}"
    save(index, CORNERS + 256)
    for given in ([tmp_path], [path, index]):
        found = find_feature_files(given)
        assert (found.files, found.refused) == ([path], [])
    assert read_features(path).boxes.tolist() == boxes(512)
    save(index, CORNERS[:2])
    with pytest.raises(SlideScoutError, match="3 patches but 2 coordinates"):
        read_features(path)
    index.write_bytes(b"cut short")
    with pytest.raises(SlideScoutError, match=f"{index.name}: damaged"):
        read_features(path)


@pytest.mark.parametrize("attributes", [{}, {"tile_size": 224, "unit": "px"}])
def test_stamp_1_that_does_not_name_itself(tmp_path, attributes):
    path = write_stamp(tmp_path / "a.h5", np.array([[2, 0], [3, 0], [0, 1]]) * 224, **attributes)
    assert read_features(path).in_pixels(0.25).tolist()[1] == [3584, 512, 1024]


def test_slideflow_tiles_with_no_neighbours_in_a_tfrecord_s_index(tmp_path):
    centres = np.array([[1, 7], [4, 2], [9, 5]]) * 604 + 302
    np.savez(tmp_path / "a.index.npz", [[0, 90], [90, 80], [170, 85]], locations=centres)
    found = read_features(write(tmp_path / "a.pt", BAG)).boxes
    assert found.tolist() == [[x, y, 604] for x, y in centres]
