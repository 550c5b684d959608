"""The frozen encoder, and the head on it: a network like the default's, with tokens added to its layers at 1/16."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModel

from drf.encoder.weights import NAME, REVISION
from drf.network.architecture import PATCH, Layer

from .torch_network import DEVICE, PRECISION, Network

#: A model's name on the hub, or a folder.
ENCODER = os.environ.get("DRF_ENCODER", NAME)
#: The encoder's own patch, in pixels. Pictures are shrunk so that it covers one patch of the working grid.
ENCODER_PATCH = 14
#: ImageNet's, with which the encoder was trained.
MEAN = torch.tensor([0.485, 0.456, 0.406], device=DEVICE)[:, None, None]
DEVIATION = torch.tensor([0.229, 0.224, 0.225], device=DEVICE)[:, None, None]
#: The side of the pictures that it encodes, in pixels of the working grid.
WINDOW = 512
#: The blocks whose outputs the head sees.
BLOCKS = (4, 8, 12)
TOKEN_CHANNELS = 768
PROJECTED_CHANNELS = 256
TOKEN_DROPOUT = 0.1
FEED_START_SCALE = 0.3
#: The layers that take the tokens: the first at 1/16 on the way down, and on the way up.
FED_LAYERS = (5, 13)


@cache
def _encoder() -> nn.Module:
    return AutoModel.from_pretrained(ENCODER, revision=REVISION).eval().to(DEVICE, PRECISION)


def _encode(scaled: Tensor, blocks: list[int]) -> Tensor:
    rows, columns = (side // ENCODER_PATCH for side in scaled.shape[2:])
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # cuDNN's attention would compile anew for each size
        states = _encoder()(scaled, output_hidden_states=True).hidden_states
    # The first token stands for the whole picture.
    stacked = torch.stack([states[number][:, 1:] for number in blocks])
    return nn.functional.layer_norm(stacked, (TOKEN_CHANNELS,)).unflatten(2, (rows, columns))


@torch.no_grad()
def tokens_of(pixels: Tensor, blocks: list[int], seam: int = 0) -> dict[int, Tensor]:
    """Return each block's normalised tokens, shaped (count, rows / 16, columns / 16, channels).

    With `seam`, the rows of tokens above and below it are encoded apart, as neighbouring windows are in detection.
    """
    size = [side // PATCH * ENCODER_PATCH for side in pixels.shape[1:3]]
    shrunk = nn.functional.interpolate(pixels.permute(0, 3, 1, 2).float(), size, mode="bilinear")
    scaled = ((shrunk / 255 - MEAN) / DEVIATION).to(PRECISION)
    borders = sorted({0, seam * ENCODER_PATCH, size[0]})
    parts = [_encode(scaled[:, :, top:bottom], blocks) for top, bottom in pairwise(borders)]
    return dict(zip(blocks, torch.cat(parts, 2), strict=True))


def with_gaps(tokens: dict[int, Tensor]) -> dict[int, Tensor]:
    """Clear the tokens on random ground, about a third of all, as detection does where it expects no building."""
    count, rows, columns, _ = next(iter(tokens.values())).shape
    noise = nn.functional.interpolate(torch.randn(count, 1, 6, 6, device=DEVICE), (rows, columns), mode="bilinear")
    kept = (noise > -0.3).permute(0, 2, 3, 1)
    return {number: each * kept for number, each in tokens.items()}


class Head(nn.Module):
    def __init__(self, blocks: tuple[int, ...], layers: Sequence[Layer]) -> None:
        super().__init__()
        #: The blocks of the encoder whose outputs it sees.
        self.blocks = blocks
        self.network = Network(layers)
        self.projection = nn.Sequential(
            nn.Dropout2d(TOKEN_DROPOUT),
            nn.Conv2d(len(blocks) * TOKEN_CHANNELS, PROJECTED_CHANNELS, 1, bias=False),
            nn.BatchNorm2d(PROJECTED_CHANNELS, momentum=0.02),
            nn.ReLU(),
        )
        self.feeds = nn.ModuleList(
            nn.Conv2d(PROJECTED_CHANNELS, self.network.layers[number].width, 1, bias=False) for number in FED_LAYERS
        )
        for feed in self.feeds:  # small, so that a network that is trained already starts as it was
            feed.get_parameter("weight").data *= FEED_START_SCALE

    def export(self) -> list[np.ndarray]:
        """Return the network's weights and then those of the feeds, as `drf.models.head` takes them."""
        self.eval()
        projection = nn.utils.fuse_conv_bn_eval(*self.projection[1:3])
        kernel, *feeds = (each.weight.permute(2, 3, 1, 0) for each in (projection, *self.feeds))
        return self.network.export() + [each.detach().cpu().numpy() for each in (kernel, projection.bias, *feeds)]

    def forward(self, x: Tensor, tokens: Mapping[int, Tensor]) -> Tensor:
        projected = self.projection(torch.cat([tokens[number] for number in self.blocks], -1).permute(0, 3, 1, 2))
        added = {number: feed(projected) for number, feed in zip(FED_LAYERS, self.feeds, strict=True)}
        return self.network.outputs(x, added)[-1]
