"""Small weights files and measures for the encoder tests."""

import numpy as np
import timm
import torch
from safetensors.torch import save_file

from engine.arrays import unit_rows


def random_weights(architecture, path):
    """Save a seeded, untrained timm model, classifier and all, and return it."""
    torch.manual_seed(0)
    model = timm.create_model(architecture).eval().requires_grad_(False)
    save_file(model.state_dict(), path)
    return model


def cosines(first, second):
    return np.sum(unit_rows(first) * unit_rows(second), axis=-1)
