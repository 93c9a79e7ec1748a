"""The routes that show something. Each page is also JSON under /api/v1."""

import contextlib
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from flask import (
    Blueprint,
    Response,
    abort,
    g,
    jsonify,
    make_response,
    redirect,
    render_template,
    request,
    send_file,
    url_for,
)
from werkzeug.wrappers import Response as AnyResponse

from rimewatch.console.context import console
from rimewatch.console.login import require_operator
from rimewatch.daemon import heap
from rimewatch.store import database, queries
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


def _has_sensor() -> bool:
    """A console that only watches other sites has no pages of its own."""
    return not console().watch or (console().places.state / database.FILE_NAME).exists()


def _frame(site: Site) -> Data:
    """What every page shows around its content."""
    frame = site.frame() | {"revision": _revision(site), "fleet": None, "has_sensor": _has_sensor()}
    if watch := console().watch:
        from rimewatch.views.console import fleet

        frame["fleet"] = fleet.frame(watch.fleet)
    return frame


def _revision(site: Site) -> str:
    """It covers what a page takes from the sensor's status too, which may be some seconds behind the store."""
    models = (f"{each['role']}:{each['label']}" for each in site.status.get("lineup", {}).get("models", ()))
    fleet = watch.fleet.revision if (watch := console().watch) else 0
    parts = queries.revision(site.db), int(site.running), len(site.troubles), len(site.devices), fleet
    return "-".join(map(str, (*parts, zlib.crc32(" ".join(models).encode()))))


def draw(name: str, data_of: Callable[[Site], Data]) -> str:
    """A page in its frame, by the name of its template."""
    notice = None if "X-Redraw" in request.headers else console().notices.pop(g.session, None)
    with looking() as site:
        g.here = request.path + with_query(request.args, edit=None, page=request.args.get("page")).rstrip("?")
        g.frame, steps = _frame(site), console().accounts.guide_steps
        return render_template(f"console/{name}.html", page=data_of(site), notice=notice, steps=steps)


def _as_page(name: str, **ids: str) -> str | AnyResponse:
    if name == "home" and not _has_sensor():
        return redirect(url_for("fleet.sites"), 303)
    if name in WITH_TRAFFIC and "X-Redraw" not in request.headers:  # a page that is left open must not wear the card
        console().freshen_traffic()
    return draw(name, lambda site: PAGES[name][1](site, request.args, **ids))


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
