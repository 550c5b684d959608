"""The `.prj` file, which all datasets with the same stem share."""

from pathlib import Path

from ..errors import DrfError
from ..geometry.ground import Crs
from .paths import sidecars

#: Datasets that keep their CRS in it.
_WITH_PRJ = (".shp", ".dxf", ".dwg", ".asc", ".bil", ".bip", ".bsq", ".flt", ".sdat", ".bt")
#: Files that may do so, each with the sidecar which shows that it is a map.
_MAYBE_WITH_PRJ = {".csv": ".csvt", ".jpg": ".jgw", ".png": ".pgw"}


def prj_defines(path: Path, crs: Crs) -> bool:
    return path.exists() and crs.is_defined_by(path.read_text("utf-8-sig", "replace"))


def _beside(path: Path, ending: str) -> list[Path]:
    """Return the existing files with the stem of `path` and this ending, in small letters or capitals."""
    return [each for each in (path.with_suffix(ending), path.with_suffix(ending.upper())) if each.exists()]


def shared_prj(path: Path, crs: Crs | None) -> list[Path]:
    """Return the `.prj` of the output at `path` if another dataset uses it too. Refuse a CRS that would change it."""
    prj = [each for each in sidecars(path) if each.suffix.lower() == ".prj" and each.exists()]
    # If the output exists, the .prj is its own, and a plain table or photo of that name has no claim to it.
    possible = [ending for ending, sidecar in _MAYBE_WITH_PRJ.items() if not path.exists() or _beside(path, sidecar)]
    endings = [ending for ending in (*_WITH_PRJ, *possible) if ending != path.suffix.lower()]
    others = [file for ending in endings for file in _beside(path, ending)]
    if not others:
        return []
    if prj and crs and prj_defines(prj[0], crs):
        return prj
    # A drawing without a CRS would be given ours.
    if prj or (crs and others[0].suffix.lower() in (".shp", ".dxf")):
        raise DrfError(f"{path} and {others[0]} would share one .prj file, but not their CRS. Choose another name.")
    return []
