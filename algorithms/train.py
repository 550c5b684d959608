from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterFileDestination

from ..drf import choices
from . import parameters as p
from .base import LEARN, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Train(Algorithm):
    """Learns your region, or another target such as greenhouses, from polygons that you have drawn.

    It takes about a minute. Save the model to a file, and give it to <i>Detect buildings</i> as <i>Your own model</i>.

    It learns best from an <b>area</b> in which every structure is labelled. Without an area, a scattered few
    labels will do, and buildings without a label are not taken for background. A grid from <i>Make a site
    grid</i> serves as labels too.

    The report gives the scores before and after, on ground that was kept out of the training.
    """

    TITLE, GROUP = "Train a model", LEARN

    def declare(self) -> list[Any]:
        return [
            p.raster(),
            p.polygons("LABELS", "Labels", "Outlines of the structures, or a site grid. Any CRS will do."),
            p.polygons("AREA", "Fully labelled area", "Within it, all without a label is background.", optional=True),
            *p.advanced(
                *p.which_labels(),
                p.choice(
                    "METHOD", "Method", choices.METHODS, "network is more accurate. descriptors is the papers' model."
                ),
                p.number("STEPS", "Network steps", choices.TRAINING_STEPS, 1, "More helps with many labels.", True),
                p.model_file("START", "Network model to start from", "By default the footprints preset."),
                *p.describing(choices.GENERAL_DESCRIPTORS),
                p.choice("BASIS", "Basis of descriptor potentials", choices.BASES, "linear needs fewer labels."),
                p.seed(),
            ),
            *p.reading(),
            QgsProcessingParameterFileDestination("OUTPUT", "Model", p.MODEL_FILES),
            p.report_output("Training report"),
            *p.figures(IOU_BEFORE="Held-out IoU before", IOU="Held-out IoU after"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.train import Recipe, publish, train

        recipe = Recipe(
            method=call.text("METHOD"),
            seed=call.value("SEED"),
            steps=call.value("STEPS"),
            start=call.text("START") or None,
            descriptors=call.names("DESCRIPTORS"),
            support=call.text("SUPPORT"),
            site_size=call.value("SITE_SIZE"),
            stride=call.value("STRIDE"),
            basis=call.text("BASIS"),
            near_infrared=call.value("NEAR_INFRARED"),
        )
        labels, area = call.labels(), call.optional_shapes("AREA")
        source = call.source("INPUT", [area] if area else [], near=labels.shapes)
        trained = train(source, labels, area, recipe, call.workers, call.progress)
        data = f"{source.facts.name} and {labels.shapes.name}"
        return publish(trained, call.files["OUTPUT"], call.files.get("REPORT"), data)
