"""Every encoder's loading recipe, normalisation, resolution and licence. Imports no torch."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

DEFAULT_ENCODER = "resnet18"
BASE_KEY = "slidescout_base"
"""The metadata entry in which a fine-tuned weights file names the encoder it was made from."""

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Normalisation:
    """The mean and deviation of red, green and blue, on a scale of 0 to 1."""

    mean: Colour
    std: Colour


@dataclass(frozen=True)
class HubFile:
    """Weights on the Hugging Face hub, which serves `gated` ones only to approved accounts."""

    repository: str
    gated: bool = False

    @property
    def page(self) -> str:
        return f"https://huggingface.co/{self.repository}"


@dataclass(frozen=True)
class WebFile:
    """Weights that their makers serve from an address of their own."""

    url: str


@dataclass(frozen=True)
class EncoderSpec:
    """How to build, feed and credit one encoder.

    Slide search cuts patches of `patch_size` pixels at `patch_mpp` µm/px, and `cost` is the
    billions of multiply-adds that one takes. `architecture` and `options` go to timm; a `source`,
    `normalisation` or `input_size` of None is left to timm as well.
    """

    name: str
    architecture: str
    cost: float
    licence: str
    source: HubFile | WebFile | None
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    normalisation: Normalisation | None = Normalisation(
        (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    patch_mpp: float = 0.5
    patch_size: int = 256
    input_size: int | None = 224
    centre_crop: float = 1.0
    pooling: Literal["own", "class_and_mean", "third_stage"] = "own"

    @property
    def gated(self) -> bool:
        return isinstance(self.source, HubFile) and self.source.gated

    @property
    def is_plain_resnet(self) -> bool:
        return re.fullmatch(r"resnet(18|34|50|101|152)(\.\w+)?", self.architecture) is not None


_HALF = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
_LAYER_SCALE = {"init_values": 1e-5}
_SWIGLU = {**_LAYER_SCALE, "swiglu": True}
_SWIGLU_BASE = {**_SWIGLU, "img_size": 224, "mlp_ratio": 5.33334}
_BIOPTIMUS = Normalisation((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))
_APACHE = "Apache-2.0"
_NO_DERIVATIVES = "CC-BY-NC-ND-4.0"
_MOCO = "https://dl.fbaipublicfiles.com/moco-v3"
_KAIKO = "https://github.com/kaiko-ai/towards_large_pathology_fms/releases/download/0.0.1"
_CIGA = "https://github.com/ozanciga/self-supervised-histopathology/releases/download"
_LUNIT = "https://github.com/lunit-io/benchmark-ssl-pathology/releases/download/pretrained-weights"
_UNLISTED_COST = 17.6
"""A model outside the table is taken to cost as much as a ViT-B/16."""

_SPECS = (
    EncoderSpec("resnet18", "resnet18", 1.8, _APACHE, HubFile("timm/resnet18.a1_in1k")),
    EncoderSpec("resnet50", "resnet50", 4.1, _APACHE, HubFile("timm/resnet50.a1_in1k")),
    EncoderSpec(
        "resnet50-clam",
        "resnet50",
        3.3,
        "BSD-3-Clause",
        HubFile("timm/resnet50.tv_in1k"),
        pooling="third_stage",
    ),
    EncoderSpec(
        "resnet50-truncated",
        "resnet50",
        3.3,
        _APACHE,
        HubFile("timm/resnet50.a1_in1k"),
        pooling="third_stage",
    ),
    EncoderSpec(
        "dinov2-small",
        "vit_small_patch14_dinov2",
        6.1,
        _APACHE,
        HubFile("facebook/dinov2-small"),
        patch_size=224,
    ),
    EncoderSpec(
        "dinov2-base",
        "vit_base_patch14_dinov2",
        23.2,
        _APACHE,
        HubFile("facebook/dinov2-base"),
        patch_size=224,
    ),
    EncoderSpec(
        "vit-base",
        "vit_base_patch16_224",
        17.6,
        _APACHE,
        HubFile("google/vit-base-patch16-224"),
        options={"norm_eps": 1e-12},
        normalisation=_HALF,
        patch_size=224,
    ),
    EncoderSpec(
        "deit-small",
        "deit_small_patch16_224",
        4.6,
        _APACHE,
        HubFile("timm/deit_small_patch16_224.fb_in1k"),
        patch_size=224,
    ),
    EncoderSpec(
        "deit-base",
        "deit_base_patch16_224",
        17.6,
        _APACHE,
        HubFile("timm/deit_base_patch16_224.fb_in1k"),
        patch_size=224,
    ),
    EncoderSpec(
        "moco-v3-small",
        "vit_small_patch16_224",
        4.6,
        "CC-BY-NC-4.0",
        WebFile(f"{_MOCO}/vit-s-300ep/vit-s-300ep.pth.tar"),
        # timm's usual 6 heads have the same tensor shapes: they would load, and embed wrongly.
        options={"num_heads": 12},
        patch_size=224,
    ),
    EncoderSpec(
        "moco-v3-base",
        "vit_base_patch16_224",
        17.6,
        "CC-BY-NC-4.0",
        WebFile(f"{_MOCO}/vit-b-300ep/vit-b-300ep.pth.tar"),
        patch_size=224,
    ),
    EncoderSpec(
        "resnet18-ciga",
        "resnet18",
        1.8,
        "MIT",
        # The same weights as in their README's file, which also holds pickled Lightning classes.
        WebFile(f"{_CIGA}/nativetenpercent/pytorchnative_tenpercent_resnet18.ckpt"),
        normalisation=_HALF,
        patch_size=224,
    ),
    EncoderSpec(
        "lunit-dino",
        "vit_small_patch16_224",
        4.6,
        "Lunit non-commercial",
        WebFile(f"{_LUNIT}/dino_vit_small_patch16_ep200.torch"),
        normalisation=Normalisation(
            (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
        ),
        patch_size=224,
    ),
    EncoderSpec(
        "kaiko",
        "vit_small_patch16_224",
        4.6,
        "Kaiko non-commercial",
        WebFile(f"{_KAIKO}/vits16.pth"),
        normalisation=_HALF,
    ),
    EncoderSpec(
        "phikon",
        "vit_base_patch16_224",
        17.6,
        "Owkin non-commercial",
        HubFile("owkin/phikon"),
        options={"norm_eps": 1e-12},
        patch_size=224,
    ),
    EncoderSpec(
        "hibou-b",
        "vit_base_patch14_reg4_dinov2",
        23.5,
        _APACHE,
        HubFile("histai/hibou-b", gated=True),
        options=_SWIGLU_BASE,
        normalisation=Normalisation((0.7068, 0.5755, 0.7220), (0.1950, 0.2316, 0.1816)),
        patch_size=224,
    ),
    EncoderSpec(
        "h0-mini",
        "vit_base_patch14_reg4_dinov2",
        23.5,
        _NO_DERIVATIVES,
        HubFile("bioptimus/H0-mini", gated=True),
        options=_SWIGLU_BASE,
        normalisation=_BIOPTIMUS,
        patch_size=224,
    ),
    EncoderSpec(
        "uni",
        "vit_large_patch16_224",
        61.6,
        _NO_DERIVATIVES,
        HubFile("MahmoodLab/UNI", gated=True),
        options=_LAYER_SCALE,
    ),
    EncoderSpec(
        "uni2-h",
        "vit_giant_patch14_224",
        185.3,
        _NO_DERIVATIVES,
        HubFile("MahmoodLab/UNI2-h", gated=True),
        options={
            **_SWIGLU,
            "embed_dim": 1536,
            "depth": 24,
            "num_heads": 24,
            "mlp_ratio": 5.33334,
            "reg_tokens": 8,
            "no_embed_class": True,
        },
    ),
    EncoderSpec(
        "prov-gigapath",
        "vit_giant_patch14_dinov2",
        228.1,
        "Apache-2.0, research only",
        HubFile("prov-gigapath/prov-gigapath", gated=True),
        options={"patch_size": 16, "img_size": 224},
        centre_crop=224 / 256,
    ),
    EncoderSpec(
        "h-optimus-0",
        "vit_giant_patch14_reg4_dinov2",
        304.2,
        _APACHE,
        HubFile("bioptimus/H-optimus-0", gated=True),
        options={**_LAYER_SCALE, "img_size": 224},
        normalisation=_BIOPTIMUS,
        patch_size=224,
    ),
    EncoderSpec(
        "virchow2",
        "vit_huge_patch14_224",
        170.2,
        _NO_DERIVATIVES,
        HubFile("paige-ai/Virchow2", gated=True),
        options={**_SWIGLU, "reg_tokens": 4, "mlp_ratio": 5.3375},
        patch_size=224,
        pooling="class_and_mean",
    ),
    EncoderSpec(
        "midnight",
        "vit_giant_patch14_dinov2",
        299.4,
        "MIT",
        HubFile("kaiko-ai/midnight"),
        normalisation=_HALF,
        patch_size=224,
        pooling="class_and_mean",
    ),
)
ENCODERS = {spec.name: spec for spec in _SPECS}


def encoder_spec(name: str, weights: Path | None = None) -> EncoderSpec:
    """Find a recipe: a fine-tuned file's base, a row of the table, or else a timm name."""
    if weights is not None and (base := fine_tuned_base(weights)):
        return replace(encoder_spec(base), name=name)
    if listed := ENCODERS.get(name.lower()):
        return listed
    return EncoderSpec(
        name,
        name,
        _UNLISTED_COST,
        "see the model's page",
        None,
        normalisation=None,
        input_size=None,
    )


def fine_tuned_base(weights: Path) -> str | None:
    """Name the encoder that a weights file was fine-tuned from, if it was."""
    try:
        with safe_open(weights, "numpy") as file:
            return (file.metadata() or {}).get(BASE_KEY)
    except (OSError, SafetensorError):
        return None  # Another format, or a fault that reading the weights will name.
