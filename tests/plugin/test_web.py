import io
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from urllib.parse import parse_qsl, urlparse
from uuid import uuid4

import pytest
import shapely
from PIL import Image
from rasterio.transform import from_bounds

from scripts.plugin_zip import NAME
from tests import forms
from tests.helpers import iou, polygons_in

#: rasterio can crash when it warps on many short-lived threads, so one lasting thread draws all tiles.
PAINTER = ThreadPoolExecutor(1)
HALF = 20037508.342789244
EXTENT = "500010,500310,5499690,5499990 [EPSG:32633]"
WMS = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms" xmlns:xlink="http://www.w3.org/1999/xlink">
<Service><Name>WMS</Name></Service><Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP><Get>
<OnlineResource xlink:href="{url}/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>town</Name><Title>town</Title><CRS>EPSG:32633</CRS>
<BoundingBox CRS="EPSG:32633" minx="400000" miny="5400000" maxx="600000" maxy="5600000"/></Layer>
</Capability></WMS_Capabilities>"""
WMTS = """<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1"
version="1.0.0">
<Contents><Layer><ows:Identifier>town</ows:Identifier><Style><ows:Identifier>default</ows:Identifier></Style>
<ows:WGS84BoundingBox>
<ows:LowerCorner>14 49</ows:LowerCorner><ows:UpperCorner>16 50</ows:UpperCorner></ows:WGS84BoundingBox>
<Format>image/png</Format><TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile"
template="{url}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"/></Layer>
<TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>{matrices}</TileMatrixSet>
</Contents></Capabilities>"""
MATRICES = "".join(
    f"<TileMatrix><ows:Identifier>{zoom}</ows:Identifier><ScaleDenominator>{2 * HALF / 256 / 2**zoom / 0.00028}"
    f"</ScaleDenominator><TopLeftCorner>{-HALF} {HALF}</TopLeftCorner>"
    "<TileWidth>256</TileWidth><TileHeight>256</TileHeight>"
    f"<MatrixWidth>{2**zoom}</MatrixWidth><MatrixHeight>{2**zoom}</MatrixHeight></TileMatrix>"
    for zoom in range(15, 21)
)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def picture(self, crs, bounds, width, height):
        place = from_bounds(*bounds, width, height), (height, width)
        pixels = PAINTER.submit(forms.warped, self.server.town, crs, *place).result()[0]
        Image.fromarray(pixels.transpose(1, 2, 0)).save(data := io.BytesIO(), "PNG", compress_level=1)
        return data.getvalue(), "image/png"

    def answer(self):
        server, query = self.server, {key.upper(): value for key, value in parse_qsl(urlparse(self.path).query)}
        if tile := re.search(r"/(\d+)/(\d+)/(\d+)\.png", self.path):
            zoom, column, row = key = tuple(map(int, tile.groups()))
            server.asked[key] += 1
            side = 2 * HALF / 2**zoom
            bounds = (column * side - HALF, HALF - (row + 1) * side, (column + 1) * side - HALF, HALF - row * side)
            return None if server.fails(key, server.asked[key]) else self.picture("EPSG:3857", bounds, 256, 256)
        if query.get("REQUEST") == "GetMap":
            return self.picture(
                "EPSG:32633", map(float, query["BBOX"].split(",")), int(query["WIDTH"]), int(query["HEIGHT"])
            )
        return (WMTS if "WMTS" in self.path else WMS).format(url=server.url, matrices=MATRICES).encode(), "text/xml"

    def do_GET(self):
        if (answer := self.answer()) is None:
            return self.send_error(503)
        self.send_response(200)
        self.send_header("Content-Type", answer[1])
        self.end_headers()
        self.wfile.write(answer[0])


@pytest.fixture
def server(town):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        # QGIS caches tiles by their address.
        server.url = f"http://127.0.0.1:{server.server_port}/{uuid4().hex}"
        server.town, server.asked, server.fails = town, Counter(), lambda tile, attempt: False
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def web_layer(core, server):
    def web_layer(kind="xyz"):
        common = "layers=town&format=image/png"
        address = {
            "xyz": f"type=xyz&zmin=0&zmax=20&url={server.url}/{{z}}/{{x}}/{{y}}.png",
            "wms": f"{common}&styles=&crs=EPSG:32633&url={server.url}/wms",
            "wmts": f"{common}&styles=default&crs=EPSG:3857&tileMatrixSet=web&url={server.url}/WMTSCapabilities.xml",
        }
        return core.QgsRasterLayer(address[kind], "web", "wms")

    return web_layer


@pytest.mark.parametrize("kind", ["xyz", "wmts", "wms"])
def test_web_layers_agree_with_the_file(kind, run, web_layer, server, clean, tmp_path):
    result = run("detect", INPUT=web_layer(kind), EXTENT=EXTENT, OUTPUT=tmp_path / "found.gpkg")
    assert iou(polygons_in(tmp_path / "found.gpkg"), polygons_in(clean), forms.WHOLE.buffer(-10)) > forms.ALIKE
    assert result["UNEXAMINED_M2"] == 0
    assert {zoom for zoom, *_ in server.asked} == (set() if kind == "wms" else {18})


def test_a_tile_that_fails_at_first_is_fetched_again(run, web_layer, server):
    server.fails = lambda tile, attempt: attempt <= 4 and sum(tile) % 3 == 0
    assert run("detect", INPUT=web_layer(), EXTENT=EXTENT, OUTPUT="memory:")["UNEXAMINED_M2"] == 0


def test_ground_that_never_loads_is_reported_as_not_examined(core, run, web_layer, server, tmp_path):
    server.fails = lambda tile, attempt: tile[1] == 141_996
    feedback, outputs = (
        core.QgsProcessingFeedback(),
        {"OUTPUT": tmp_path / "found.gpkg", "UNEXAMINED": tmp_path / "gaps.gpkg"},
    )
    result = run("detect", feedback, INPUT=web_layer(), EXTENT=EXTENT, **outputs)
    gaps = shapely.union_all(polygons_in(tmp_path / "gaps.gpkg"))
    assert result["UNEXAMINED_M2"] == pytest.approx(99 * 300, rel=0.03)
    assert result["UNEXAMINED_M2"] == pytest.approx(gaps.area, rel=0.01)
    assert re.search(r"were not examined.*POLYGON", feedback.textLog())
    assert shapely.area(shapely.intersection(polygons_in(tmp_path / "found.gpkg"), gaps)).sum() < 0.1


def test_web_layers_are_refused_without_an_extent_beyond_the_limit_or_if_nothing_loads(core, run, web_layer, server):
    for extent, message in ((None, "Give an extent"), ("14,16,49,50 [EPSG:4326]", "over the limit of 100 km²")):
        with pytest.raises(core.QgsProcessingException, match=message):
            run("detect", INPUT=web_layer(), EXTENT=extent, OUTPUT="memory:")
    assert not server.asked
    server.fails = lambda tile, attempt: True
    with pytest.raises(core.QgsProcessingException, match="No imagery could be read"):
        run("detect", INPUT=web_layer(), EXTENT=EXTENT, OUTPUT="memory:")


def test_cancelling_does_not_wait_for_a_server_that_hangs(core, run, web_layer, server):
    feedback, released, answered = core.QgsProcessingFeedback(), threading.Event(), []

    def hang(tile, attempt):
        time.sleep(0.2)
        feedback.cancel()
        answered.append(released.wait(30))
        return True

    server.fails = hang
    with pytest.raises(core.QgsProcessingException, match="Cancelled"):
        run("detect", feedback, INPUT=web_layer(), EXTENT=EXTENT, OUTPUT="memory:")
    assert not answered
    released.set()


def test_a_download_ends_without_asking_python_under_a_lock_of_qt(core, web_layer):
    def calls_python(feedback):
        calls, layer = [], web_layer("wms")
        feedback.disconnectNotify = calls.append
        assert layer.dataProvider().block(1, layer.extent(), 64, 64, feedback).isValid()
        return bool(calls)

    assert not calls_python(import_module(f"{NAME}.algorithms.adapters.providers").block_feedback())
    assert calls_python(core.QgsRasterBlockFeedback())


def test_the_other_algorithms_read_web_layers_too(run, web_layer, ortho, truth, tmp_path):
    assert run("audit", INPUT=web_layer(), MAP=truth, EXTENT=EXTENT, OUTPUT="memory:")["NOT_SEEN"] == 0
    assert run("change", BEFORE=web_layer(), AFTER=ortho, EXTENT=EXTENT, OUTPUT="memory:")["DEMOLISHED"] == 0
    assert run("train", INPUT=web_layer(), LABELS=truth, STEPS=2, OUTPUT=tmp_path / "m.drf")["IOU"] > 0.7
    assert run("sitegrid", INPUT=web_layer(), EXTENT=EXTENT, OUTPUT="memory:")["COUNT"] > 1000
