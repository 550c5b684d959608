"""The `drf` command, with a subcommand for each job in `drf.options`."""

import argparse
import json
import signal
import sys
from collections.abc import Sequence
from typing import Any

from .errors import Cancelled, DrfError
from .options import JOBS
from .output.formats import COMMON_FORMATS
from .progress import Progress
from .runtime.declarations import Job, Kind, Option
from .runtime.own_process import tune_own_process
from .runtime.requirements import require
from .runtime.signals import on_termination

#: What argparse needs to know of a flag. The others take one word, which `check_value` parses.
_FLAGS: dict[Kind, dict[str, Any]] = {
    Kind.NUMBER: {"type": float, "metavar": "NUMBER"},
    Kind.INTEGER: {"type": int, "metavar": "N"},
    Kind.SWITCH: {"action": "store_true"},
    Kind.CHOICES: {"metavar": "A,B"},
    Kind.VALUES: {"metavar": "A,B"},
    Kind.BANDS: {"metavar": "R,G,B"},
    Kind.EXTENT: {"metavar": "XMIN,YMIN,XMAX,YMAX"},
}
_BAR_FORMAT = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
#: By the shell's convention, a process that a signal ends has this status plus the signal's number.
_SIGNAL_STATUS = 128
#: Of the figures that are printed.
_DECIMALS = 4


def _argparse_keywords(option: Option) -> dict[str, Any]:
    text = option.description
    if option.kind is Kind.LAYER_OUTPUT:
        text += f" A file that ends in {', '.join(COMMON_FORMATS)}."
    if option.name == "raster":
        return {"nargs": "+", "help": f"{text} Several map sheets, or a folder of them, are one mosaic."}
    if option.positional:
        return {"help": text}
    return {"help": text, "required": option.required, **_FLAGS.get(option.kind, {})}


def parser() -> argparse.ArgumentParser:
    main_parser = argparse.ArgumentParser("drf", description="Find buildings and other structures in orthophotos.")
    commands = main_parser.add_subparsers(required=True, metavar="COMMAND")
    for job in JOBS.values():
        summary = job.paragraphs[0]
        command = commands.add_parser(job.command, help=summary, description=summary)
        command.set_defaults(job=job)
        for option in job.options:
            command.add_argument(option.flag, **_argparse_keywords(option))
    return main_parser


def _run_with_progress_bar(job: Job, options: dict[str, Any]) -> dict[str, float]:
    require("rasterio")
    require("pyogrio")
    from .io.host import run_job  # only now, so that --help is quick

    with require("tqdm").tqdm(total=1, bar_format=_BAR_FORMAT, disable=None, leave=False) as bar:

        def say(text: str) -> None:
            bar.write(text, sys.stderr)

        def report(done: float) -> None:
            bar.update(done - bar.n)

        return run_job(job, options, Progress(report, note=say, warn=say))


def _interrupt(signal_number: int) -> None:
    raise KeyboardInterrupt(signal_number)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command in this process, and return its exit status."""
    options = vars(parser().parse_args(arguments))
    try:
        with on_termination(_interrupt):
            figures = _run_with_progress_bar(options.pop("job"), options)
    except KeyboardInterrupt as interrupt:
        print(f"drf: {Cancelled()}", file=sys.stderr)
        signal_number = interrupt.args[0] if interrupt.args else signal.SIGINT
        return _SIGNAL_STATUS + signal_number
    except DrfError as error:
        print(f"drf: {error}", file=sys.stderr)
        return 1
    print(json.dumps({name: round(value, _DECIMALS) for name, value in figures.items()}))
    return 0


def run() -> int:
    """Run the `drf` program. It owns its process, so unlike `main` it may change that process's settings."""
    tune_own_process()
    return main()
