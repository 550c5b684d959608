"""Every job and its options, declared once for QGIS, the command, the Python API and the reference page.

It needs only the standard library of Python 3.9, so that QGIS and `drf --help` start at once.
"""

from dataclasses import replace
from pathlib import Path

from .runtime.declarations import Figure, Job, Kind, Option

PRESETS = ("footprints", "sites", "precise")
OUTLINES = ("regularised", "smooth", "sites")
METHODS = ("network", "descriptors")
SUPPORTS = ("patches", "pixels", "slic", "felzenszwalb")
#: Each public module of the `descriptors` package is a family.
FAMILIES = tuple(sorted(path.stem for path in Path(__file__).with_name("descriptors").glob("[!_]*.py")))
CHANGES = ("new", "demolished", "changed", "unchanged")
STATUSES = ("confirmed", "unmapped", "not_seen")
ERRORS = ("missed", "false", "merged", "split", "misshapen")
#: The fields of a site grid.
ROW = "site_row"
COLUMN = "site_col"
LABEL = "label"
SITE_CLASSES = {0: "background", 1: "building", 2: "other structure", None: "not labelled"}
GEOTIFF_ENDINGS = (".tif", ".tiff")

# Reading a raster.
RASTER = Option(
    "raster",
    Kind.RASTER,
    "Orthophoto",
    "Colour or grey imagery with pixels of 2 m or finer.",
    positional=True,
    required=True,
    qgis_name="INPUT",
)
CRS = Option("crs", Kind.CRS, "CRS of the raster", "If it has none, or a wrong one.", in_qgis=False)
BANDS = Option(
    "bands", Kind.BANDS, "Red, green and blue bands", "Counted from 1, if the file does not tag them.", in_qgis=False
)
PIXEL_SIZE = Option(
    "pixel_size",
    Kind.NUMBER,
    "Pixel size of the raster (m)",
    "For a raster without a CRS. It overrides the CRS's scale.",
    advanced=True,
)
AREA = Option(
    "area",
    Kind.LAYER,
    "Only within these polygons",
    "Results are clipped to them. The ground around them is still seen.",
)
EXTENT = Option(
    "extent",
    Kind.EXTENT,
    "Only within this extent",
    "In the raster's CRS, unless it names its own. A web layer needs an extent or an area.",
)
WORKERS = Option(
    "workers",
    Kind.INTEGER,
    "Threads",
    "By default one per core, up to 8. The result is the same.",
    least=1,
    advanced=True,
)
_READING = (CRS, BANDS, PIXEL_SIZE)

# Finding structures.
PRESET = Option(
    "preset",
    Kind.CHOICE,
    "What to find",
    "footprints: single buildings, fast. precise: the same, better and far slower; it downloads 346 MB once. "
    "sites: built-up ground in squares of 8 m.",
    PRESETS[0],
    PRESETS,
)
MODEL = Option(
    "model",
    Kind.FILE,
    "Your own model",
    "A .drf file from training, used instead of the bundled one.",
    endings=(".drf",),
)
THRESHOLD = Option(
    "threshold",
    Kind.NUMBER,
    "Threshold",
    "A probability. Lower finds more, higher only what is sure.",
    0.5,
    most=1,
    exclusive=True,
    advanced=True,
)
MIN_AREA = Option("min_area", Kind.NUMBER, "Smallest area (m²)", "Smaller polygons are dropped.", 10.0, advanced=True)
OUTLINE = Option(
    "outline",
    Kind.CHOICE,
    "Outline",
    "regularised: straight walls and right angles. smooth: as the model sees it. sites: along the grid.",
    OUTLINES[0],
    OUTLINES,
    advanced=True,
)
TOLERANCE = Option("tolerance", Kind.NUMBER, "Tolerance (m)", "About how far a wall may move.", 1.5, exclusive=True)
RESOLUTION = Option(
    "resolution",
    Kind.NUMBER,
    "Working resolution (m)",
    "The pixel size at which the model sees the imagery. By default it follows the imagery.",
    least=0.1,
    most=2,
    advanced=True,
)
RIGHT_ANGLES = Option(
    "right_angles", Kind.SWITCH, "Right angles only", "Oblique and round walls are squared too.", False, advanced=True
)
MERGE_ATTACHED = Option(
    "merge_attached", Kind.SWITCH, "Attached buildings as one block", "No party walls are drawn.", False, advanced=True
)
CLIP = Option(
    "clip",
    Kind.SWITCH,
    "Clip to the area or extent",
    "Buildings on its border are cut there. Those of sites always are.",
    False,
    advanced=True,
)
KEEP = Option(
    "keep",
    Kind.LAYER,
    "Buildings that are mapped already",
    "Only the others are written, and they meet these without overlap.",
)
_FINDING = (AREA, EXTENT, THRESHOLD, MIN_AREA, OUTLINE, RESOLUTION)

