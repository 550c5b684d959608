"""Scores of what was found against what is true."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Overlap:
    """How much was found, is true, and is both, in any one unit."""

    found: float = 0
    true: float = 0
    common: float = 0

    @classmethod
    def of(cls, found: np.ndarray, true: np.ndarray) -> "Overlap":
        """Count the elements of two boolean masks."""
        return cls(float(found.sum()), float(true.sum()), float((found & true).sum()))

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(self.found + other.found, self.true + other.true, self.common + other.common)

    @property
    def iou(self) -> float:
        return self.common / (self.found + self.true - self.common) if self.common else 0.0

    @property
    def precision(self) -> float:
        return self.common / self.found if self.common else 0.0

    @property
    def recall(self) -> float:
        return self.common / self.true if self.common else 0.0

    @property
    def f1(self) -> float:
        return 2 * self.common / (self.found + self.true) if self.common else 0.0
