"""The `drf` command. Each option is the keyword of the same name in `drf.api`."""

import argparse
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import ModuleType
from typing import Any

from . import choices
from .errors import Cancelled, DrfError
from .output.formats import COMMON_FORMATS
from .progress import Progress
from .requirements import require
from .runtime.signals import on_termination


def _list_of(kind: Callable[[str], object], count: int | None = None) -> Callable[[str], tuple]:
    def comma_separated_list(text: str) -> tuple:
        values = tuple(kind(each.strip()) for each in text.split(",") if each.strip())
        if count not in (None, len(values)):
            raise argparse.ArgumentTypeError(f"give {count} values, with commas between them")
        return values

    return comma_separated_list


_ARGUMENTS: dict[str, dict[str, Any]] = {
    "raster": {"nargs": "+", "help": "an orthophoto; or several map sheets, or a folder of them, as one mosaic"},
    "before": {"help": "the earlier orthophoto, or a folder of map sheets"},
    "after": {"help": "the later one"},
    "labels": {"help": "polygons of the structures, or a site grid"},
    "found": {"help": "the polygons to score"},
    "reference": {"help": "the polygons that are right"},
    "polygons": {"help": "a polygon layer"},
    "buildings": {"help": "a layer of building polygons"},
    "folder": {"help": "a folder of NNN.jpg chips, for training each with its NNN.txt"},
    "output": {"help": "where to write; layers may be " + ", ".join(COMMON_FORMATS)},
    "--preset": {"choices": choices.PRESETS, "help": "the bundled model (default: footprints)"},
    "--model": {"metavar": "FILE", "help": "a .drf model"},
    "--area": {"metavar": "FILE", "help": "polygons that limit the work"},
    "--extent": {"type": _list_of(float, 4), "metavar": "XMIN,YMIN,XMAX,YMAX", "help": "in the raster's CRS"},
    "--threshold": {"type": float, "metavar": "P", "help": "lower finds more (default: 0.5)"},
    "--min-area": {"type": float, "metavar": "M2", "help": f"drop smaller polygons (default: {choices.MIN_AREA_M2:g})"},
    "--outline": {"choices": choices.OUTLINES, "help": "how to draw (default: regularised)"},
    "--target-crs": {"metavar": "CRS", "help": "of the output (default: the raster's)"},
    "--probability": {"metavar": "TIF", "help": "also write the probability raster"},
    "--crs": {"help": "of the raster, if it has none or a wrong one"},
    "--bands": {"type": _list_of(int, 3), "metavar": "R,G,B", "help": "band numbers, if the file does not tag them"},
    "--pixel-size": {"type": float, "metavar": "M", "help": "of the raster, if it has no CRS"},
    "--workers": {"type": int, "metavar": "N", "help": "threads (default: one per core, up to 8)"},
    "--scheduler": {"metavar": "ADDRESS", "help": "run on this Dask cluster, whose workers must see the same files"},
    "--field": {"help": "the field that says which labels count"},
    "--positive": {"type": _list_of(str), "metavar": "A,B", "help": "the label values that mean a structure"},
    "--report": {"metavar": "HTML", "help": "also write a report"},
    "--method": {"choices": choices.METHODS, "help": "default: network for train, descriptors for train-chips"},
    "--seed": {"type": int, "help": "the same seed gives the same model (default: 0)"},
    "--steps": {"type": int, "help": f"of network training (default: {choices.TRAINING_STEPS})"},
    "--start": {"metavar": "FILE", "help": "a network model to go on from (default: the footprints preset)"},
    "--descriptors": {"type": _list_of(str), "metavar": "A,B", "help": f"among {', '.join(choices.DESCRIPTORS)}"},
    "--support": {"choices": choices.SUPPORTS, "help": "what a site is (default: patches)"},
    "--site-size": {"type": int, "metavar": "PX", "help": "of a patch or superpixel, in pixels of 0.5 m"},
    "--stride": {"type": int, "metavar": "PX", "help": "from one patch to the next (default: its size)"},
    "--basis": {"choices": choices.BASES, "help": "of the potentials (default: quadratic)"},
    "--near-infrared": {"action": "store_true", "help": "describe the fourth band too"},
    "--polygons": {"metavar": "FILE", "help": "describe these instead of sites"},
    "--tolerance": {
        "type": float,
        "metavar": "M",
        "help": f"how far a wall may move (default: {choices.TOLERANCE_M:g})",
    },
    "--zones": {"metavar": "FILE", "help": "polygons to count in, instead of cells"},
    "--cell-size": {"type": float, "metavar": "M", "help": f"from side to side (default: {choices.CELL_SIZE_M:g})"},
    "--cell-shape": {"choices": choices.CELL_SHAPES, "help": "default: square"},
}
_READING = "--crs --bands --pixel-size --area --workers"
_FINDING = f"--model --extent --threshold --min-area --outline {_READING}"
_DESCRIBING = "--descriptors --support --site-size --stride --near-infrared"
_LEARNING = f"--positive --report --method --seed --steps --start {_DESCRIBING} --basis"
_COMMANDS = {
    "detect": ("find structures", f"raster output --preset {_FINDING} --target-crs --probability --scheduler"),
    "train": ("learn from your own labels", f"raster labels output --field {_LEARNING} {_READING}"),
    "assess": ("score polygons against a reference", "found reference --area --report"),
    "regularize": ("straighten walls and square corners", "polygons output --tolerance"),
    "density": ("count buildings per zone or cell", "buildings output --zones --cell-size --cell-shape"),
    "change": ("compare two dates", f"before after output {_FINDING}"),
    "audit": ("check a building map against imagery", f"raster buildings output {_FINDING}"),
    "describe": (
        "write descriptors for other classifiers",
        f"raster output {_DESCRIBING} --polygons --extent {_READING}",
    ),
    "train-chips": ("learn from a folder of labelled chips", f"folder output {_LEARNING} --workers"),
    "label-chips": ("write predictedNNN.txt for a folder of chips", "folder output --model --threshold --workers"),
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("drf", description="Find buildings and other structures in orthophotos.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        for argument in arguments.split():
            required: dict[str, Any] = {"required": True} if (name, argument) == ("label-chips", "--model") else {}
            command.add_argument(argument, **_ARGUMENTS[argument], **required)
    return top


def _put_off_numpy_tools() -> None:
    """SciPy asks for all of NumPy's submodules, and these two, which no job uses, take an eighth of the start-up."""
    for name in ("f2py", "testing"):
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            sys.modules[spec.name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(sys.modules["numpy"], name, module)


def _imported_api() -> ModuleType:
    """Modules make no garbage, so the collector need not search them, while they load or later."""
    gc.disable()
    try:
        for module in ("rasterio", "pyogrio"):
            require(module)
        _put_off_numpy_tools()
        return import_module(".api", __package__)
    finally:
        gc.freeze()
        gc.enable()


def _run(options: dict[str, Any]) -> dict[str, float]:
    api = _imported_api()
    job = getattr(api, options.pop("command").replace("-", "_"))
    reading = {name: options.pop(name) for name in ("crs", "bands", "pixel_size") if name in options}
    options |= {
        name: api.open_raster(options[name], **reading) for name in ("raster", "before", "after") if name in options
    }
    bar_format = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
    with require("tqdm").tqdm(total=1, bar_format=bar_format, disable=None, leave=False) as bar:

        def say(text: str) -> None:
            bar.write(text, sys.stderr)

        return job(**options, progress=Progress(lambda done: bar.update(done - bar.n), say, say))


def _interrupt(signal_number: int) -> None:
    raise KeyboardInterrupt(signal_number)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    # Jobs hold BLAS to one thread anyway, and not starting its others saves time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with on_termination(_interrupt):
            results = _run(options)
    except KeyboardInterrupt as interrupt:
        print(f"drf: {Cancelled()}", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except DrfError as error:
        print(f"drf: {error}", file=sys.stderr)
        return 1
    print(json.dumps({name: round(value, 4) for name, value in results.items()}))
    return 0