# Describing sites.
DESCRIPTORS = Option(
    "descriptors",
    Kind.CHOICES,
    "Descriptors",
    "What is measured at each site. encoder is slow, and downloads 346 MB once.",
    ("orientation", "statistics"),
    FAMILIES,
)
SUPPORT = Option(
    "support",
    Kind.CHOICE,
    "Sites",
    "slic and felzenszwalb are superpixels, and need scikit-image.",
    SUPPORTS[0],
    SUPPORTS,
)
SITE_SIZE = Option(
    "site_size",
    Kind.INTEGER,
    "Site size (pixels of 0.5 m)",
    "By default 16 for patches, 4 for the patch around a pixel and 8 for superpixels.",
    least=2,
    most=64,
    advanced=True,
)
STRIDE = Option(
    "stride", Kind.INTEGER, "Stride of patches (pixels)", "By default their size.", least=1, most=64, advanced=True
)
NEAR_INFRARED = Option(
    "near_infrared",
    Kind.SWITCH,
    "Describe the near-infrared band too",
    "The raster must have one.",
    False,
    advanced=True,
)

# Labels and training.
LABELS = Option(
    "labels", Kind.LAYER, "Labels", "Outlines of the structures, or a site grid.", positional=True, required=True
)
FIELD = Option(
    "field",
    Kind.FIELD,
    "Class field",
    "Without one, every polygon is a structure. Polygons with an empty value are ignored.",
    advanced=True,
)
POSITIVE = Option(
    "positive",
    Kind.VALUES,
    "Values that mean a structure",
    "With commas between them, such as 1,2. Other values are background.",
    advanced=True,
)
METHOD = Option(
    "method",
    Kind.CHOICE,
    "Method",
    "network is more accurate. descriptors is the papers' model. "
    "If none is given, an option that only one method has chooses it.",
    METHODS[0],
    METHODS,
    advanced=True,
)
STEPS = Option("steps", Kind.INTEGER, "Network steps", "More helps with many labels.", 900, least=1, advanced=True)
TRAINING_PRESET = replace(
    PRESET,
    title="Start from",
    help="precise learns better, but it and its model are slower, and need the encoder (346 MB, downloaded once).",
    choices=("footprints", "precise"),
)
START = replace(MODEL, name="start", title="Network model to start from", help="Instead of a preset.", advanced=True)
TRAINING_DESCRIPTORS = replace(
    DESCRIPTORS, default=("orientation", "statistics", "entropy", "indices", "cues"), advanced=True
)
BASIS = Option(
    "basis",
    Kind.CHOICE,
    "Basis of descriptor potentials",
    "linear needs fewer labels.",
    "quadratic",
    ("quadratic", "linear"),
    advanced=True,
)
SEED = Option("seed", Kind.INTEGER, "Seed", "The same seed gives the same result.", 0, advanced=True)
_RECIPE = (
    STEPS,
    START,
    TRAINING_DESCRIPTORS,
    replace(SUPPORT, advanced=True),
    SITE_SIZE,
    STRIDE,
    NEAR_INFRARED,
    BASIS,
    SEED,
)

# Grids and chips.
CELL_SIZE = Option("cell_size", Kind.NUMBER, "Cell size (m)", "From side to side.", 250.0, exclusive=True)
CELL_SHAPE = Option(
    "cell_shape", Kind.CHOICE, "Cell shape", "Used where there are no zones.", "square", ("square", "hexagon")
)
PREFILL = replace(
    PRESET,
    title="Fill in with",
    help="A bundled model that labels the sites first.",
    default="nothing",
    choices=("nothing", *PRESETS),
)
CHIP_COUNT = Option("count", Kind.INTEGER, "Number of chips", "Chips may overlap.", 100, least=1, most=10_000)
CHIP_METHOD = replace(METHOD, default="descriptors")
CHIP_POSITIVE = replace(POSITIVE, default=(1,))

