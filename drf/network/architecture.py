"""The network's shape, as data: NumPy runs it, PyTorch trains it, and model files store it."""

from collections.abc import Sequence
from dataclasses import dataclass

#: The last layer's values per site: the association, and the log-odds of an outline to the east and to the south.
OUTPUTS = 3
#: The side of a site, in pixels.
SITE = 2
#: The side of the coarsest layer's cells, in pixels.
STRIDE = 32
#: The side of the patches that the scout and the gates keep or skip, in pixels.
PATCH = 16
#: The margin of context, in pixels. Pixels farther from a site hardly affect its outputs.
CONTEXT = 64

# The kinds of layer that the NumPy code can run, as (size, fold, unfold).
_FIRST_LAYER_KINDS = ((1, 4, 1), (1, 8, 1))
_LATER_LAYER_KINDS = ((3, 1, 1), (1, 1, 1), (1, 2, 1), (1, 1, 2))


@dataclass(frozen=True)
class Layer:
    """Fold, convolve, unfold, add the output of layer number `skip`, then rectify.

    Folding by n (space-to-depth) stacks each n × n cells as the channels of one cell, in place of a strided
    convolution. Unfolding (depth-to-space) is its inverse. To rectify is to apply ReLU, which the last layer omits.
    `width` is the number of channels after unfolding, and `size` the side of the kernel.
    """

    width: int
    size: int = 3
    fold: int = 1
    unfold: int = 1
    skip: int | None = None


# Most of the work is in wide 3 × 3 layers at coarse scales, where matrix products run near their peak speed.
# The fractions are the resolution, relative to the pixels.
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
    """Return each layer's kernel shape: rows, columns, channels in, channels out."""
    input_widths = [bands] + [layer.width for layer in layers]
    return [
        (layer.size, layer.size, input_width * layer.fold**2, layer.width * layer.unfold**2)
        for layer, input_width in zip(layers, input_widths, strict=False)
    ]


def strides(layers: Sequence[Layer]) -> list[int]:
    """Return the side of each layer's cells, in pixels."""
    sides = []
    stride = 1
    for layer in layers:
        stride = stride * layer.fold // layer.unfold
        sides.append(stride)
    return sides


def check_layers(layers: Sequence[Layer], ending: tuple[int, int] = (SITE, OUTPUTS)) -> None:
    """Raise ValueError unless the layers fit together and the last has the (cell side, channels) of `ending`."""
    shapes: list[tuple[float, int]] = []
    stride = 1.0
    for layer in layers:
        stride *= layer.fold / layer.unfold
        dimensions = (layer.width, layer.size, layer.fold, layer.unfold)
        positive_integers = all(type(value) is int and value > 0 for value in dimensions)
        kinds = _LATER_LAYER_KINDS if shapes else _FIRST_LAYER_KINDS
        supported = (layer.size, layer.fold, layer.unfold) in kinds
        skip_fits = layer.skip is None or (layer.skip >= 0 and shapes[layer.skip] == (stride, layer.width))
        if not (positive_integers and supported and skip_fits and SITE <= stride <= STRIDE):
            raise ValueError("its layers do not fit together")
        shapes.append((stride, layer.width))
    if shapes[-1] != ending or layers[-1].skip is not None:
        raise ValueError("its last layer gives no field")
