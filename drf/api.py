"""The Python API: a function for each job.

A raster is a path, a folder of map sheets, a list of either, or what `open_raster` returns. Polygons are a path,
which may end in `|layername=NAME`, Shapely geometries, or anything with `__geo_interface__`. Without an `output`, the
polygons come back in the `Result`.
"""

import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from .io.host import run_job
from .io.memory import Result
from .io.mosaic import open_raster
from .jobs.adapt import adapt as _adapt
from .jobs.assess import assess as _assess
from .jobs.audit import audit as _audit
from .jobs.change import change as _change
from .jobs.density import density as _density
from .jobs.describe import describe as _describe
from .jobs.detect import detect as _detect
from .jobs.exportchips import exportchips as _exportchips
from .jobs.host import Figures, Host
from .jobs.label_chips import label_chips as _label_chips
from .jobs.regularize import regularize as _regularize
from .jobs.sitegrid import sitegrid as _sitegrid
from .jobs.train import train as _train
from .jobs.train_chips import train_chips as _train_chips
from .options import JOBS
from .progress import SILENT
from .runtime.declarations import Job, Kind

__all__ = ["Result", "open_raster"]
__all__ += JOBS

Options = ParamSpec("Options")

#: As docstrings name them. All other options are paths.
_TYPES = {
    Kind.RASTER: "path, list of paths, or opened raster",
    Kind.LAYER: "path, Shapely geometries, or object with __geo_interface__",
    Kind.EXTENT: "(xmin, ymin, xmax, ymax)",
    Kind.CRS: "str",
    Kind.NUMBER: "float",
    Kind.INTEGER: "int",
    Kind.SWITCH: "bool",
    Kind.CHOICE: "str",
    Kind.CHOICES: "sequence of str",
    Kind.TEXT: "str",
    Kind.FIELD: "str",
    Kind.VALUES: "sequence or str",
    Kind.BANDS: "sequence of int",
}


def _parameters_section(job: Job, signature: inspect.Signature) -> str:
    options = {option.name: option for option in job.options}
    lines = ["Parameters", "----------"]
    for name, parameter in signature.parameters.items():
        if name == "progress":
            kind = "drf.progress.Progress"
            text = "Gets the share done and the messages, and can cancel the job."
        else:
            kind = _TYPES.get(options[name].kind, "path")
            text = options[name].description
        if name == "output" and parameter.default is None:
            text += " Without it, the polygons come back in the result."
        lines.append(f"{name} : {kind}" + ("" if parameter.default is parameter.empty else ", optional"))
        lines += textwrap.wrap(text, 100, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def _on_files(function: Callable[Concatenate[Host, Options], Figures]) -> Callable[Options, Result]:
    """Return a job as users call it: without its host, and with its options in its docstring."""
    job = JOBS[function.__name__]
    _, *parameters = inspect.signature(function).parameters.values()
    signature = inspect.Signature(parameters, return_annotation=Result)

    @wraps(function)
    def call(*arguments: Options.args, **keywords: Options.kwargs) -> Result:
        given = signature.bind(*arguments, **keywords).arguments
        return run_job(job, given, given.get("progress") or SILENT)

    summary, heading, rest = inspect.cleandoc(function.__doc__ or "").partition("Returns\n---")
    call.__doc__ = f"{summary}{_parameters_section(job, signature)}\n\n{heading}{rest}"
    call.__module__ = __name__
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


adapt = _on_files(_adapt)
assess = _on_files(_assess)
audit = _on_files(_audit)
change = _on_files(_change)
density = _on_files(_density)
describe = _on_files(_describe)
detect = _on_files(_detect)
exportchips = _on_files(_exportchips)
label_chips = _on_files(_label_chips)
regularize = _on_files(_regularize)
sitegrid = _on_files(_sitegrid)
train = _on_files(_train)
train_chips = _on_files(_train_chips)
