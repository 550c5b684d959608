"""A model and pictures whose results can be worked out by hand, whatever the bundled models do."""

import numpy as np
from rasterio import Affine

from drf.imagery.grid import GridRule
from drf.models.file import save_model
from drf.models.model import Card
from drf.models.network import NetworkModel
from drf.network.architecture import Layer
from drf.outlines.proposals import FEATURES
from tests.helpers import NORTH, WEST, write_raster

GROUND, ROOF, WALL = (90, 100, 80), (210, 100, 80), (210, 100, 240)


def red_roof_model(path, pixel_size=0.5, **card):
    """Save a network whose log-odds are (red - 150) / 15 for a building, and (blue - 160) / 15 for an outline.

    So they are -4 on GROUND and 4 on a ROOF. A site is 2 × 2 pixels, by default of 0.5 m.
    """
    first, last = np.zeros((2, 2, 2, 2, 3, 2, 2, 2), np.float32), np.zeros((2, 2, 2, 2, 2, 3), np.float32)
    for row, column in np.ndindex(2, 2):
        # The first layer gives the mean red and blue of each site, over 64.
        first[row, :, column, :, 0, row, column, 0] = first[row, :, column, :, 2, row, column, 1] = 1 / 4
        last[row, column, 0, row, column, 0] = last[row, column, 1, row, column, 1:] = 64 / 15
    biases = np.full(8, 2, np.float32), np.tile(np.float32([-150, -160, -160]) / 15, 4)
    weights = [first.reshape(1, 1, 48, 8), biases[0], last.reshape(1, 1, 8, 12), biases[1]]
    layers = (Layer(8, size=1, fold=4), Layer(3, size=1, unfold=2))
    save_model(
        NetworkModel(Card(GridRule(pixel_size, pixel_size), **card), layers, weights, strength=0.01, wall=0.5), path
    )
    return path


def feature_weights(weights):
    return tuple(float(weights.get(name, 0)) for name in FEATURES)


def painted(*patches, side=128, ground=GROUND):
    """Pixels of 0.5 m. A patch is a colour and its (left, top, right, bottom) in whole metres, as for `town_box`."""
    pixels = np.full((2 * side, 2 * side, 3), ground, np.uint8)
    for colour, (left, top, right, bottom) in patches:
        pixels[2 * top : 2 * bottom, 2 * left : 2 * right] = colour
    return pixels


def scene(path, *patches, driver="GTiff", **options):
    pixels = painted(*patches, **options).transpose(2, 0, 1)
    return write_raster(path, pixels, Affine(0.5, 0, WEST, 0, -0.5, NORTH), driver=driver)
