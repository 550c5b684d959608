"""Models with hand-made descriptors and logistic potentials."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .. import descriptors
from ..arrays import round_up
from ..errors import DrfError
from ..field.field import Field
from ..field.potentials import Basis
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..runtime.blas import matmul
from ..sites.graph import Sites
from ..sites.supports import Support
from .model import Card, Layout


@dataclass(frozen=True, eq=False)
class Describer:
    """A support and descriptor families, with whatever those have learned."""

    support: Support
    families: tuple[str, ...]
    learned: dict[str, np.ndarray]

    @property
    def layout(self) -> Layout:
        support = self.support
        unit = 2 * support.size if support.superpixels else math.lcm(support.stride, 2)
        context = 8 * support.size if support.superpixels else 2 * support.size + max(8, 2 * support.stride)
        # Memory follows the number of sites, and segmenting cannot be cancelled midway.
        block = 512 if support.superpixels else min(1024, max(256, 128 * math.gcd(support.size, support.stride)))
        return Layout(support.stride, unit, round_up(context, unit), block)

    def describe(self, picture: Picture) -> tuple[Sites, dict[str, np.ndarray], np.ndarray]:
        """The sites, their named features, and whether each has any data."""
        view = descriptors.View(picture, self.support.cut(picture.pixels), self.learned)
        return view.cut.sites, descriptors.columns(self.families, view), view.thinned.counts[0][:, 0] > 0


@dataclass(frozen=True, eq=False)
class DescriptorModel:
    card: Card
    describer: Describer
    basis: Basis
    association: np.ndarray
    interaction: np.ndarray

    kind = "descriptors"

    @property
    def layout(self) -> Layout:
        return self.describer.layout

    def field(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Field:
        sites, columns, seen = self.describer.describe(picture)
        scaled, components = self.basis.reduce(descriptors.stack_features(columns))
        coupling = matmul(self.basis.of_edges(components, sites.edges), self.interaction).clip(0) * seen[
            sites.edges
        ].all(0)
        return Field(sites, self.basis.association(scaled, components, self.association), coupling).shifted(shift)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        describer, basis = self.describer, self.basis
        settings = {
            "support": asdict(describer.support),
            "descriptors": describer.families,
            "quadratic": basis.quadratic,
        }
        scaling = {"mean": basis.mean, "deviation": basis.deviation, "axes": basis.axes}
        return settings, {
            "association": self.association,
            "interaction": self.interaction,
            **scaling,
            **describer.learned,
        }

    @classmethod
    def from_parts(cls, card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "DescriptorModel":
        families = tuple(settings["descriptors"])
        basis = Basis(arrays["mean"], arrays["deviation"], arrays["axes"], bool(settings["quadratic"]))
        if not (basis.deviation > 0).all():
            raise ValueError("its scaling is wrong")
        try:
            learned = {name: arrays[name] for name in families if name in arrays}
            describer = Describer(Support(**settings["support"]), families, learned)
            # The surest check that all the shapes fit is to use them, on patches, which need no extra library.
            trial = cls(
                card,
                Describer(Support.from_name(), families, learned),
                basis,
                arrays["association"],
                arrays["interaction"],
            )
            field = trial.field(Picture(np.zeros((32, 32, len(card.channels)), np.uint8), np.ones((32, 32), bool)))
        except DrfError as error:
            raise ValueError(error) from error
        if field.association.shape != (4,) or field.coupling.shape != (4,):
            raise ValueError("its weights do not fit its descriptors")
        return cls(card, describer, basis, trial.association, trial.interaction)
