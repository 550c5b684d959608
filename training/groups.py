"""The groups of networks that are trained. The members of a group learn side by side, from the same batches."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from drf.imagery.grid import GridRule
from drf.network.architecture import LAYERS, Layer

from .encoder import WINDOW, Head, tokens_of
from .scenes import DEFAULT_GRID, ENCODER_GRID, WORK
from .torch_network import DEVICE, PRECISION, SCOUT, Network, as_input, autocast


def _widened(widths: dict[int, int]) -> list[Layer]:
    return [replace(layer, width=widths.get(layer.width, layer.width)) for layer in LAYERS]


_WIDER_WHEN_COARSE = _widened({96: 112, 128: 160})
#: The small network with more context: wider at 1/16 and 1/32, and two layers deeper at 1/32.
DEEPER = (*_WIDER_WHEN_COARSE[:11], Layer(160), Layer(160, skip=10), *_WIDER_WHEN_COARSE[11:])


class Group(nn.ModuleDict):
    #: The side of a crop in pixels, and how many make a batch on a GPU.
    side: int
    batch: int
    grid: GridRule

    def save(self, name: str) -> None:
        """Write each member's weights, with the kernels in half precision."""
        for member, network in self.items():
            state = {key: each.half() if each.ndim == 4 else each for key, each in network.state_dict().items()}
            save_file({key: each.contiguous() for key, each in state.items()}, _path(name, member))

    def load(self, name: str) -> None:
        for member, network in self.items():
            network.load_state_dict(load_file(_path(name, member)))


class Heads(Group):
    """The head on the encoder, which is also the teacher."""

    side = WINDOW
    batch = 24
    grid = ENCODER_GRID

    def load(self, name: str) -> None:
        """Load a head's weights, or those of the default network as the start of the head's own."""
        state = load_file(_path(name, "main"))
        is_head = any(key.startswith("feeds") for key in state)
        (self["main"] if is_head else self.get_submodule("main.network")).load_state_dict(state)

    def forward(self, pixels: Tensor, stored: Tensor | None = None) -> dict[str, Tensor]:
        """`stored` has the tokens, if the encoder has run already."""
        tokens = tokens_of(pixels) if stored is None else stored.to(PRECISION)
        x = as_input(pixels)
        with autocast():
            return {member: head(x, tokens).float() for member, head in self.items()}


class Networks(Group):
    """The networks that need no encoder."""

    side = 256
    batch = 96
    grid = DEFAULT_GRID

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = as_input(pixels)
        with autocast():
            return {member: network(x).float() for member, network in self.items()}


GROUPS: dict[str, Callable[[], Group]] = {
    "head": lambda: Heads({"main": Head(DEEPER)}),
    "networks": lambda: Networks({"main": Network(DEEPER), "scout": Network(SCOUT)}),
}


def _path(name: str, member: str) -> Path:
    return WORK / f"{name}-{member}.safetensors"


def build(kind: str, weights: str | None = None) -> Group:
    group = GROUPS[kind]().to(DEVICE, memory_format=torch.channels_last)
    if weights:
        group.load(weights)
    return group
