"""The routes that decide something. Each turns a form into an action, and hands it over as a command would."""

import time

from flask import Blueprint, g, jsonify, redirect, request
from werkzeug.wrappers import Response

from rimewatch import times
from rimewatch.console import deciding
from rimewatch.console.context import Notice, console
from rimewatch.console.login import local_path
from rimewatch.console.pages import looking
from rimewatch.daemon import control
from rimewatch.decisions import actions
from rimewatch.errors import InputError
from rimewatch.store import queries
from rimewatch.store.queries import Decision
from rimewatch.text import counted
from rimewatch.views import assets, titles
from rimewatch.views.console.site import PAGE_ROWS, summary_of
from rimewatch.views.console.templating import sentence

routes = Blueprint("actions", __name__)

MAX_LINES = 8


def _field(name: str) -> str:
    return request.form.get(name, "").strip()


def _until() -> float | None:
    return times.until(_field("until")) if _field("until") else None


def go_back(notice: Notice | None) -> Response:
    """Return to the page of the form. A preview is for the script to show in the form itself."""
    if notice and "preview" in request.form:
        return jsonify(text=sentence(notice.text), lines=notice.lines, ok=notice.ok)
    if notice:
        console().notices.put(g.session, notice)
    return redirect(local_path(_field("back")), 303)


def _decide_all(asked: list[actions.Action]) -> list[Decision]:
    preview = "preview" in request.form
    with console().deciding:
        decisions = deciding.decide(console().places, asked, g.user.name, preview=preview)
    if not preview:
        console().forget_status()
    return decisions


def _decide(action: actions.Action) -> Notice:
    [decision] = _decide_all([action])
    rest = [f"and {len(decision.lines) - MAX_LINES:,} more"] * (len(decision.lines) > MAX_LINES)
    text = "Done: " * ("preview" not in request.form) + summary_of(decision)
    return Notice(text, (*decision.lines[:MAX_LINES], *rest), undo=None if decision.undoes else decision.id)


@routes.errorhandler(InputError)
def refused(error: InputError) -> Response:
    return go_back(Notice(str(error), ok=False))


@routes.post("/incidents/<id>/ack")
def ack(id: str) -> Response:
    return go_back(_decide(actions.Ack(id, false_alarm="false_alarm" in request.form, note=_field("note"))))


@routes.post("/incidents/ack")
def ack_several() -> Response:
    ids = request.form.getlist("incident")[:PAGE_ROWS]
    _decide_all([actions.Ack(id) for id in ids])
    return go_back(Notice(f"Marked {counted(len(ids), 'incident')} as handled. Each can be undone under Decisions."))


@routes.post("/incidents/<id>/note")
def note(id: str) -> Response:
    return go_back(_decide(actions.Note(id, note=_field("note"))))


@routes.post("/incidents/<id>/running")
def running(id: str) -> Response:
    return go_back(_decide(actions.Running(id)))


@routes.post("/incidents/<id>/mute")
def mute(id: str) -> Response:
    return go_back(_decide(actions.Mute(id, _until(), note=_field("note"))))


@routes.post("/incidents/<id>/accept")
def accept(id: str) -> Response:
    return go_back(_decide(actions.Accept(incident=id, until=_until(), note=_field("note"))))


@routes.post("/changes/<int:number>/accept")
def accept_change(number: int) -> Response:
    return go_back(_decide(actions.Accept(change=number)))


@routes.post("/changes/<int:number>/dismiss")
def dismiss_change(number: int) -> Response:
    return go_back(_decide(actions.Dismiss(change=number)))


@routes.post("/proposals/<int:number>/accept")
def accept_rule(number: int) -> Response:
    return go_back(_decide(actions.AcceptRule(number)))


@routes.post("/decisions/<int:number>/undo")
def undo(number: int) -> Response:
    return go_back(_decide(actions.Undo(number)))


@routes.post("/devices/<id>")
def edit_device(id: str) -> Response:
    """Only what was changed in the form, so that a name or kind that the sensor found is not made the operator's."""
    edit = actions.DeviceEdit(id)
    for name in ("name", "kind", "zone", "owner", "critical", "retired"):
        if f"was_{name}" in request.form and _field(name) != _field(f"was_{name}"):
            setattr(edit, name, bool(_field(name)) if name in ("critical", "retired") else _field(name))
    if edit == actions.DeviceEdit(id):
        return go_back(Notice("Nothing was changed."))
    return go_back(_decide(actions.EditDevices([edit])))


@routes.post("/devices/<id>/keep")
def keep_guest(id: str) -> Response:
    with looking() as site:
        if any(id in (each.device, each.peer) for each in queries.pending(site.db)):
            raise InputError("first accept or dismiss the changes that wait for this device")
    return go_back(_decide(actions.Accept(device=id)))


@routes.post("/devices/<id>/maintenance")
def maintenance(id: str) -> Response:
    if not _field("machine"):
        raise InputError("choose the machine that will do the work")
    starts = times.period(_field("from"), ahead=True).start if _field("from") else None
    until = (starts or time.time()) + times.duration_with_unit(_field("for"))
    return go_back(_decide(actions.Maintenance([id], _field("machine"), until, starts, note=_field("note"))))


@routes.post("/devices.csv")
def import_assets() -> Response:
    if not (file := request.files.get("file")):
        raise InputError("choose a CSV file")
    with looking() as site:
        edited = assets.read(file.read(), list(site.devices.values()))
    notice = _decide(actions.EditDevices(edited.edits)) if edited.edits else Notice("The file changes nothing.")
    return go_back(notice._replace(lines=(*notice.lines, *edited.notes[:MAX_LINES])))


@routes.post("/sensor/test")
def send_test() -> Response:
    with console().deciding:
        results = control.send_test(console().places)
    failed = [sink for sink in results if not (sink["ok"] and sink["sent"])]
    if not results:
        raise InputError("there is nowhere to send it: add a destination under `output` in the configuration")
    if not failed and any(":" in sink["name"] for sink in results):  # not only to this machine's own logs
        console().accounts.take_guide_step("test")
    lines = (
        f"{titles.destination(each['name'])}: {each['error'] or 'no answer in time' if each in failed else 'sent'}"
        for each in results
    )
    text = "The test message did not reach every destination." if failed else "A test message is on its way."
    return go_back(Notice(text, tuple(lines), ok=not failed))


@routes.post("/sensor/promote")
def promote() -> Response:
    return go_back(_decide(actions.Promote(note=_field("note"))))


@routes.post("/sensor/rollback")
def roll_back() -> Response:
    return go_back(_decide(actions.Rollback(note=_field("note"))))


@routes.post("/guide/hide")
def hide_guide() -> Response:
    console().accounts.take_guide_step("hide")
    return go_back(None)
