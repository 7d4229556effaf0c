"""Stand-ins with the tensor names of each maker's checkpoint. No real weights are used."""

from dataclasses import replace

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from timm.models import VisionTransformer
from torch.nn import functional as F

from engine.encoders.models import load_model
from engine.encoders.networks import build_network
from engine.encoders.table import ENCODERS
from engine.encoders.textures import stained_textures

PIXELS = torch.tensor(stained_textures(1, 224, 224, seed=4))
WIDTH, HEADS, HIDDEN = 24, 2, 64


def embedded(name, path, **shrunk):
    spec = replace(ENCODERS[name], options=ENCODERS[name].options | shrunk)
    return build_network(spec, load_model(spec, path), "window")(PIXELS)


def normalised(mean, std):
    return ((PIXELS / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)


def dinov2_tensors(grid, registers):
    """One layer of DINOv2 with SwiGLU, as the transformers library names it."""
    layers = {
        "embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14),
        "layernorm": (WIDTH,),
        **{f"encoder.layer.0.norm{n}": (WIDTH,) for n in (1, 2)},
        **{
            f"encoder.layer.0.attention.{part}": (WIDTH, WIDTH)
            for part in ("attention.query", "attention.key", "attention.value", "output.dense")
        },
        "encoder.layer.0.mlp.weights_in": (2 * HIDDEN, WIDTH),
        "encoder.layer.0.mlp.weights_out": (WIDTH, HIDDEN),
    }
    shapes = {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        **{f"encoder.layer.0.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)},
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + grid**2, WIDTH),
        **({"embeddings.register_tokens": (1, registers, WIDTH)} if registers else {}),
    }
    torch.manual_seed(0)
    return {name: torch.randn(shape) / 2 for name, shape in shapes.items()}


def dinov2_tokens(tensors, images, grid):
    """What those tensors compute, by the DINOv2 papers and without timm."""
    own = {
        n.split("embeddings.")[-1].removeprefix("encoder.layer.0."): t for n, t in tensors.items()
    }

    def pair(name):
        return own[f"{name}.weight"], own[f"{name}.bias"]

    def norm(tokens, name):
        return F.layer_norm(tokens, (WIDTH,), *pair(name), eps=1e-6)

    positions = tensors["embeddings.position_embeddings"][0]
    square = F.interpolate(positions[1:].T.reshape(1, WIDTH, grid, grid), 16, mode="bicubic")
    patches = (F.conv2d(images, *pair("projection"), stride=14) + square)[0].flatten(1).T
    registers = own.get("register_tokens", torch.empty(1, 0, WIDTH))[0]
    tokens = torch.cat([own["cls_token"][0] + positions[:1], registers, patches])
    heads = (
        F.linear(norm(tokens, "norm1"), *pair(f"attention.attention.{part}"))
        .unflatten(1, (HEADS, -1))
        .transpose(0, 1)
        for part in ("query", "key", "value")
    )
    attended = F.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
    tokens += own["layer_scale1.lambda1"] * F.linear(attended, *pair("attention.output.dense"))
    gate, value = F.linear(norm(tokens, "norm2"), *pair("mlp.weights_in")).chunk(2, 1)
    tokens += own["layer_scale2.lambda1"] * F.linear(F.silu(gate) * value, *pair("mlp.weights_out"))
    return norm(tokens, "layernorm")


def test_midnight_gives_its_class_token_and_the_mean_of_its_patches(tmp_path):
    tensors = dinov2_tensors(grid=37, registers=0)
    save_file(tensors, tmp_path / "model")
    tokens = dinov2_tokens(tensors, normalised([0.5] * 3, [0.5] * 3), grid=37)
    found = embedded("midnight", tmp_path / "model", embed_dim=WIDTH, num_heads=HEADS, depth=1)
    assert torch.allclose(found[0], torch.cat([tokens[0], tokens[1:].mean(0)]), atol=1e-4)


def test_hibou_gives_its_class_token_without_its_makers_code(tmp_path):
    tensors = dinov2_tensors(grid=16, registers=4)
    save_file(tensors, tmp_path / "model")
    images = normalised([0.7068, 0.5755, 0.7220], [0.1950, 0.2316, 0.1816])
    found = embedded("hibou-b", tmp_path / "model", embed_dim=WIDTH, num_heads=HEADS, depth=1)
    assert torch.allclose(found[0], dinov2_tokens(tensors, images, grid=16)[0], atol=1e-4)


def test_h0_mini_gives_the_first_of_its_261_tokens(tmp_path):
    small = {"embed_dim": WIDTH, "num_heads": HEADS, "depth": 1}
    model = timm.create_model(
        "vit_base_patch14_reg4_dinov2",
        img_size=224,
        mlp_ratio=5.33334,
        mlp_layer=timm.layers.SwiGLUPacked,
        act_layer=torch.nn.SiLU,
        init_values=1.0,
        global_pool="",
        **small,
    )
    save_file(model.state_dict(), tmp_path / "model")
    tokens = model(normalised([0.707223, 0.578729, 0.703617], [0.211883, 0.230117, 0.177517]))
    assert tokens.shape[1] == 261
    assert torch.allclose(embedded("h0-mini", tmp_path / "model", **small), tokens[:, 0], atol=1e-4)


def test_lunit_gives_what_its_makers_recipe_does(tmp_path):
    model = VisionTransformer(embed_dim=384, num_heads=6, num_classes=0, depth=1)
    torch.save(model.state_dict(), tmp_path / "dino.torch")
    images = normalised([0.70322989, 0.53606487, 0.66096631], [0.21716536, 0.26081574, 0.20723464])
    found = embedded("lunit-dino", tmp_path / "dino.torch", depth=1)
    assert torch.allclose(found, model(images), atol=1e-4)


def test_cigas_checkpoint_gives_torchvisions_features_before_the_projection_head(tmp_path):
    model = torchvision.models.resnet18().eval()
    model.fc = torch.nn.Identity()
    state = model.state_dict() | {f"fc.{n}.weight": torch.ones(2, 2) for n in (1, 3)}
    state = {f"model.resnet.{name}": tensor for name, tensor in state.items()}
    torch.save({"state_dict": state}, tmp_path / "ciga.ckpt")
    wanted = model(normalised([0.5] * 3, [0.5] * 3)).detach().numpy()
    assert embedded("resnet18-ciga", tmp_path / "ciga.ckpt").numpy() == pytest.approx(
        wanted, abs=1e-3
    )
