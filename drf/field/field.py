"""A random field over sites: the output of every model, and the input of inference."""

from dataclasses import dataclass, replace

import numpy as np

from ..sites.graph import Sites


@dataclass(frozen=True)
class Field:
    """log P(x) = Σ association_i · x_i / 2 + Σ coupling_ij · x_i x_j - log Z, for labels x of +1 and -1.

    So the log-odds of one site, given the others, is association_i + 2 Σ_j coupling_ij · x_j.
    """

    sites: Sites
    #: Per site: its log-odds of being a structure, before its neighbours are considered.
    association: np.ndarray
    #: Per edge: how strongly its two sites tend to have the same label. It is never negative.
    coupling: np.ndarray
    #: Edges with a coupling under this run along outlines and party walls.
    wall: float = 0.0

    def shifted(self, offset: float) -> "Field":
        """Return the field with `offset`, in log-odds, added to every association."""
        if not offset:
            return self
        return replace(self, association=self.association + np.float32(offset))

    def on_walls(self) -> np.ndarray:
        """Return a mask of the sites that have an edge with a coupling under `wall`."""
        return self.sites.touched_by(self.coupling < self.wall)
