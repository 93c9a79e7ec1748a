"""An HTTP server and a mail server that keep what they are sent, on loopback or on a test host."""

import contextlib
import email
import email.policy
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

from tests.support.ports import free_port


class Webhook(HTTPServer):
    """Made inside `host.entered()`, it listens on that host."""

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.port, self.status = self.server_port, 200
        self.posts, self.times, self.headers = [], [], []
        self.refuses, self.refused = lambda post: False, 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def url(self, scheme="json", path="t0ps3cret"):
        return f"{scheme}://{self.server_address[0]}:{self.port}/{path}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        if self.server.refuses(json.loads(body)):
            status, self.server.refused = 400, self.server.refused + 1
        if status == 200:
            self.server.headers.append(self.headers)
            self.server.times.append(time.time())
            self.server.posts.append(json.loads(body))
        self.send_response(status)
        self.end_headers()

    def do_GET(self):
        self.server.times.append(time.time())
        self.server.posts.append(self.path)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox(contextlib.AbstractContextManager):
    def __init__(self):
        self.port = free_port()
        self.mails = []
        self._server = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="mail.test")
        self._server.start()

    def url(self):
        return f"mailto://127.0.0.1:{self.port}?from=sensor@plant.test&to=operator@plant.test"

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __exit__(self, *_):
        self._server.stop()
