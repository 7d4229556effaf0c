"""Torch modules that take uint8 pixels and give window embeddings or dense feature maps."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from engine.encoders.table import EncoderSpec


class Dense(nn.Module):
    def __init__(self, spec: EncoderSpec, weights: Path | None) -> None:
        super().__init__()
        self.model: Any = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, num_classes=0
        ).eval()
        self.mean = torch.tensor((0.485, 0.456, 0.406)).view(1, 3, 1, 1) * 255
        self.std = torch.tensor((0.229, 0.224, 0.225)).view(1, 3, 1, 1) * 255

    def window(self, x: Tensor) -> Tensor:
        x = F.interpolate(
            x.permute(0, 3, 1, 2).float(), (224, 224), mode="bilinear", antialias=True
        )
        return self.model((x - self.mean) / self.std)

    def forward(self, x: Tensor) -> Tensor:
        x = (x[:, 7:, 7:].permute(0, 3, 1, 2).float() - self.mean) / self.std
        a, b, c = self.model.forward_intermediates(
            x, indices=[1, 2, 3], stop_early=True, intermediates_only=True
        )
        a = F.avg_pool2d(a, 5, 4, 2, count_include_pad=False)
        b = F.avg_pool2d(b, 3, 2, 1, count_include_pad=False)
        return torch.cat([a, b, c], 1).permute(0, 2, 3, 1)
