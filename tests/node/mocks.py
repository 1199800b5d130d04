"""Destinations that answer as a test tells them to."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from pynetdicom import AE, build_context, evt

from service.node.delivery.dimse import SENT_CLASSES
from tests.peers import LOOPBACK


@contextmanager
def scripted_pacs(*statuses, classes=SENT_CLASSES):
    """Answers each C-STORE with the next status, and with the last one ever after."""
    pacs = SimpleNamespace(statuses=list(statuses or [0]), offered=[], proposals=[])

    def on_store(event):
        pacs.offered.append(event.dataset)
        return _next(pacs.statuses)

    def on_request(event):
        pacs.proposals.append(event.assoc.requestor.primitive.presentation_context_definition_list)

    server = AE("PACS").start_server(
        (LOOPBACK, 0),
        block=False,
        contexts=[build_context(sop_class) for sop_class in classes],
        evt_handlers=[(evt.EVT_C_STORE, on_store), (evt.EVT_REQUESTED, on_request)],
    )
    pacs.port = server.server_address[1]
    pacs.address = f"PACS@{LOOPBACK}:{pacs.port}"
    try:
        yield pacs
    finally:
        server.shutdown()


@contextmanager
def scripted_web(*statuses, body=b"", headers=(), tls=None):
    web = SimpleNamespace(statuses=list(statuses or [200]), requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            web.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=content))
            self.send_response(_next(web.statuses))
            for header in (*headers, ("Content-Length", len(body))):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def do_OPTIONS(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        web.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{server.server_port}/in"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield web
        finally:
            server.shutdown()


def _next(statuses):
    return statuses.pop(0) if len(statuses) > 1 else statuses[0]
