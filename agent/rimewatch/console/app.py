"""Puts the Flask application together."""

import hashlib
from pathlib import Path

from flask import Flask, Response, jsonify, make_response, render_template, request
from werkzeug.exceptions import HTTPException

from rimewatch import views
from rimewatch.console import actions, login, pages
from rimewatch.console.context import Console
from rimewatch.console.guards import Guards, add_headers
from rimewatch.errors import InputError
from rimewatch.views.console import templating
from rimewatch.views.console.site import NotFound

VIEWS = Path(views.__file__).parent
MAX_FORM_BYTES = 16 << 10
MAX_UPLOAD_BYTES = 1 << 20
STATIC_AGE_S = 365 * 86400  # their addresses change with their content
TITLES = {
    400: "That did not work",
    403: "Not allowed",
    404: "Not found",
    413: "Too large",
    421: "Wrong address",
    500: "Something went wrong",
}


def create_app(console: Console, guards: Guards) -> Flask:
    app = Flask("rimewatch", static_folder=VIEWS / "static", template_folder=VIEWS / "templates", root_path=str(VIEWS))
    app.extensions["rimewatch"] = console
    app.config.update(MAX_CONTENT_LENGTH=MAX_FORM_BYTES, SEND_FILE_MAX_AGE_DEFAULT=STATIC_AGE_S)
    templating.configure(app.jinja_env)
    app.wsgi_app = guards.behind_proxy(app.wsgi_app)  # type: ignore[assignment]
    for check in (_allow_upload, guards.check, login.require_user):
        app.before_request(check)
    app.after_request(add_headers)
    for part in (login, pages, actions):
        app.register_blueprint(part.routes)
    if console.watch:
        from rimewatch.console import fleet

        app.register_blueprint(fleet.routes)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(InputError, _refusal)
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sorted((VIEWS / "static").iterdir())))).hexdigest()[:8]
    app.url_defaults(lambda endpoint, values: values.update(v=digest) if endpoint == "static" else None)
    return app


def _allow_upload() -> None:
    if request.endpoint == "actions.import_assets":
        request.max_content_length = MAX_UPLOAD_BYTES


def _refusal(error: HTTPException | InputError) -> Response:
    if isinstance(error, HTTPException):
        status, text = error.code or 500, error.description or ""
    else:
        status, text = 404 if isinstance(error, NotFound) else 400, str(error)
    if status == 500:
        text = "This is a fault in the console. `journalctl -u rimewatch-console` has the details."
    if status == 404 and request.url_rule is None:
        text = "The console has no such page."
    if status == 413:
        text = "A file may have up to 1 MB, and a form 16 kB."
    if request.path.startswith(login.API):
        return make_response(jsonify(error=text), status, {"WWW-Authenticate": "Bearer"} if status == 401 else {})
    return make_response(
        render_template("console/refusal.html", title=TITLES.get(status, TITLES[400]), text=text), status
    )
