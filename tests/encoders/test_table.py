import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from engine.encoders.models import build_model
from engine.encoders.networks import build_network
from engine.encoders.offers import OFFERED
from engine.encoders.table import ENCODERS, encoder_spec

# Millions of parameters without a classifier, then the widths of a window and of a dense cell.
PUBLISHED = {
    "resnet18": (11, 512, 448),
    "resnet50": (24, 2048, 1792),
    "resnet50-clam": (9, 1024, 1792),
    "resnet50-truncated": (9, 1024, 1792),
    "dinov2-small": (22, 384, 384),
    "dinov2-base": (87, 768, 768),
    "vit-base": (86, 768, 768),
    "deit-small": (22, 384, 384),
    "deit-base": (86, 768, 768),
    "moco-v3-small": (22, 384, 384),
    "moco-v3-base": (86, 768, 768),
    "resnet18-ciga": (11, 512, 448),
    "lunit-dino": (22, 384, 384),
    "hibou-b": (86, 768, 768),
    "h0-mini": (86, 768, 768),
    "midnight": (1136, 3072, 1536),
    "kaiko": (22, 384, 384),
    "phikon": (86, 768, 768),
    "uni": (303, 1024, 1024),
    "uni2-h": (681, 1536, 1536),
    "prov-gigapath": (1135, 1536, 1536),
    "h-optimus-0": (1135, 1536, 1536),
    "virchow2": (631, 2560, 1280),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_architecture_has_the_published_size_and_the_stated_cost(name):
    spec = ENCODERS[name]
    millions, window_width, dense_width = PUBLISHED[name]
    with torch.device("meta"):
        model = build_model(spec)
        window, dense = (build_network(spec, model, output) for output in ("window", "dense"))
        with FlopCounterMode(display=False) as counter:
            assert window.output_shape(224, 224) == (window.layout.width,) == (window_width,)
        cell = dense.layout.cell
        assert dense.output_shape(3 * cell, 5 * cell) == (3, 5, dense_width)
    assert dense.layout.width == dense_width
    assert round(sum(p.numel() for p in model.parameters()) / 1e6) == millions
    assert counter.get_total_flops() / 2e9 == pytest.approx(spec.cost, rel=0.03)
    assert {buffer for buffer, _ in model.named_buffers()} <= set(model.state_dict())


def test_an_offer_states_the_size_of_its_weights():
    for name, offer in OFFERED.items():
        assert offer.megabytes == pytest.approx(4 * PUBLISHED[name][0], rel=0.01, abs=3)


def test_moco_small_has_twelve_heads():
    with torch.device("meta"):
        assert build_model(ENCODERS["moco-v3-small"]).blocks[0].attn.num_heads == 12


def test_names_ignore_case_and_others_go_to_timm():
    assert encoder_spec("UNI2-h") is ENCODERS["uni2-h"]
    assert encoder_spec("UNI").gated
    assert encoder_spec("convnext_atto.d2_in1k").architecture == "convnext_atto.d2_in1k"
