"""Torch modules that take uint8 (n, h, w, 3) and give window embeddings or feature maps."""

import io

import torch
from timm.models import FeatureListNet, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from engine.arrays import Array
from engine.encoders.interfaces import CELL, CENTRING_SHIFT, STAGE_STRIDES, Layout, Output
from engine.encoders.models import Model
from engine.encoders.onnx_runtime import INPUT_NAME, OPSET
from engine.encoders.resnets import ResNet
from engine.encoders.table import EncoderSpec, Normalisation
from engine.errors import SlideScoutError
from engine.notes import Remedy

_TOKENS_A_TILE = 32
_TOKENS_A_MARGIN = 2


class Network(nn.Module):
    """A model behind its normalisation."""

    output: Output = "dense"
    layout: Layout
    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, model: Model) -> None:
        super().__init__()
        self.model = model
        published = model.pretrained_cfg
        colours = spec.normalisation or Normalisation(published["mean"], published["std"])
        self.register_buffer("mean", 255 * torch.tensor(colours.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(colours.std).view(3, 1, 1))
        self.eval()

    def normalise(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def output_shape(self, height: int, width: int) -> tuple[int, ...]:
        """Measure what one image of this size turns into."""
        return tuple(self(torch.zeros(1, height, width, 3, dtype=torch.uint8)).shape[1:])

    def encode(self, pixels: Array) -> Array:
        """Run on the CPU."""
        return self(torch.tensor(pixels)).numpy()

    def as_resnet(self) -> ResNet:
        """Restate a plain ResNet without torch."""
        tensors = {name: tensor.numpy() for name, tensor in self.model.state_dict().items()}
        return ResNet(tensors, self.mean.numpy(), self.std.numpy(), self.output, self.layout.side)

    def traced(self, examples: Array) -> bytes:
        """Write an ONNX graph in full precision, for any number of images, of any size if dense."""
        file = io.BytesIO()
        # The newer exporter needs another package and many times as long.
        torch.onnx.export(
            self,
            (torch.tensor(examples),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT_NAME],
            dynamic_axes={INPUT_NAME: [0, 1, 2] if self.output == "dense" else [0]},
        )
        return file.getvalue()


class WindowNetwork(Network):
    """The model's own embedding of a whole image."""

    output = "window"

    def __init__(self, spec: EncoderSpec, model: Model) -> None:
        super().__init__(spec, model)
        self._pooling = spec.pooling
        side = spec.input_size or model.pretrained_cfg["input_size"][-1]
        if _is_plain_transformer(model):
            width = model.head_hidden_size * (2 if spec.pooling == "class_and_mean" else 1)
        else:
            (width,) = self.output_shape(side, side)
        self.layout = Layout(width, side)

    def forward(self, pixels: Tensor) -> Tensor:
        images = self.normalise(pixels)
        if not _is_plain_transformer(self.model):
            return self.model(images)
        tokens = _tokens(self.model, images)
        if self._pooling == "class_and_mean":
            return torch.cat([tokens[:, 0], tokens[:, self.model.num_prefix_tokens :].mean(1)], 1)
        return self.model.forward_head(tokens, pre_logits=True)


class TokenMap(Network):
    """A vision transformer's patch tokens, for an image of any size."""

    def __init__(self, spec: EncoderSpec, model: Model) -> None:
        super().__init__(spec, model)
        cell = model.patch_embed.patch_size[0]
        self.layout = Layout(model.embed_dim, _TOKENS_A_TILE * cell, cell, _TOKENS_A_MARGIN * cell)

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = _tokens(self.model, self.normalise(pixels))[:, self.model.num_prefix_tokens :]
        count, height, _, _ = pixels.shape
        return tokens.reshape(count, height // self.layout.cell, -1, self.layout.width)


class StageMap(Network):
    """A convolutional network's stages of stride 4, 8 and 16, joined on the coarsest grid."""

    def __init__(self, spec: EncoderSpec, model: Model) -> None:
        super().__init__(spec, model)
        last_of_stride = {stage["reduction"]: i for i, stage in enumerate(model.feature_info)}
        self._stages = [last_of_stride[stride] for stride in STAGE_STRIDES]
        self._centring = _centres_on_corners(model)
        if not hasattr(model, "forward_intermediates"):
            self.model = FeatureListNet(model, tuple(self._stages))
        self._resampling = False
        try:
            self._resampling = self.output_shape(6 * CELL, 7 * CELL)[:2] != (6, 7)
        except RuntimeError:  # Unpadded convolutions leave stages that do not join.
            self._resampling = True
        width = self.output_shape(6 * CELL, 7 * CELL)[2]
        self.layout = Layout.of_stages(width)

    def forward(self, pixels: Tensor) -> Tensor:
        shift = CENTRING_SHIFT if self._centring else 0
        stages = self._run_stages(self.normalise(pixels[:, shift:, shift:]))
        maps = [self._shrink(s, CELL // n) for s, n in zip(stages, STAGE_STRIDES, strict=True)]
        if self._resampling:
            grid = (pixels.shape[1] // CELL, pixels.shape[2] // CELL)
            maps = [F.interpolate(stage, grid, mode="bilinear") for stage in maps]
        return torch.cat(maps, 1).permute(0, 2, 3, 1)

    def _run_stages(self, images: Tensor) -> list[Tensor]:
        if isinstance(self.model, FeatureListNet):
            return self.model(images)
        return self.model.forward_intermediates(
            images, indices=self._stages, stop_early=True, intermediates_only=True
        )

    def _shrink(self, stage: Tensor, factor: int) -> Tensor:
        if factor == 1:
            return stage
        return _centred_average(stage, factor) if self._centring else F.avg_pool2d(stage, factor)


def build_network(spec: EncoderSpec, model: Model, output: Output) -> Network:
    """Wrap a model so that it gives `output`."""
    if output == "window":
        return WindowNetwork(spec, model)
    if _is_plain_transformer(model):
        return TokenMap(spec, model)
    try:
        return StageMap(spec, model)
    except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise SlideScoutError(
            f"{spec.name}: this model gives no feature map for images of any size. Choose a "
            "convolutional network or a plain vision transformer, or another method.",
            Remedy.INDEX_URICA,
        ) from error


def _centred_average(stage: Tensor, factor: int) -> Tensor:
    """Average squares of an even side `factor`, each centred on a value and not between two."""
    padded = F.pad(stage, [factor // 2] * 4, mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, stride=1), factor)


def _is_plain_transformer(model: Model) -> bool:
    return (
        type(model) is VisionTransformer
        and model.pos_embed is not None
        and isinstance(getattr(model.patch_embed, "proj", None), nn.Conv2d)
        and not hasattr(model.patch_embed, "backbone")
    )


def _centres_on_corners(model: Model) -> bool:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d) and layer.stride not in (1, (1, 1)):
            return layer.padding not in (0, (0, 0))
    return False


def _tokens(model: Model, images: Tensor) -> Tensor:
    """Run a vision transformer with its positions stretched to fit, in a way ONNX can express."""
    patches = model.patch_embed.proj(images)
    rows, columns = model.patch_embed.grid_size
    learnt = model.pos_embed[:, -rows * columns :].transpose(1, 2).reshape(1, -1, rows, columns)
    positions = F.interpolate(learnt, patches.shape[2:], mode="bicubic")
    tokens = model.patch_embed.norm(patches.flatten(2).transpose(1, 2))
    tokens = tokens + positions.flatten(2).transpose(1, 2)
    if leading := [token for token in (model.cls_token, model.reg_token) if token is not None]:
        prefix = torch.cat(leading, 1)
        if not model.no_embed_class:
            prefix = prefix + model.pos_embed[:, : model.num_prefix_tokens]
        tokens = torch.cat([prefix.expand(tokens.shape[0], -1, -1), tokens], 1)
    return model.norm(model.blocks(model.norm_pre(tokens)))
