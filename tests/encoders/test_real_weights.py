"""These download ResNet-18 and DINOv2-small once."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch
from scipy.ndimage import gaussian_filter

from engine.encoders.device import uses_cuda
from engine.encoders.graphs import load_graph
from engine.encoders.loading import load_dense_encoder, load_window_encoder
from engine.encoders.table import ENCODERS
from engine.encoders.textures import stained_textures
from tests.support.encoders import cosines

UNSEEN = stained_textures(6, 256, 320, seed=5)


def anchors(images, optimised):
    encoder = load_dense_encoder("resnet18", optimised=optimised)
    maps = [gaussian_filter(encoder.feature_map(image), (2.5, 2.5, 0)) for image in images]
    return np.concatenate([pooled[2::3, 2::3].reshape(-1, 448) for pooled in maps])


def test_resnet_windows_equal_timms():
    images = np.ascontiguousarray(UNSEEN[:2, :224, :224])
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    scaled = (images / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    wanted = model(torch.tensor(scaled).float().permute(0, 3, 1, 2)).detach().numpy()
    assert cosines(load_window_encoder("resnet18").embed(images), wanted).min() > 0.9999


def test_the_default_encoder_passes_the_check_for_8_bits():
    assert b"QLinearConv" in load_graph(ENCODERS["resnet18"], None, "dense")._graph


def test_optimised_windows_agree_with_plain_ones():
    optimised, plain = (load_window_encoder("resnet18", optimised=q) for q in (True, False))
    assert cosines(optimised.embed(UNSEEN), plain.embed(UNSEEN)).min() > 0.98
    assert optimised.embed(UNSEEN[:0]).shape == (0, 512)


def test_optimised_anchors_agree_with_plain_ones():
    optimised, plain = anchors(UNSEEN, optimised=True), anchors(UNSEEN, optimised=False)
    assert cosines(optimised, plain).min() > 0.995
    assert cosines(optimised - plain.mean(0), plain - plain.mean(0)).mean() > 0.99


def test_optimised_anchors_agree_on_real_tissue_after_whitening(shared_data):
    paths = sorted(p for p in (shared_data / "glas").rglob("*") if p.suffix in (".jpg", ".png"))
    images = [cv2.imread(str(path))[:384, :512, ::-1] for path in paths[::4]]
    optimised, plain = anchors(images, optimised=True), anchors(images, optimised=False)
    variances, directions = np.linalg.eigh(np.cov(plain.T))
    whiten = directions[:, -64:] / np.sqrt(variances[-64:])
    optimised, plain = ((vectors - plain.mean(0)) @ whiten for vectors in (optimised, plain))
    print(f"mean cosine after whitening: {cosines(optimised, plain).mean():.3f}")
    assert cosines(optimised, plain).mean() > 0.97


def test_threads_and_cores_do_not_change_a_map():
    encoder = load_dense_encoder("resnet18")
    with ThreadPoolExecutor(3) as pool:
        maps = list(pool.map(encoder.feature_map, UNSEEN))
    for image, found in zip(UNSEEN, maps, strict=True):
        assert (found.shape, found.dtype) == ((16, 20, 448), np.float32)
        assert np.array_equal(found, encoder.feature_map(image, alone=True))


def test_one_cell_is_enough_and_part_of_one_is_not():
    encoder = load_dense_encoder("resnet18")
    assert encoder.feature_map(UNSEEN[0, :16, :16]).shape == (1, 1, 448)
    with pytest.raises(ValueError, match="whole number"):
        encoder.feature_map(UNSEEN[0, :20])


def test_an_outsize_image_is_encoded_in_pieces_without_seams():
    encoder = load_dense_encoder("resnet18")
    whole = encoder.feature_map(UNSEEN[0])
    encoder.tile = 192
    agreement = cosines(encoder.feature_map(UNSEEN[0]), whole)
    assert agreement.min() > 0.98
    assert 0.995 < agreement.mean() < 0.99999


@pytest.mark.skipif(uses_cuda(), reason="a GPU is driven by torch")
def test_a_later_process_needs_neither_torch_nor_the_hub():
    load_dense_encoder("resnet18")
    script = (
        "import sys, numpy; from engine.encoders.loading import load_dense_encoder as load;"
        "print(load('resnet18').feature_map(numpy.zeros((32, 48, 3), 'uint8')).shape,"
        "{'torch', 'timm', 'huggingface_hub'} & set(sys.modules))"
    )
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "SLIDESCOUT_DEVICE": "cpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, text=True
    )
    assert printed.strip() == "(2, 3, 448) set()"


def test_the_default_encoder_is_prepared_without_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('PyTorch is not installed')")
    command = [sys.executable, "-m", "engine.encoders.export", "resnet18", "dense", tmp_path / "g"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True)
    assert (tmp_path / "g").read_bytes() == load_graph(ENCODERS["resnet18"], None, "dense")._graph


def test_dinov2_gives_the_values_that_transformers_gave():
    _, row, column, colour = np.indices((1, 224, 224, 3))
    found = load_window_encoder("dinov2-small").embed((row * column * colour).astype(np.uint8))
    assert found[0, :6] == pytest.approx(
        [-5.6042, 0.5372, -2.1560, -1.2850, -0.0986, 1.4677], abs=0.02
    )


def test_dinov2_maps_tiles_of_any_shape_on_both_runtimes():
    image = UNSEEN[0, :84, :266]
    optimised, plain = (load_dense_encoder("dinov2-small", optimised=q) for q in (True, False))
    assert optimised.feature_map(image).shape == (6, 19, 384)
    assert cosines(optimised.feature_map(image), plain.feature_map(image)).min() > 0.9999
