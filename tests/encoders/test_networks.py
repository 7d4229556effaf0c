import numpy as np
import pytest
import timm
import torch

from engine.encoders.export import agreement, build_graph
from engine.encoders.graphs import NO_GRAPH
from engine.encoders.networks import build_network
from engine.encoders.resizing import resize_windows
from engine.encoders.table import encoder_spec
from engine.encoders.textures import stained_textures
from engine.errors import SlideScoutError


def untrained(name, output, **options):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0, **options).requires_grad_(False)
    return build_network(encoder_spec(name), model, output)


@pytest.mark.parametrize("name", ["resnet18", "test_efficientnet", "test_convnext"])
def test_every_stage_of_a_cell_is_centred_on_the_cell(name):
    network = untrained(name, "dense")
    # With even weights and nothing but linear layers, the gradient is the receptive field.
    for parent in list(network.modules()):
        for key, layer in parent.named_children():
            if isinstance(layer, torch.nn.Conv2d):
                layer.weight.fill_(1 / layer.weight[0].numel())
            elif isinstance(layer, torch.nn.MaxPool2d):
                setattr(parent, key, torch.nn.AvgPool2d(3, 2, 1))
            elif any(word in type(layer).__name__ for word in ("Norm", "LU", "Squeeze")):
                setattr(parent, key, torch.nn.Identity())
    pixels = torch.zeros(1, 304, 304, 3, requires_grad=True)
    cell = network(pixels)[0, 8, 9]
    centres = np.arange(304) + 0.5
    for channel in (0, len(cell) // 3, -1):
        field = torch.autograd.grad(cell[channel], pixels, retain_graph=True)[0][0].sum(2).numpy()
        assert np.average(centres, weights=field.sum(1)) == pytest.approx(8.5 * 16, abs=0.51)
        assert np.average(centres, weights=field.sum(0)) == pytest.approx(9.5 * 16, abs=0.51)


@pytest.mark.parametrize("no_embed_class", [False, True])
def test_tokens_equal_timms_own(no_embed_class):
    options = {"reg_tokens": 2, "no_embed_class": no_embed_class}
    network = untrained("test_vit", "dense", **options)
    pixels = torch.tensor(stained_textures(2, 160, 160, seed=2))
    wanted = network.model.forward_features(network.normalise(pixels))[:, 3:]
    assert torch.allclose(network(pixels).flatten(1, 2), wanted, atol=1e-5)


@pytest.mark.parametrize("output", ["window", "dense"])
@pytest.mark.parametrize("name", ["test_efficientnet", "test_vit"])
@pytest.mark.filterwarnings("ignore")
def test_other_timm_models_get_a_float_graph(name, output):
    network = untrained(name, output)
    graph = build_graph(encoder_spec(name), network)
    assert graph != NO_GRAPH
    assert agreement(graph, network.encode) > 0.9999


@pytest.mark.filterwarnings("ignore")
def test_a_resnet_that_8_bits_would_spoil_gets_a_float_graph():
    network = untrained("resnet18", "window")
    # One huge channel leaves no levels for the rest, and the next layers ignore it.
    network.model.bn1.bias[0] = 1e5
    network.model.layer2[0].conv1.weight[:, 0] = 0
    network.model.layer2[0].downsample[0].weight[:, 0] = 0
    graph = build_graph(encoder_spec("resnet18"), network)
    assert b"QLinearConv" not in graph
    assert agreement(graph, network.encode) > 0.9999


@pytest.mark.parametrize("output", ["window", "dense"])
@pytest.mark.parametrize("name", ["resnet18", "resnet26"])  # Of basic blocks, and of bottlenecks.
def test_a_resnet_without_torch_gives_the_same_values(name, output):
    network = untrained(name, output)
    for key, tensor in network.model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5).sub_(key.endswith(("bias", "mean")) * 1.0)
    pixels, resnet = stained_textures(2, 48, 80, seed=2), network.as_resnet()
    assert resnet.layout == network.layout
    np.testing.assert_allclose(resnet(pixels), network.encode(pixels), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", ["tf_mobilenetv3_small_075", "inception_v3"])
def test_unusual_padding_still_fills_the_grid(name):
    assert untrained(name, "dense").output_shape(128, 208)[:2] == (8, 13)


def test_a_model_of_fixed_size_is_refused_for_the_dense_pass():
    with pytest.raises(SlideScoutError, match="no feature map"):
        untrained("swin_tiny_patch4_window7_224", "dense", depths=(1, 1, 1, 1))


def test_a_centre_crop_keeps_the_middle():
    images = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), dtype=np.uint8)
    assert np.array_equal(resize_windows(images, 224, 224 / 256), images[:, 16:240, 16:240])
    assert resize_windows(images[:, :90], 224, 1.0).shape == (2, 224, 224, 3)
