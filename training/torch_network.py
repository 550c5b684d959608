"""The product's layers in PyTorch, with batch normalisation that is folded away on export."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from drf.network.architecture import LAYERS, PATCH, SITE, Layer, kernel_shapes

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
#: Half precision is twice as fast on a processor that has it, and many times slower on any other.
PRECISION = torch.bfloat16 if DEVICE == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32

SCOUT = (
    Layer(24, size=1, fold=8),
    Layer(32, size=1, fold=2),  # 1/16: one cell is a patch
    Layer(32),
    Layer(48, size=1, fold=2),
    Layer(48),
    Layer(32, size=1, unfold=2, skip=2),
    Layer(32),
    Layer(1, size=1),
)


def autocast() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=torch.bfloat16 == PRECISION)


def as_input(pixels: Tensor) -> Tensor:
    """Scale bytes shaped (count, rows, columns, bands) as the network takes them."""
    return ((pixels.to(PRECISION) - 128) / 64).permute(0, 3, 1, 2)


def fold(x: Tensor, by: int) -> Tensor:
    count, channels, rows, columns = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(count, rows // by, by, columns // by, by * channels)
    return cells.transpose(2, 3).reshape(count, rows // by, columns // by, -1).permute(0, 3, 1, 2)


def unfold(x: Tensor, by: int) -> Tensor:
    count, _, rows, columns = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(count, rows, columns, by, -1)
    return cells.transpose(2, 3).reshape(count, rows * by, columns * by, -1).permute(0, 3, 1, 2)


def per_patch(outputs: Tensor) -> Tensor:
    """The highest association in each patch."""
    return torch.max_pool2d(outputs[:, :1].float(), PATCH // SITE)


class Network(nn.Module):
    def __init__(self, layers: Sequence[Layer] = LAYERS) -> None:
        super().__init__()
        self.layers = layers
        shapes = kernel_shapes(layers)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(before, after, size, padding=size // 2, bias=number == len(shapes) - 1)
            for number, (size, _, before, after) in enumerate(shapes)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(shape[3], momentum=0.02) for shape in shapes[:-1])

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs(x)[-1]

    def outputs(self, x: Tensor, added: Mapping[int, Tensor] | None = None) -> list[Tensor]:
        """Return each layer's output. `added` gives some layers, by number, one more term before they rectify."""
        outputs: list[Tensor] = []
        for number, layer in enumerate(self.layers):
            hidden = number < len(self.norms)
            x = self.convolutions[number](fold(x, layer.fold) if layer.fold > 1 else x)
            x = self.norms[number](x) if hidden else x
            x = unfold(x, layer.unfold) if layer.unfold > 1 else x
            x = x if layer.skip is None else x + outputs[layer.skip]
            x = x + added[number] if added and number in added else x
            x = torch.relu(x) if hidden else x
            outputs.append(x)
        return outputs

    def export(self) -> list[np.ndarray]:
        """Kernel and bias of each layer in turn, as `drf.network` takes them."""
        self.eval()
        fused = [*map(nn.utils.fuse_conv_bn_eval, self.convolutions, self.norms), self.convolutions[-1]]
        return [part.detach().cpu().numpy() for conv in fused for part in (conv.weight.permute(2, 3, 1, 0), conv.bias)]
