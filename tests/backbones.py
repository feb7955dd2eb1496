"""A backbone that needs no download."""

import torch
import transformers


def tiny_dinov2(folder):
    """Save a DINOv2 of two narrow layers, with random weights, and return its folder."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 14}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(folder / "dino")
    return folder / "dino"
