"""nginx, and a device's own login pages."""

import base64
import contextlib
import hashlib
import http.client
import http.server
import random
import secrets
import threading
import urllib.parse
import urllib.request

from tests.lab.sandbox import PASSWORD, USER
from tests.lab.scene import require
from tests.lab.services.base import TIMEOUT, Door
from tests.support.netns import run

PAGES = {"status.json": 180, "index.html": 2_400, "icon.png": 900, "style.css": 7_000, "app.js": 30_000}
LARGE_PAGE = "manual.pdf"
NGINX = """
daemon off; master_process off; pid {folder}/{name}.pid; error_log stderr;
worker_rlimit_nofile 8192;
events {{ worker_connections {capacity}; }}
http {{
    access_log off; keepalive_timeout 600; keepalive_requests {keepalive_requests};
    client_header_timeout {patience}; client_body_timeout {patience};
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen [::]:{port} ipv6only=off; root {folder};
        location /admin/ {{ alias {folder}/; auth_basic panel; auth_basic_user_file {folder}/htpasswd; }}
        location /upload {{ proxy_pass http://127.0.0.1:{port}/accepted; }}
        location /accepted {{ return 200 "stored"; }}
    }}
}}
"""


class Http(Door):
    usual_port = 80

    def session(self, address=None):
        return contextlib.closing(http.client.HTTPConnection(address or self.address, self.port, timeout=TIMEOUT))

    def request(self, session, path, body=None, headers=()):
        headers = {"User-Agent": "panel/2.1", "Accept": "*/*", **dict(headers)}
        session.request("POST" if body else "GET", f"/{path}", body, headers)
        response = session.getresponse()
        response.read()
        return response.status


class Nginx(Http):
    refusal = 'user "'

    def command(self):
        for page, size in (PAGES | {LARGE_PAGE: 400_000}).items():
            self.scene.write(page, "x" * round(size * self.scene.rng.uniform(0.5, 2)))
        self.scene.write("htpasswd", f"{USER}:{{PLAIN}}{PASSWORD}\n")
        settings = {
            "capacity": self.scene.pick("capacity", 512, 1024, 4096),
            "patience": self.scene.pick("patience", 60, 300),
            "keepalive_requests": self.scene.pick("keepalive_requests", 100, 1000, 100_000),
        }
        text = NGINX.format(folder=self.scene.folder, name=self.name, port=self.port, **settings)
        return ["nginx", "-e", "stderr", "-c", self.configure(text)]

    def get(self, session, page):
        require(self.request(session, page) == 200, f"{page} is served")

    def fetch(self, *pages, address=None):
        with self.session(address) as session:
            for page in pages:
                self.get(session, page)

    def visit(self):
        self.fetch(*random.sample(sorted(PAGES), random.randint(1, 3)))

    def login(self, password, user=USER):
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        with self.session() as session:
            return self.request(session, "admin/status.json", headers={"Authorization": f"Basic {token}"}) == 200

    def poll_when_challenged(self):
        run(
            "curl",
            "-sf",
            "--anyauth",
            "-u",
            f"{USER}:{PASSWORD}",
            f"http://{self.address}:{self.port}/admin/status.json",
        )


class Panel(Http):
    """A login form, and digest authentication, which nginx lacks."""

    refusal = "refused"

    def start(self):
        with self.host.entered():
            server = http.server.ThreadingHTTPServer((self.address, self.port), PanelPages)
        server.log = self.scene.write(self.name, "")
        server.refusal_status = self.scene.pick("form_refusal", 200, 200, 403)
        self.scene.callback(server.server_close)
        self.scene.callback(server.shutdown)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def login(self, password, user=USER):
        form = urllib.parse.urlencode({"user": user, "password": password})
        with self.session() as session:
            self.request(session, "login")
            return self.request(session, "login", form, {"Content-Type": "application/x-www-form-urlencoded"}) == 302

    def poll_with_digest(self):
        run("curl", "-sf", "--digest", "-u", f"{USER}:{PASSWORD}", f"http://{self.address}:{self.port}/snapshot")


class PanelPages(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # a reply goes out in one piece
    form = "<form method=post><input name=user><input name=password type=password></form>" + "<br>" * 150

    def do_GET(self):
        if self.path != "/snapshot":
            self.reply(200, self.form)
        elif self.has_valid_digest():
            self.reply(200, "x" * random.randint(300, 3000))
        else:
            self.reply(
                401, "Unauthorized", {"WWW-Authenticate": f'Digest realm="panel", nonce="{secrets.token_hex()}"'}
            )

    def do_POST(self):
        fields = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if fields == {"user": USER, "password": PASSWORD}:
            self.reply(302, "", {"Location": "/home", "Set-Cookie": f"session={secrets.token_hex(16)}"})
        else:
            with open(self.server.log, "a") as log:
                print("refused", file=log)
            self.reply(self.server.refusal_status, "<p>Invalid user or password</p>" + self.form)

    def has_valid_digest(self):
        offered = self.headers.get("Authorization", "").removeprefix("Digest ")
        fields = urllib.request.parse_keqv_list(urllib.request.parse_http_list(offered))
        expected = _md5(_md5(USER, "panel", PASSWORD), fields.get("nonce", ""), _md5("GET", self.path))
        return fields.get("response") == expected

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", "Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Only refusals are logged."""


def _md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()
