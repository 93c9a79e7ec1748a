"""The routes for other sites. Only a console whose configuration has `fleet` loads them."""

import logging

from flask import Blueprint, Response, g, jsonify, request
from werkzeug.wrappers import Response as AnyResponse

from rimewatch.console.actions import go_back, refused
from rimewatch.console.context import Notice, console
from rimewatch.console.pages import API, draw
from rimewatch.errors import InputError
from rimewatch.fleet.watch import Watch
from rimewatch.text import printable
from rimewatch.views.console import fleet
from rimewatch.views.console.site import Data

log = logging.getLogger(__name__)
routes = Blueprint("fleet", __name__)


def _watch() -> Watch:
    watch = console().watch
    assert watch
    return watch


def _sites() -> Data:
    return fleet.sites(_watch().fleet, _watch().outputs.health())


@routes.get("/sites")
def sites() -> str:
    return draw("sites", lambda _: _sites())


@routes.get(f"{API}/sites")
def sites_json() -> Response:
    return jsonify(_sites())


@routes.get("/sites/incidents")
def incidents() -> str:
    return draw("site_incidents", lambda _: fleet.incidents(_watch().fleet, request.args))


@routes.get(f"{API}/sites/incidents")
def incidents_json() -> Response:
    return jsonify(fleet.incidents(_watch().fleet, request.args))


@routes.post("/sites/forget")
def forget() -> AnyResponse:
    try:
        with _watch().fleet.lock:
            name = _watch().fleet.forget(request.form.get("site", ""))
    except InputError as error:
        return refused(error)
    log.info("%s forgot the site %s", g.user.name, printable(name))
    return go_back(Notice(f"Forgot {name.replace('`', '')}. It will be listed again if it speaks."))
