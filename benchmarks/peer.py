"""Score the locally trained U-Net as rival plugins run one: threshold, then polygons. Needs the `train` extra."""

import torch

from drf import api
from drf.geometry.tables import Table
from drf.geometry.windows import Window
from drf.imagery.ortho import Ortho
from drf.io.drivers import write_tables
from drf.network.architecture import SITE
from drf.outlines.objects import outline_regions
from training.fit import build
from training.teach import unet_outputs

from .common import DATA, KNOWN, NEW, WORK, score
from .footprints import report

if __name__ == "__main__":
    model, scores = build("unet", "peer").eval(), {}
    for scene in KNOWN + NEW:
        ortho = Ortho(api.open_raster(DATA / "test" / scene / "ortho.tif"), 0.5)
        picture = ortho.read(window := Window.around(ortho.region, SITE))
        log_odds = torch.from_numpy(unet_outputs(model, picture.pixels)[None, None, ..., 0].copy())
        found = (
            torch.nn.functional.interpolate(log_odds, scale_factor=SITE, mode="bilinear")[0, 0].numpy() > 0
        ) & picture.valid
        polygons = ortho.to_crs(outline_regions(found - 1, window, 1)[0])
        write_tables(WORK / "peer.gpkg", [Table(polygons, {})], ortho.crs)
        scores[scene] = score(scene, WORK / "peer.gpkg")
    report("U-Net, locally trained", scores)
