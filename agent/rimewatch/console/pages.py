"""The routes that show something. Each page is also JSON under /api/v1."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from flask import Blueprint, Response, abort, g, jsonify, make_response, render_template, request, send_file

from rimewatch.console.context import console
from rimewatch.console.login import require_operator
from rimewatch.daemon import heap
from rimewatch.store import queries
from rimewatch.views import assets
from rimewatch.views.console import decisions, devices, home, incidents, links, sensor
from rimewatch.views.console.site import Data, Query, Site, opened
from rimewatch.views.console.templating import with_query

routes = Blueprint("pages", __name__)

API = "/api/v1"
WITH_TRAFFIC = ("home", "incident", "device", "map")


def _incident(site: Site, query: Query, id: str) -> Data:
    return incidents.page(site, query, id, console().evidence)


PAGES: dict[str, tuple[str, Callable[..., Data]]] = {  # by the name of its template
    "home": ("/", home.page),
    "incidents": ("/incidents", incidents.listing),
    "incident": ("/incidents/<id>", _incident),
    "devices": ("/devices", devices.listing),
    "device": ("/devices/<id>", devices.page),
    "map": ("/map", links.page),
    "decisions": ("/decisions", decisions.page),
    "sensor": ("/sensor", sensor.page),
}


@contextlib.contextmanager
def looking() -> Iterator[Site]:
    """The site as it is now, for one request at a time."""
    live = console().status()
    with console().drawing:
        with opened(console().places.state) as db:
            yield Site(db, live)
        heap.trim()


def _revision(site: Site) -> str:
    return f"{queries.revision(site.db)}-{site.running:d}-{len(site.troubles)}-{len(site.devices)}"


def _as_page(name: str, **ids: str) -> str:
    is_redraw = "X-Redraw" in request.headers
    notice = None if is_redraw else console().notices.pop(g.session, None)
    if name in WITH_TRAFFIC and not is_redraw:  # a page that is left open must not wear the card
        console().freshen_traffic()
    with looking() as site:
        g.here = request.path + with_query(request.args, edit=None, page=request.args.get("page")).rstrip("?")
        g.frame = site.frame() | {"revision": _revision(site)}
        data = PAGES[name][1](site, request.args, **ids)
        return render_template(f"console/{name}.html", page=data, notice=notice, steps=console().accounts.guide_steps)


def _as_json(name: str, **ids: str) -> Response:
    if name in WITH_TRAFFIC:
        console().freshen_traffic()
    with looking() as site:
        return jsonify(PAGES[name][1](site, request.args, **ids) | {"sensor": site.frame()})


for _name, (_path, _) in PAGES.items():
    routes.add_url_rule(_path, _name, partial(_as_page, _name))
    routes.add_url_rule(API + (_path if _path != "/" else "/home"), f"{_name}_json", partial(_as_json, _name))


@routes.get(f"{API}/pulse")
def pulse() -> Response:
    """What an open page asks every second, to learn whether it is out of date."""
    with looking() as site:
        return jsonify(revision=_revision(site))


@routes.get("/devices.csv")
def asset_list() -> Response:
    with looking() as site:
        response = make_response(assets.export(site.devices.values()))
    response.mimetype = "text/csv"
    response.headers["Content-Disposition"] = "attachment; filename=devices.csv"
    return response


@routes.get("/incidents/<id>/packets")
def packets(id: str) -> Response:
    require_operator()
    with looking() as site:
        path = incidents.evidence_file(site, incidents.find(site, id).id, console().evidence)
    if not path:
        abort(404, "No packets are kept for this incident.")
    response = send_file(path.absolute(), "application/x-pcapng", as_attachment=True, conditional=False)
    response.headers["Cache-Control"] = "no-store"
    return response
