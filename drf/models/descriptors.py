"""Models with hand-made descriptors and logistic potentials."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .. import descriptors
from ..arrays import round_up
from ..encoder import weights
from ..encoder.encoder import Encoder
from ..errors import DrfError
from ..field.field import Field
from ..field.potentials import Basis
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..runtime.blas import matmul
from ..sites.graph import Sites
from ..sites.supports import Cut, Support
from .model import Card, Layout

# These lengths are in pixels unless they say otherwise, and were set by judgement.
#: The margin of context for superpixels, in site sizes. Their largest scale takes in the neighbours' neighbours.
_SUPERPIXEL_MARGIN_SITES = 8
#: The least margin beyond a site's largest patch, for the descriptors' filters and the neighbouring sites.
_MIN_EXTRA_MARGIN = 8
#: The side of a block of superpixels. It is small, since segmenting cannot be cancelled midway.
_SUPERPIXEL_BLOCK = 512
#: The side of a block of patches, in steps of gcd(size, stride). Memory grows with the square of this.
_PATCH_BLOCK_STEPS = 128
#: The limits on that side.
_MIN_PATCH_BLOCK = 256
_MAX_PATCH_BLOCK = 1024
#: Half the side of a token. Finer atoms would add no detail, and each takes 3 kB.
_MIN_ENCODER_ATOM = 8


@dataclass(frozen=True, eq=False)
class Describer:
    """Cuts a picture into sites and computes their features."""

    support: Support
    families: tuple[str, ...]
    #: What a family has learned from training pictures, by its name: the vocabulary of `words`, for example.
    learned: dict[str, np.ndarray]
    #: For the family `encoder`. A model file holds only its name, so a job must add it.
    encoder: Encoder | None = None

    def __post_init__(self) -> None:
        support = self.support
        atom_side = support.size if support.superpixels else math.gcd(support.size, support.stride)
        if "encoder" in self.families and atom_side < _MIN_ENCODER_ATOM:
            raise DrfError(
                f"The descriptor encoder is too coarse for such small sites. Choose patches whose size and stride have "
                f"a common factor of {_MIN_ENCODER_ATOM} or more, or superpixels of that size or more."
            )

    def view(self, picture: Picture, cut: Cut) -> descriptors.View:
        return descriptors.View(picture, cut, self.learned, self.encoder)

    @property
    def layout(self) -> Layout:
        size = self.support.size
        stride = self.support.stride
        if self.support.superpixels:
            unit = 2 * size
            margin = _SUPERPIXEL_MARGIN_SITES * size
            block = _SUPERPIXEL_BLOCK
        else:
            unit = math.lcm(stride, 2)
            # The largest patch reaches twice the size from its site's centre.
            margin = 2 * size + max(_MIN_EXTRA_MARGIN, 2 * stride)
            block = _PATCH_BLOCK_STEPS * math.gcd(size, stride)
            block = min(_MAX_PATCH_BLOCK, max(_MIN_PATCH_BLOCK, block))
        return Layout(cell=stride, unit=unit, margin=round_up(margin, unit), block=block)

    def describe(self, picture: Picture) -> tuple[Sites, dict[str, np.ndarray], np.ndarray]:
        """Return the sites, their features by name, and a mask of the sites that have any data."""
        view = self.view(picture, self.support.cut(picture.pixels))
        columns = descriptors.columns(self.families, view)
        has_data = view.subsampled.counts[0][:, 0] > 0
        return view.cut.sites, columns, has_data


@dataclass(frozen=True, eq=False)
class DescriptorModel:
    """A `Model` whose potentials are linear in a basis of descriptors, as in Kumar and Hebert's papers."""

    card: Card
    describer: Describer
    basis: Basis
    #: The weights on the basis' terms for a site (w), and on those for an edge (v).
    association: np.ndarray
    interaction: np.ndarray

    kind = "descriptors"

    @property
    def layout(self) -> Layout:
        return self.describer.layout

    def field(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Field:
        if "encoder" in self.describer.families and self.describer.encoder is None:
            raise DrfError("This model needs the encoder. Open it with `drf.jobs.opening.open_model`.")
        return self._field(picture).shifted(shift)

    def _field(self, picture: Picture) -> Field:
        sites, columns, has_data = self.describer.describe(picture)
        scaled, components = self.basis.reduce(descriptors.stack_features(columns))
        coupling = matmul(self.basis.of_edges(components, sites.edges), self.interaction).clip(0)
        both_have_data = has_data[sites.edges].all(0)
        association = self.basis.association(scaled, components, self.association)
        return Field(sites, association, coupling * both_have_data)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings: dict[str, Any] = {
            "support": asdict(self.describer.support),
            "descriptors": self.describer.families,
            "quadratic": self.basis.quadratic,
        }
        if "encoder" in self.describer.families:
            settings["encoder"] = weights.NAME
        arrays = {
            "association": self.association,
            "interaction": self.interaction,
            "mean": self.basis.mean,
            "deviation": self.basis.deviation,
            "axes": self.basis.axes,
            **self.describer.learned,
        }
        return settings, arrays

    @classmethod
    def from_parts(cls, card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "DescriptorModel":
        """Return the model that `to_parts` took apart. Raise ValueError if the parts do not fit together."""
        families = tuple(settings["descriptors"])
        if "encoder" in families:
            weights.check_name(settings["encoder"])
        basis = Basis(arrays["mean"], arrays["deviation"], arrays["axes"], bool(settings["quadratic"]))
        if not (basis.deviation > 0).all():
            raise ValueError("its scaling is wrong")
        learned = {name: arrays[name] for name in families if name in arrays}
        try:
            describer = Describer(Support(**settings["support"]), families, learned)
            model = cls(card, describer, basis, arrays["association"], arrays["interaction"])
            model._check_shapes()
        except DrfError as error:
            raise ValueError(error) from error
        return model

    def _check_shapes(self) -> None:
        """Check the arrays' shapes by running the model on 2 × 2 blank patches, which need no optional library."""
        patches = Support.from_name()
        on_patches = replace(self, describer=replace(self.describer, support=patches))
        side = 2 * patches.size
        pixels = np.zeros((side, side, len(self.card.channels)), np.uint8)
        field = on_patches._field(Picture(pixels, np.ones((side, side), bool)))
        if field.association.shape != (4,) or field.coupling.shape != (4,):
            raise ValueError("its weights do not fit its descriptors")