_LAYER_OUTPUT = Option("output", Kind.LAYER_OUTPUT, "Layer", positional=True, required=True)
_FOLDER_OUTPUT = Option("output", Kind.FOLDER_OUTPUT, "Chips", "A folder.", positional=True, required=True)
_MODEL_OUTPUT = Option(
    "output", Kind.FILE_OUTPUT, "Model", "A .drf file.", endings=MODEL.endings, positional=True, required=True
)
_REPORT = Option(
    "report", Kind.FILE_OUTPUT, "Report", "An HTML page.", endings=(".html", ".htm"), created_by_default=True
)
_POLYGONS = Option("polygons", Kind.LAYER, "Polygons", "In any CRS.", positional=True, required=True, qgis_name="INPUT")
_CHIPS = Option(
    "folder",
    Kind.FOLDER,
    "Chips",
    "A folder of NNN.jpg, for training each with its NNN.txt.",
    positional=True,
    required=True,
)
_TRAINING_FIGURES = (Figure("iou_before", "Held-out IoU before"), Figure("iou", "Held-out IoU after"))

_FIND = "Find buildings"
_ANALYSE = "Analyse"
_LEARN = "Label and train"

_JOBS = (
    Job(
        "detect",
        "Detect buildings",
        _FIND,
        """Finds buildings in an orthophoto, and draws a polygon for each.

        Choose the imagery and press Run. Each polygon has its <b>area_m2</b> on the ground and a <b>confidence</b>
        from 0 to 1 that you can filter on.

        The <b>footprints</b> preset outlines single buildings in seconds. <b>precise</b> does that better, and takes
        minutes for a square kilometre. <b>sites</b> marks built-up ground in squares of 8 m.

        For a large survey, use <i>Adapt to a survey</i> first. If your region still comes out badly, draw a few dozen
        buildings and use <i>Train a model</i>.
        """,
        (
            RASTER,
            PRESET,
            MODEL,
            replace(AREA, help="A building on the border comes out whole, if its middle is inside."),
            EXTENT,
            CLIP,
            KEEP,
            THRESHOLD,
            MIN_AREA,
            OUTLINE,
            RIGHT_ANGLES,
            MERGE_ATTACHED,
            RESOLUTION,
            Option("target_crs", Kind.CRS, "CRS of the output", "By default that of the raster.", advanced=True),
            *_READING,
            WORKERS,
            Option(
                "scheduler",
                Kind.TEXT,
                "Address of a Dask cluster",
                "Its workers must see the same files.",
                in_qgis=False,
            ),
            replace(_LAYER_OUTPUT, title="Buildings"),
            Option("probability", Kind.RASTER_OUTPUT, "Probability", "A GeoTIFF.", endings=GEOTIFF_ENDINGS),
            Option("unexamined", Kind.LAYER_OUTPUT, "Ground that a web layer failed to supply", advanced=True),
        ),
        (Figure("count", "Polygons found"), Figure("unexamined_m2", "Area not examined (m²)", default=0.0)),
    ),
    Job(
        "adapt",
        "Adapt to a survey",
        _FIND,
        """Teaches the fast model the look of one survey, with no labels from you.

        It runs the <b>precise</b> preset on a sample of the orthophoto, and trains <b>footprints</b> on the result.
        That takes a few minutes, however large the raster is. The first run downloads 346 MB.

        Save the model to a file, and give it to <i>Detect buildings</i> as <i>Your own model</i>, for any sheet of the
        survey. It is about as fast as footprints, and needs no download.

        The report says how closely it follows precise, on ground that was kept out of the training.
        """,
        (
            RASTER,
            replace(AREA, title="Sample only within these polygons", help="A web layer needs them."),
            *_READING,
            WORKERS,
            _MODEL_OUTPUT,
            replace(_REPORT, title="Adaptation report"),
        ),
        (Figure("iou_before", "Held-out IoU with precise, before"), Figure("iou", "Held-out IoU with precise, after")),
    ),
    Job(
        "regularize",
        "Regularise outlines",
        _FIND,
        """Gives polygons straight walls and right angles, where they are near to having them.

        Round and oblique shapes stay true, and courtyards, shared walls and attributes are kept. Polygons that did
        not overlap still do not. With an orthophoto, the walls follow the edges in it.

        <i>Detect buildings</i> already does this.
        """,
        (
            _POLYGONS,
            replace(
                RASTER, help="Its edges turn and place the walls.", positional=False, required=False, qgis_name="RASTER"
            ),
            TOLERANCE,
            RIGHT_ANGLES,
            *_READING,
            replace(_LAYER_OUTPUT, title="Regularised"),
        ),
        (Figure("count", "Features written"),),
    ),
    Job(
        "density",
        "Building density",
        _ANALYSE,
        """Counts buildings and built ground per zone, or per square or hexagonal cell.

        Each zone gets <b>count</b>, <b>built_m2</b>, <b>coverage</b> (0 to 1), <b>per_km2</b>, <b>median_m2</b> and
        <b>zone_m2</b>. A building on a border is counted once and its area is split, so the totals add up.
        """,
        (
            replace(_POLYGONS, name="buildings", title="Buildings"),
            Option("zones", Kind.LAYER, "Zones", "Without zones, a grid of cells is laid over the buildings."),
            CELL_SIZE,
            CELL_SHAPE,
            replace(_LAYER_OUTPUT, title="Density"),
        ),
        (
            Figure("count", "Buildings counted"),
            Figure("built_m2", "Built area (m²)"),
            Figure("coverage", "Share of the zones that is built"),
        ),
    ),
    Job(
        "change",
        "Building change",
        _ANALYSE,
        """Compares two orthophotos, and marks each building as new, demolished, changed or unchanged.

        They may differ in resolution, CRS, season and light, and lie a few metres apart. A roof that is only
        narrowly missed on one date is not a change, nor is ground that only one of them covers.

        The field <b>change</b> holds the result. The layer has the later orthophoto's CRS.
        """,
        (
            replace(RASTER, name="before", title="Earlier orthophoto", qgis_name=""),
            replace(RASTER, name="after", title="Later orthophoto", qgis_name=""),
            PRESET,
            replace(MODEL, advanced=True),
            *_FINDING,
            *_READING,
            WORKERS,
            replace(_LAYER_OUTPUT, title="Change"),
        ),
        (*(Figure(each, f"Buildings {each}") for each in CHANGES),),
    ),
    Job(
        "audit",
        "Audit a building map",
        _ANALYSE,
        """Checks a building map against an orthophoto.

        The field <b>status</b> is <i>unmapped</i> for a building that the map lacks, <i>not_seen</i> for a mapped
        one that the imagery does not show, and otherwise <i>confirmed</i>. Within each status, the surest come
        first.

        The map's attributes and outlines are kept. A constant offset of up to 10 m between map and imagery is
        allowed for. Mapped buildings without imagery are left out.
        """,
        (
            RASTER,
            replace(_POLYGONS, name="buildings", title="Building map", qgis_name="MAP"),
            PRESET,
            replace(MODEL, advanced=True),
            *_FINDING,
            *_READING,
            WORKERS,
            replace(_LAYER_OUTPUT, title="Audit"),
        ),
        (
            *(Figure(each, f"Buildings {each.replace('_', ' ')}") for each in STATUSES),
            Figure("offset_m", "Offset between map and imagery (m)"),
        ),
    ),
    Job(
        "train",
        "Train a model",
        _LEARN,
        """Learns your region, or another target such as greenhouses, from polygons that you have drawn.

        It takes a minute or two. Save the model to a file, and give it to <i>Detect buildings</i> as <i>Your own
        model</i>.

        It learns best from an <b>area</b> in which every structure is labelled. Without an area, a scattered few
        labels will do, and buildings without a label are not taken for background. A grid from <i>Make a site
        grid</i> serves as labels too.

        The report gives the scores before and after, on ground that was kept out of the training.
        """,
        (
            RASTER,
            LABELS,
            replace(AREA, title="Fully labelled area", help="Within it, all without a label is background."),
            FIELD,
            POSITIVE,
            TRAINING_PRESET,
            METHOD,
            *_RECIPE,
            *_READING,
            WORKERS,
            _MODEL_OUTPUT,
            replace(_REPORT, title="Training report"),
        ),
        _TRAINING_FIGURES,
    ),
    Job(
        "assess",
        "Assess accuracy",
        _LEARN,
        """Scores found polygons against a reference that you trust.

        <b>IoU</b>, <b>precision</b> and <b>recall</b> go by area. <b>Object F1</b> counts buildings of 20 m² or
        more that match one to one at an IoU above 0.5, and <b>tight F1</b> those above 0.75, which need little or
        no correction. The layer of errors has the missed, false, merged, split and misshapen buildings.

        If the reference covers only part of the ground, give that part as the area.
        """,
        (
            replace(_POLYGONS, name="found", title="Found polygons"),
            replace(_POLYGONS, name="reference", title="Reference polygons", qgis_name=""),
            replace(AREA, help="Both layers are clipped to them."),
            replace(_REPORT, title="Accuracy report"),
            Option("errors", Kind.LAYER_OUTPUT, "Errors", "The buildings that match none. Its field is error."),
        ),
        (
            Figure("iou", "IoU"),
            Figure("precision", "Precision"),
            Figure("recall", "Recall"),
            Figure("object_f1", "Object F1"),
            Figure("tight_f1", "Tight F1"),
        ),
    ),
    Job(
        "describe",
        "Describe imagery",
        _LEARN,
        """Measures texture and colour, for use in other classifiers.

        Ask for a <b>raster</b> with a named band per descriptor, or for a <b>layer</b> with a field per descriptor.
        The layer holds the sites (patches or superpixels), or your own polygons if you give some.

        A name ends in its scale: 1 is the site, and 2 and 3 take in more and more of its surroundings.
        """,
        (
            RASTER,
            DESCRIPTORS,
            SUPPORT,
            Option("polygons", Kind.LAYER, "Describe these polygons instead", "Their attributes are kept."),
            AREA,
            EXTENT,
            SITE_SIZE,
            STRIDE,
            NEAR_INFRARED,
            *_READING,
            WORKERS,
            Option(
                "image",
                Kind.RASTER_OUTPUT,
                "Descriptor raster",
                "A GeoTIFF.",
                endings=GEOTIFF_ENDINGS,
                qgis_name="RASTER",
                created_by_default=True,
            ),
            replace(_LAYER_OUTPUT, title="Described polygons", required=False),
        ),
        (Figure("count", "Polygons described"), Figure("bands", "Bands of the raster")),
    ),
    Job(
        "sitegrid",
        "Make a site grid",
        _LEARN,
        """Lays a grid of 8 m sites over imagery, for quick labelling.

        Save it to a file, then label it with <i>Raster ▸ DRF Structures ▸ Paint sites</i>. The field <b>label</b>
        is 0 for background, 1 for a site that touches a building and 2 for another structure. <i>Train a model</i>
        takes the grid, and ignores sites that have no label yet.

        A model can fill the grid in, so that you only correct it. To view or correct a chip's label or prediction
        file, give the chip as the orthophoto and the file under the advanced parameters.
        """,
        (
            RASTER,
            AREA,
            EXTENT,
            PREFILL,
            replace(MODEL, advanced=True),
            Option(
                "label_file",
                Kind.FILE,
                "Label file of a chip",
                "NNN.txt or predictedNNN.txt.",
                endings=(".txt",),
                advanced=True,
            ),
            *_READING,
            WORKERS,
            replace(_LAYER_OUTPUT, title="Sites"),
        ),
        (Figure("count", "Sites"),),
    ),
    Job(
        "exportchips",
        "Export training chips",
        _LEARN,
        """Cuts random chips of 256 × 256 pixels at 0.5 m, each with a text file of its 16 × 16 site labels.

        <code>drf train-chips</code> reads the folder. A site is 1 if it touches a structure, and 0 if not. A site
        grid's other structures stay 2.

        All structures in the area must be labelled. From a site grid, chips are cut only where every site is.
        """,
        (
            RASTER,
            LABELS,
            replace(AREA, title="Fully labelled area", help="By default the whole raster."),
            CHIP_COUNT,
            Option("rotate", Kind.SWITCH, "Rotate at random", "Each chip gets an angle of its own.", False),
            FIELD,
            POSITIVE,
            SEED,
            *_READING,
            _FOLDER_OUTPUT,
        ),
        (Figure("count", "Chips written"),),
    ),
    Job(
        "train_chips",
        "Train on chips",
        None,
        "Learns from a folder of labelled chips.",
        (_CHIPS, _MODEL_OUTPUT, CHIP_POSITIVE, CHIP_METHOD, *_RECIPE, WORKERS, _REPORT),
        _TRAINING_FIGURES,
    ),
    Job(
        "label_chips",
        "Label chips",
        None,
        "Writes predictedNNN.txt for each chip in a folder.",
        (
            _CHIPS,
            replace(_FOLDER_OUTPUT, title="Predictions"),
            replace(MODEL, help="A .drf file.", required=True),
            THRESHOLD,
            WORKERS,
        ),
        (Figure("count", "Chips labelled"),),
    ),
)
JOBS = {job.name: job for job in _JOBS}
