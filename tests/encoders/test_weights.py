import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from huggingface_hub import errors as hub_errors

from engine.encoders import downloads
from engine.encoders.checkpoints import read_checkpoint
from engine.encoders.downloads import fetch_weights
from engine.encoders.graphs import load_graph
from engine.encoders.loading import load_window_encoder
from engine.encoders.table import ENCODERS, WebFile, encoder_spec
from engine.encoders.textures import stained_textures
from engine.errors import SlideScoutError
from tests.support.encoders import cosines, random_weights

IMAGES = stained_textures(2, 160, 160, seed=3)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def weights(tmp_path):
    path = tmp_path / "ağırlık 1.safetensors"
    random_weights("test_vit", path)
    return path


def test_a_local_file_gives_its_models_values(tmp_path):
    model = random_weights("test_vit", tmp_path / "weights.pt")
    images = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 127.5 - 1
    wanted = model.forward_head(model.forward_features(images), pre_logits=True).numpy()
    found = load_window_encoder("test_vit", tmp_path / "weights.pt").embed(IMAGES)
    assert found == pytest.approx(wanted, abs=0.01)


def test_a_moco_checkpoint_gives_its_base_encoder(weights, tmp_path):
    tensors = read_checkpoint(weights)
    state = {f"module.base_encoder.{name}": tensor for name, tensor in tensors.items()}
    state |= {f"module.momentum_encoder.{name}": -tensor for name, tensor in tensors.items()}
    torch.save({"epoch": 300, "state_dict": state}, tmp_path / "moco.pth.tar")
    found = load_window_encoder("test_vit", tmp_path / "moco.pth.tar").embed(IMAGES)
    assert np.array_equal(found, load_window_encoder("test_vit", weights).embed(IMAGES))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop("norm.bias"), "'norm.bias' is missing"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "'extra' is not part of it"),
        (lambda tensors: tensors.update({"norm.bias": torch.ones(3)}), r"is \(3,\), not \(64,\)"),
        (lambda tensors: tensors["norm.bias"].fill_(np.nan), "not numbers"),
    ],
)
def test_weights_must_fit_exactly(weights, tmp_path, change, cause):
    tensors = read_checkpoint(weights)
    change(tensors)
    torch.save(tensors, tmp_path / "changed.pt")
    with pytest.raises(SlideScoutError, match=cause):
        load_window_encoder("test_vit", tmp_path / "changed.pt")


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return (tmp_path / "made").mkdir, ()

    torch.save({"weight": MakesAFolder()}, tmp_path / "code.pt")
    with pytest.raises(SlideScoutError, match="pickled code is never run"):
        read_checkpoint(tmp_path / "code.pt")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("kept", [0, 5, 4000])
def test_a_file_cut_short_is_named_even_after_it_once_loaded(weights, kept):
    load_window_encoder("test_vit", weights)
    weights.write_bytes(weights.read_bytes()[:kept])
    with pytest.raises(SlideScoutError, match=r"ağırlık 1.*damaged"):
        load_window_encoder("test_vit", weights)


def test_a_missing_file_and_an_unknown_name_are_explained(tmp_path):
    with pytest.raises(SlideScoutError, match=r"absent\.pt: the weights cannot be read"):
        load_window_encoder("resnet18", tmp_path / "absent.pt")
    with pytest.raises(SlideScoutError, match=r"'unii' is not an encoder\. Choose from resnet18"):
        load_window_encoder("unii")


def test_a_damaged_graph_is_built_again(weights, tmp_path):
    load_graph(encoder_spec("test_vit"), weights, "window")
    (graph,) = (tmp_path / "cache").rglob("*.onnx")
    graph.write_bytes(graph.read_bytes()[:1000])
    found = load_graph(encoder_spec("test_vit"), weights, "window").run(IMAGES, alone=False)
    assert cosines(found, load_window_encoder("test_vit", weights).embed(IMAGES)).min() > 0.9999


def test_with_no_network_and_no_cache_the_builder_asks_for_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(
        SlideScoutError, match=r"^resnet18: .*resnet18.a1_in1k.*weights' file when you index\."
    ):
        load_graph(ENCODERS["resnet18"], None, "dense")


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(SlideScoutError, match="Set SLIDESCOUT_CACHE"):
        load_graph(ENCODERS["resnet18"], None, "dense")


def test_a_gated_model_says_how_to_get_access(monkeypatch):
    refusal = hub_errors.GatedRepoError("401", response=Mock(headers={}))
    monkeypatch.setattr(downloads, "try_to_load_from_cache", Mock(return_value=None))
    monkeypatch.setattr(downloads, "get_hf_file_metadata", Mock(side_effect=refusal))
    with pytest.raises(SlideScoutError, match=r"access at .*MahmoodLab/UNI, then .*HF_TOKEN"):
        load_window_encoder("uni")


def test_a_repository_without_safetensors_gives_its_pytorch_file(monkeypatch):
    download, absent = Mock(return_value="found.bin"), hub_errors.EntryNotFoundError("404")
    monkeypatch.setattr(downloads, "get_hf_file_metadata", Mock(side_effect=absent))
    monkeypatch.setattr(downloads, "try_to_load_from_cache", Mock(return_value=None))
    monkeypatch.setattr(downloads, "hf_hub_download", download)
    assert fetch_weights("uni", ENCODERS["uni"].source).name == "found.bin"
    download.assert_called_with("MahmoodLab/UNI", "pytorch_model.bin")


def test_a_makers_file_is_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "vit.pth").write_bytes(b"tensors")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = WebFile(f"http://127.0.0.1:{server.server_port}/vit.pth")
        try:
            fetch_weights("kaiko", source)
            (tmp_path / "vit.pth").unlink()
            assert fetch_weights("kaiko", source).read_bytes() == b"tensors"
            with pytest.raises(SlideScoutError, match="weights' file when you index"):
                fetch_weights("kaiko", WebFile(f"{source.url}.absent"))
        finally:
            server.shutdown()


def test_a_download_that_is_cut_short_is_not_kept(tmp_path, monkeypatch):
    class CutsShort(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            output.write(source.read(3))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "vit.pth").write_bytes(b"tensors")
    with HTTPServer(("127.0.0.1", 0), partial(CutsShort, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(SlideScoutError, match="weights' file when you index"):
            fetch_weights("kaiko", WebFile(f"http://127.0.0.1:{server.server_port}/vit.pth"))
    assert not list((tmp_path / "cache").rglob("*.*"))
