"""The network's shape, as data: NumPy runs it, PyTorch trains it, and model files store it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

#: What the last layer gives per site: association, and log-odds of an outline to the east and south.
OUTPUTS = 3
#: The side of a site, and of the coarsest layer's cell, in pixels.
SITE, STRIDE = 2, 32
#: The side of the patches of ground that can be skipped, in pixels.
PATCH = 16
#: Ground farther than this many pixels from a site has next to no say in it.
CONTEXT = 64


@dataclass(frozen=True)
class Layer:
    """Fold, convolve, unfold, add the output of layer number `skip`, then rectify.

    Folding by n moves each n × n cell into the channels, so it stands in for a stride; unfolding is
    its inverse. `width` is the number of channels after unfolding. The last layer is not rectified.
    """

    width: int
    size: int = 3
    fold: int = 1
    unfold: int = 1
    skip: int | None = None


# Most of the work is in wide 3 × 3 layers at coarse scales, where matrix products run near their peak.
LAYERS = (
    Layer(32, size=1, fold=4),  # 1/4
    Layer(32),
    Layer(64, size=1, fold=2),  # 1/8
    Layer(64),
    Layer(64, skip=2),
    Layer(96, size=1, fold=2),  # 1/16
    Layer(96),
    Layer(96, skip=5),
    Layer(128, size=1, fold=2),  # 1/32
    Layer(128),
    Layer(128, skip=8),
    Layer(96, size=1, unfold=2, skip=7),  # 1/16
    Layer(96),
    Layer(64, size=1, unfold=2, skip=4),  # 1/8
    Layer(64),
    Layer(32, size=1, unfold=2, skip=1),  # 1/4
    Layer(32),
    Layer(OUTPUTS, size=1, unfold=2),  # 1/2: one site is 2 × 2 px
)


def kernel_shapes(layers: Sequence[Layer], bands: int = 3) -> list[tuple[int, int, int, int]]:
    """Each layer's kernel shape: rows, columns, channels in, channels out."""
    widths = [bands] + [layer.width for layer in layers]
    return [
        (layer.size, layer.size, before * layer.fold**2, layer.width * layer.unfold**2)
        for layer, before in zip(layers, widths, strict=False)
    ]


def strides(layers: Sequence[Layer]) -> list[int]:
    """The side of each layer's cells, in pixels."""
    return list(accumulate(layers, lambda stride, layer: stride * layer.fold // layer.unfold, initial=1))[1:]


def check_layers(layers: Sequence[Layer], ending: tuple[int, int] = (SITE, OUTPUTS)) -> None:
    """Raise ValueError unless the layers fit together and end in so many outputs per cell of such a side."""
    shapes: list[tuple[float, int]] = []
    stride = 1.0
    for layer in layers:
        stride *= layer.fold / layer.unfold
        whole = all(type(each) is int and each > 0 for each in (layer.width, layer.size, layer.fold, layer.unfold))
        kinds = ((3, 1, 1), (1, 1, 1), (1, 2, 1), (1, 1, 2)) if shapes else ((1, 4, 1), (1, 8, 1))
        joins = layer.skip is None or (layer.skip >= 0 and shapes[layer.skip] == (stride, layer.width))
        if not (whole and (layer.size, layer.fold, layer.unfold) in kinds and joins and SITE <= stride <= STRIDE):
            raise ValueError("its layers do not fit together")
        shapes.append((stride, layer.width))
    if shapes[-1] != ending or layers[-1].skip is not None:
        raise ValueError("its last layer gives no field")
