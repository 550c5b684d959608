"""Descriptors of sites. Each public module here is a family, and a new family is one new file.

A family has `describe(view)`, which returns named columns with a value per site. One that must first see
training pictures also has `learn(pictures, rng)`, whose array is stored in the model and comes back as
`view.learned[family]`.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType

import numpy as np

from ..errors import DrfError
from ..imagery.ortho import Picture
from ..options import FAMILIES
from ._view import View


def family(name: str) -> ModuleType:
    """Return the module of a descriptor family."""
    if name not in FAMILIES:
        raise DrfError(f"There is no descriptor '{name}'. Choose among {', '.join(FAMILIES)}.")
    return import_module(f"{__name__}.{name}")


def learn(names: Sequence[str], pictures: Sequence[Picture], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return what each family that has a `learn` function learns from the pictures, by the family's name."""
    if not names:
        raise DrfError(f"Choose at least one descriptor among {', '.join(FAMILIES)}.")
    return {name: family(name).learn(pictures, rng) for name in names if hasattr(family(name), "learn")}


def columns(names: Sequence[str], view: View) -> dict[str, np.ndarray]:
    """Return the features of all the named families, each with a value per site."""
    features: dict[str, np.ndarray] = {}
    for name in names:
        features |= family(name).describe(view)
    return features


def stack_features(described: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return named features as one matrix, shaped (sites, features)."""
    return np.array(list(described.values()), np.float32).T
