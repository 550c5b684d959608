"""A random field over sites: what every model makes of a picture, and all that inference sees."""

from dataclasses import dataclass, replace

import numpy as np

from ..sites.graph import Sites


@dataclass(frozen=True)
class Field:
    """log P(x) = Σ association_i · x_i / 2 + Σ coupling_ij · x_i x_j - log Z, for labels x of +1 and -1.

    So the log-odds of one site, given the others, is association_i + 2 Σ_j coupling_ij · x_j.
    """

    sites: Sites
    association: np.ndarray
    #: One per edge, never negative.
    coupling: np.ndarray
    #: Edges with a coupling under this run along outlines and party walls.
    wall: float = 0.0

    def shifted(self, offset: float) -> "Field":
        return replace(self, association=self.association + np.float32(offset)) if offset else self

    def on_walls(self) -> np.ndarray:
        """The sites that have such an edge."""
        return self.sites.touched_by(self.coupling < self.wall)
