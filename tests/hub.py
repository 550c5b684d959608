"""A stand-in for the hub on this machine, and the real encoder's weights where they can be had."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from drf.encoder import weights
from drf.errors import DrfError
from drf.io.hub import fetch_encoder
from drf.progress import SILENT

FAULTS = ("refused", "cut short", "altered")


def real_weights():
    try:
        return weights.find_weights(fetch_encoder, SILENT)
    except DrfError as error:
        pytest.skip(f"The encoder cannot be had: {error}")


@contextmanager
def hub(content, fault=None):
    """Yield the address of a server that gives `content` for any file, and the list of its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.command, self.path))
            self.send_response(403 if fault == "refused" else 200)
            self.send_header("Content-Length", "0" if fault == "refused" else str(len(content)))
            self.send_header("ETag", f'"{weights.SHA256}"')
            self.send_header("X-Repo-Commit", weights.REVISION)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            # A client that resumes gets no further.
            start = b"" if "Range" in self.headers else content[:500_000]
            body = {"refused": b"", "cut short": start, "altered": content[:-1] + bytes([content[-1] ^ 1])}
            try:
                self.wfile.write(body.get(fault, content))
            except ConnectionError:  # the client has cancelled
                return

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def large_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size > 10**6]
