"""`make bench`: prints the tables in docs/accuracy.md and docs/speed.md."""

import argparse
import sys
from importlib import import_module

from .common import DATA, WORK

PARTS = (
    "chips",
    "footprints",
    "presets",
    "outlines",
    "adapt",
    "training",
    "analysis",
    "supports",
    "speed",
    "grids",
    "blas",
    "scaling",
    "interfaces",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {', '.join(PARTS)}; all by default")
    if not DATA.is_dir():
        sys.exit(f"The benchmarks are skipped: there is no data in {DATA}. Set DRF_DATA.")
    WORK.mkdir(parents=True, exist_ok=True)
    for part in parser.parse_args().parts or PARTS:
        import_module(f"{__package__}.{part}").main()
