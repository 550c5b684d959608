"""Models whose network, the head, also sees the frozen encoder's tokens."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import dilate, logit, reduce_cells
from ..encoder.encoder import CHANNELS, DEPTH, Encoder
from ..encoder.weights import NAME, check_name
from ..errors import DrfError
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..network.architecture import PATCH, SITE, STRIDE, strides
from ..network.feeds import feed, feed_gradients, project
from ..network.passes import backward, forward, outputs
from ..network.shortcuts import SKIPPED_LOG_ODDS
from ..network.tiles import Tiles
from .model import Card, Layout
from .network import LossGradient, NetworkModel, caution, name_arrays, read_arrays

#: The side of a block in pixels. With its margin it is the 512 that the head was trained on. Every token depends on
#: all of its picture, so a block is never shrunk or moved.
_BLOCK = 448
#: The encoder sees the patches in which the guide gives some site this probability, and those within
#: `_CONTEXT_PATCHES` of them. On the validation strips, levels from 0.05 to 0.2 lie within 0.003 IoU.
_GUIDE_LEVEL = 0.1
_CONTEXT_PATCHES = 1
#: The guide's share of the log-odds, chosen on the validation strips.
_GUIDE_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class HeadModel(NetworkModel):
    """Its `weights` are those of the network's layers, followed by those that `network.feeds` takes."""

    #: After how many of the encoder's layers the tokens are taken.
    depths: tuple[int, ...] = ()
    #: The numbers of the network's layers that are fed with them.
    fed: tuple[int, ...] = ()
    #: A model file holds only the encoder's name, so a job must add it.
    encoder: Encoder | None = None
    #: A network that says where there may be buildings, and is averaged with the head. A model file holds none.
    guide: NetworkModel | None = None

    kind = "head"
    layout = Layout(cell=SITE, unit=_BLOCK, margin=STRIDE, block=_BLOCK)

    @property
    def _first_feed(self) -> int:
        """The position in `weights` at which those of the feeds start."""
        return 2 * len(self.layers)

    @property
    def opened_encoder(self) -> Encoder:
        if self.encoder is None:
            raise DrfError("This model needs the encoder. Open it with `drf.jobs.opening.open_model`.")
        return self.encoder

    def _tokens(self, picture: Picture, wanted: np.ndarray | bool = True) -> np.ndarray:
        if picture.tokens is not None:
            return picture.tokens.astype(np.float32)
        # The no-data beside a picture is encoded too, as in training. A patch without a token says that no building
        # is near, so roofs would stop short of it.
        seen = _in_or_beside_data(picture) & wanted
        return self.opened_encoder.tokens(replace(picture, valid=np.ones_like(picture.valid)), self.depths, seen)

    def encoded(self, picture: Picture) -> Picture:
        """Return a picture with its tokens, in half precision, so that training need not compute them again."""
        return replace(picture, tokens=self._tokens(picture).astype(np.float16))

    def _head_outputs(self, picture: Picture, wanted: np.ndarray | bool = True) -> Tiles:
        feeds = self.weights[self._first_feed :]
        images = feed(feeds, project(feeds, self._tokens(picture, wanted)))
        added = dict(zip(self.fed, images, strict=True))
        *_, last = outputs(self.layers, self._winograd_weights[: self._first_feed], picture.pixels, added=added)
        return last

    def patches_to_encode(self, picture: Picture) -> np.ndarray:
        """Return a mask of the patches that `outputs` gives to the encoder."""
        return near_buildings(self.guide.outputs(picture), picture.valid) if self.guide else _in_or_beside_data(picture)

    def outputs(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Tiles:
        if self.guide is None:
            return self._head_outputs(picture)
        guided = self.guide.outputs(picture)
        wanted = near_buildings(guided, picture.valid, shift)
        if not wanted.any():
            return guided
        # A copy, since the head's pass overwrites the guide's.
        guide_terms = np.float32(_GUIDE_SHARE) * guided.values
        last = self._head_outputs(picture, wanted)
        last.values[:] = np.float32(1 - _GUIDE_SHARE) * last.values + guide_terms
        # A tile of the last layer is a patch.
        last.computed[:, :, ~wanted.ravel()] = SKIPPED_LOG_ODDS
        return last

    def differentiate(self, picture: Picture, loss_gradient: LossGradient) -> list[np.ndarray]:
        weights = self.weights[: self._first_feed]
        feeds = self.weights[self._first_feed :]
        tokens = self._tokens(picture)
        hidden = project(feeds, tokens)
        added = dict(zip(self.fed, feed(feeds, hidden), strict=True))
        tape: list[Tiles] = []
        logits = forward(self.layers, weights, picture.pixels, tape, added)
        gradients = backward(self.layers, weights, picture.pixels, tape, loss_gradient(logits), added)
        return gradients + feed_gradients(feeds, tokens, hidden, list(added.values()))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        network = replace(self, weights=self.weights[: self._first_feed])
        settings, arrays = NetworkModel.to_parts(network)
        settings |= {"encoder": NAME, "depths": self.depths, "fed": self.fed}
        return settings, arrays | name_arrays("feed", self.weights[self._first_feed :])

    @classmethod
    def from_parts(cls, card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "HeadModel":
        """Return the model that `to_parts` took apart. Raise ValueError if the parts do not fit together."""
        check_name(settings["encoder"])
        network = NetworkModel.from_parts(card, settings, arrays)
        layers = network.layers
        depths = _rising(settings["depths"], range(1, DEPTH + 1))
        fed = _rising(settings["fed"], [number for number, side in enumerate(strides(layers)) if side == PATCH])
        hidden_width = len(arrays["feed1"])
        shapes = [(1, 1, CHANNELS * len(depths), hidden_width), (hidden_width,)]
        shapes += [(1, 1, hidden_width, layers[number].width) for number in fed]
        weights = network.weights + read_arrays(arrays, "feed", shapes)
        return cls(card, layers, weights, network.strength, network.wall, network.offset, depths=depths, fed=fed)


def _in_or_beside_data(picture: Picture) -> np.ndarray:
    """Return a mask of the patches that have any data, and of their context."""
    return dilate(reduce_cells(np.logical_or, picture.padded(PATCH).valid, PATCH), _CONTEXT_PATCHES)


def near_buildings(guided: Tiles, valid: np.ndarray, shift: float = 0) -> np.ndarray:
    """Return a mask of the patches where the guide's outputs allow for a building, and of their context."""
    # No label has taught the guide what to say of no-data.
    association = np.where(reduce_cells(np.logical_and, valid, SITE), guided.planes(SITE)[0], -np.inf)
    highest = reduce_cells(np.maximum, association, PATCH // SITE)
    return dilate(highest > logit(_GUIDE_LEVEL) - caution(shift), _CONTEXT_PATCHES)


def _rising(numbers: list[Any], allowed: range | list[int]) -> tuple[int, ...]:
    """Return layer numbers from a model file, after checking that they are allowed, distinct and in order."""
    checked = tuple(number for number in allowed if number in numbers)
    if not numbers or checked != tuple(numbers):
        raise ValueError("its tokens do not fit its layers")
    return checked
