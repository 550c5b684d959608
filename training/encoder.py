"""The frozen encoder, and the head on it: a network like the default's, with tokens added to its layers at 1/16."""

import os
from collections.abc import Sequence
from functools import cache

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
#: A batch is encoded in this many parts.
SIZE_GROUPS = 3
PROJECTED_CHANNELS = 256
TOKEN_DROPOUT = 0.1
FEED_START_SCALE = 0.3
#: The layers that take the tokens: the first at 1/16 on the way down, and on the way up.
FED_LAYERS = (5, 13)


@cache
def _encoder() -> nn.Module:
    return AutoModel.from_pretrained(ENCODER, revision=REVISION).eval().to(DEVICE, PRECISION)


def _encode(embedded: Tensor, seen: Tensor) -> Tensor:
    """Return the normalised outputs of `BLOCKS` side by side, for the patches whose numbers are `seen`."""
    # The first token stands for the whole picture.
    states = torch.cat([embedded[:, :1], embedded[:, 1:].take_along_dim(seen[..., None], 1)], 1)
    taken = []
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # cuDNN's attention would compile anew for each size
        for number, block in enumerate(_encoder().get_submodule("encoder.layer").children(), 1):
            states = block(states)
            if number in BLOCKS:
                taken.append(nn.functional.layer_norm(states[:, 1:], (TOKEN_CHANNELS,)))
    return torch.cat(taken, -1)


@torch.no_grad()
def tokens_of(pixels: Tensor, kept: Tensor | None = None) -> Tensor:
    """Return the tokens of `BLOCKS` side by side, shaped (count, rows / 16, columns / 16, channels).

    With a mask of the patches that are `kept`, the others are 0 and are hardly seen, as in detection.
    """
    count = len(pixels)
    rows, columns = (side // PATCH for side in pixels.shape[1:3])
    size = (rows * ENCODER_PATCH, columns * ENCODER_PATCH)
    shrunk = nn.functional.interpolate(pixels.permute(0, 3, 1, 2).float(), size, mode="bilinear")
    embedded = _encoder().get_submodule("embeddings")(((shrunk / 255 - MEAN) / DEVIATION).to(PRECISION))
    kept = torch.ones(count, rows * columns, device=DEVICE) if kept is None else kept.flatten(1).float()
    tokens = embedded.new_zeros(count, rows * columns, len(BLOCKS) * TOKEN_CHANNELS)
    # Pictures that keep about as many patches go together, and each is filled up to the largest number among them.
    counts, order = kept.sum(1).sort()
    for group, group_counts in zip(order.chunk(SIZE_GROUPS), counts.cpu().chunk(SIZE_GROUPS), strict=True):
        seen = kept[group].topk(max(1, int(group_counts[-1]))).indices
        tokens[group[:, None], seen] = _encode(embedded[group], seen)
    return (tokens * kept[..., None].to(PRECISION)).unflatten(1, (rows, columns))


class Head(nn.Module):
    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.network = Network(layers)
        self.projection = nn.Sequential(
            nn.Dropout2d(TOKEN_DROPOUT),
            nn.Conv2d(len(BLOCKS) * TOKEN_CHANNELS, PROJECTED_CHANNELS, 1, bias=False),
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

    def forward(self, x: Tensor, tokens: Tensor) -> Tensor:
        projected = self.projection(tokens.permute(0, 3, 1, 2))
        added = {number: feed(projected) for number, feed in zip(FED_LAYERS, self.feeds, strict=True)}
        return self.network.outputs(x, added)[-1]
