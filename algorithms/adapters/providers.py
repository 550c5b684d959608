"""Copies of a layer's data provider, for reading on several threads at once."""

import threading
from collections.abc import Callable
from typing import TypeVar

from qgis.core import QgsProviderRegistry, QgsRasterBlockFeedback, QgsRasterDataProvider, QgsRasterLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QFileInfo, QThread

from ...drf.imagery.source import CACHE_BYTES

Result = TypeVar("Result")

#: GDAL decodes these only from the top, so reopening one would start it over.
_SEQUENTIAL = (".jpg", ".jpeg", ".png", ".gif")
#: Opening a VRT takes as long as its list of sheets, so a long one is reopened less often: only after this many bytes
#: of pixels for each byte of the VRT file. Set by judgement.
_PIXEL_BYTES_PER_VRT_BYTE = 15


def block_feedback() -> QgsRasterBlockFeedback:
    """Return a feedback object that a provider's downloader can let go of without the GIL.

    Until its first disconnection, PyQt takes the GIL to look for an override of `disconnectNotify`. Qt calls that under
    a lock for which the GIL's holder may be waiting, and QGIS would freeze.
    """
    feedback = QgsRasterBlockFeedback()
    feedback.canceled.disconnect(feedback.canceled.connect(feedback.cancel))
    return feedback


class _Copy:
    """A copy of a provider. Between uses it belongs to no thread, so that any can take it."""

    def __init__(self, provider: QgsRasterDataProvider) -> None:
        self.provider = provider
        self.bytes_read = 0
        if not sip.isdeleted(provider):
            provider.moveToThread(None)

    def __enter__(self) -> QgsRasterDataProvider:
        self.provider.moveToThread(QThread.currentThread())
        return self.provider

    def __exit__(self, *_: object) -> None:
        self.provider.moveToThread(None)

    def __del__(self) -> None:
        # PyQt leaves another thread's object to that thread's event loop, and the file would stay open.
        if not sip.isdeleted(self.provider):
            self.provider.moveToThread(QThread.currentThread())


class Providers:
    """A pool of copies of a layer's provider. Create it on the layer's own thread.

    QGIS lets GDAL's block cache grow to a twentieth of all memory, and lowering that limit can damage rasters that
    other tasks are writing. So after each `CACHE_BYTES` a copy reopens its file, which drops it from the cache.
    """

    def __init__(self, layer: QgsRasterLayer) -> None:
        self._original = layer.dataProvider().clone()
        self._uri = layer.dataProvider().dataSourceUri()
        # Clones can share the layer's dataset, which is not ours to close. GDAL's PostGIS driver needs that sharing.
        self._own_files = layer.providerType() == "gdal" and not self._uri.startswith("PG:")
        self._reopens = self._own_files and not self._uri.lower().endswith(_SEQUENTIAL)
        vrt_bytes = QFileInfo(self._uri).size() if self._uri.lower().endswith(".vrt") else 0
        self._reopen_after_bytes = max(CACHE_BYTES, _PIXEL_BYTES_PER_VRT_BYTE * vrt_bytes)
        self._idle: list[_Copy] = []
        self._lock = threading.Lock()

    def use(self, work: Callable[[QgsRasterDataProvider], Result], size: int = 0) -> Result:
        """Call `work` with a provider that no other thread is using. It will decode about `size` bytes."""
        with self._lock:
            copy = self._idle.pop() if self._idle else self._new()
        try:
            return self._use(copy, work, size)
        except RuntimeError:
            # PyQt can take a new provider for an earlier, deleted one at the same address. Only that is tried again.
            if not sip.isdeleted(copy.provider):
                raise
        with self._lock:
            copy = self._new()
        return self._use(copy, work, size)

    def _new(self) -> _Copy:
        registry = QgsProviderRegistry.instance()
        return _Copy(registry.createProvider("gdal", self._uri) if self._own_files else self._original.clone())

    def _use(self, copy: _Copy, work: Callable[[QgsRasterDataProvider], Result], size: int) -> Result:
        with copy as provider:
            if self._reopens and copy.bytes_read and copy.bytes_read + size > self._reopen_after_bytes:
                with self._lock:
                    provider.reloadData()
                copy.bytes_read = 0
            # The engine decides what no-data means, and wants the pixels as they are stored.
            provider.enableProviderResampling(False)
            for band in range(1, provider.bandCount() + 1):
                provider.setUserNoDataValue(band, [])
                provider.setUseSourceNoDataValue(band, False)
            result = work(provider)
        copy.bytes_read += size
        self._idle.append(copy)
        return result
