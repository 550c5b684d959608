"""The names and defaults that users choose among. It imports nothing, so dialogs and --help start at once."""

from pathlib import Path

PRESETS = ("footprints", "sites")
OUTLINES = ("regularised", "smooth", "sites")
METHODS = ("network", "descriptors")
SUPPORTS = ("patches", "pixels", "slic", "felzenszwalb")
#: Each public module of the `descriptors` package is a family.
DESCRIPTORS = tuple(sorted(path.stem for path in Path(__file__).with_name("descriptors").glob("[!_]*.py")))
GENERAL_DESCRIPTORS = ("orientation", "statistics", "entropy", "indices", "cues")
DESCRIBED_BY_DEFAULT = ("orientation", "statistics")
BASES = ("quadratic", "linear")
CELL_SHAPES = ("square", "hexagon")
CHANGES = ("new", "demolished", "changed", "unchanged")
STATUSES = ("confirmed", "unmapped", "not_seen")
#: The fields of a site grid, and what its labels mean.
ROW, COLUMN, LABEL = "site_row", "site_col", "label"
SITE_CLASSES = {0: "background", 1: "building", 2: "other structure", None: "not labelled"}
CELL_SIZE_M = 250.0
TOLERANCE_M = 1.5
MIN_AREA_M2 = 10.0
TRAINING_STEPS = 900
