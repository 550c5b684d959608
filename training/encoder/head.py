"""The head on the frozen encoder: the default's network, with the encoder's tokens added to its layers at 1/16."""

from pathlib import Path
from typing import cast

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from drf.models.file import choose_model
from drf.models.network import NetworkModel

from ..torch_network import Network

#: The best head so far, in half precision.
BEST = Path(__file__).with_name("head.safetensors")
#: Three blocks of DINOv2-base.
TOKEN_CHANNELS = 3 * 768
PROJECTED_CHANNELS = 128
TOKEN_DROPOUT = 0.1
#: The layers that take the tokens: the first at 1/16 on the way down, and on the way up.
FED_LAYERS = (5, 11)
#: Under batch normalisation a filter's length only sets how far a step turns it.
FILTER_LENGTH = 2.0


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = Network()
        self.projection = nn.Sequential(
            nn.Dropout2d(TOKEN_DROPOUT),
            nn.Conv2d(TOKEN_CHANNELS, PROJECTED_CHANNELS, 1, bias=False),
            nn.BatchNorm2d(PROJECTED_CHANNELS, momentum=0.02),
            nn.ReLU(),
        )
        self.feeds = nn.ModuleList(
            nn.Conv2d(PROJECTED_CHANNELS, self.network.layers[number].width, 1, bias=False) for number in FED_LAYERS
        )
        for feed in self.feeds:
            nn.init.zeros_(feed.weight)

    def forward(self, pixels: Tensor, tokens: Tensor) -> Tensor:
        """Return the outputs per site, with the channels last, as they are in `pixels` and `tokens`."""
        projected = self.projection(tokens.float().permute(0, 3, 1, 2))
        added = {number: feed(projected) for number, feed in zip(FED_LAYERS, self.feeds, strict=True)}
        return self.network.outputs(_scaled(pixels), added)[-1].permute(0, 2, 3, 1)

    @torch.no_grad()
    def start_from_default(self, pixels: Tensor) -> None:
        """Take the default's weights, with batch normalisations that change nothing on pictures like `pixels`."""
        weights = [torch.tensor(each) for each in cast(NetworkModel, choose_model()).weights]
        for convolution, kernel in zip(self.network.convolutions, weights[::2], strict=True):
            convolution.weight.copy_(kernel.permute(3, 2, 0, 1))
        self.network.convolutions[-1].bias.copy_(weights[-1])
        hooks = []
        for convolution, norm, bias in zip(self.network.convolutions, self.network.norms, weights[1::2], strict=False):
            gain = convolution.weight.flatten(1).norm(dim=1).clamp(min=1e-6) / FILTER_LENGTH
            convolution.weight /= gain[:, None, None, None]
            hooks.append(norm.register_forward_pre_hook(lambda norm, x, g=gain, b=bias: _fit_norm(norm, x[0], g, b)))
        self.network.eval()(_scaled(pixels))
        for hook in hooks:
            hook.remove()

    def save(self, path: Path) -> None:
        state = {name: each.half() if each.ndim == 4 else each for name, each in self.state_dict().items()}
        save_file({name: each.contiguous() for name, each in state.items()}, path)

    def load(self, path: Path) -> None:
        self.load_state_dict(load_file(path))


def _scaled(pixels: Tensor) -> Tensor:
    return ((pixels.float() - 128) / 64).permute(0, 3, 1, 2)


def _fit_norm(norm: nn.BatchNorm2d, x: Tensor, gain: Tensor, bias: Tensor) -> None:
    """Make `norm` give `gain * x + bias`."""
    variance, mean = torch.var_mean(x, (0, 2, 3))
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
    norm.weight.copy_(gain * (variance + norm.eps).sqrt())
    norm.bias.copy_(bias + gain * mean)
