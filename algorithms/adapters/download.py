"""Fetching the encoder's weights through QGIS's network stack, which knows the user's proxy."""

import os
from pathlib import Path

from qgis.core import QgsApplication, QgsFileDownloader
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEventLoop, QTimer, QUrl

from ...drf.encoder import weights
from ...drf.output.publication import staged_file
from ...drf.progress import Progress

#: How often progress is reported, and so how soon a cancel is noticed.
_REPORT_MS = 100


def _download(url: str, path: Path, progress: Progress) -> None:
    errors: list[str] = []
    exited: list[bool] = []
    downloader = QgsFileDownloader(QUrl(url), str(path), delayStart=True)
    downloader.downloadError.connect(errors.extend)
    downloader.downloadExited.connect(lambda: exited.append(True))
    downloader.startDownload()
    loop = QEventLoop()
    timer = QTimer()
    timer.timeout.connect(loop.quit)
    timer.start(_REPORT_MS)
    try:
        # Progress is reported between turns of the loop, since an exception in a Qt slot would not reach the job.
        while not exited:
            loop.exec()
            progress.report(min(1, path.stat().st_size / weights.BYTES) if path.exists() else 0)
    finally:
        if not sip.isdeleted(downloader):
            sip.delete(downloader)  # which stops the transfer and closes the file
    if errors:
        raise weights.download_error(" ".join(errors))


def fetch_encoder(progress: Progress) -> Path:
    """See `drf.encoder.weights.Fetch`. The file is kept in the QGIS profile."""
    path = Path(QgsApplication.qgisSettingsDirPath(), "drf_structures", weights.REVISION, weights.FILE)
    if not path.exists():
        weights.announce_download(progress)
        with staged_file(path) as draft:
            _download(weights.url(os.environ.get("HF_ENDPOINT") or weights.HUB), draft, progress)
    return path
