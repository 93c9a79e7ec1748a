"""What can be asked for. An incident is named by the start of its ID, and a device by name, address, MAC or id.

Times are seconds since 1970.
"""

from typing import Annotated, Any

import msgspec

Text = Annotated[str, msgspec.Meta(max_length=1000)]
Word = Annotated[str, msgspec.Meta(max_length=63)]
Moment = Annotated[float, msgspec.Meta(ge=0, le=1e11)]


class _Action(msgspec.Struct, tag_field="action", kw_only=True, forbid_unknown_fields=True):
    note: Text = ""


class Ack(_Action, tag="ack"):
    incident: str
    false_alarm: bool = False


class Note(_Action, tag="note"):
    """Add a note to an incident, and change nothing else."""

    incident: str


class Running(_Action, tag="running"):
    """The controller that an incident left stopped runs again. A start at its own panel shows on no wire."""

    incident: str


class Mute(_Action, tag="mute"):
    incident: str
    until: Moment | None = None  # None is for good


class Maintenance(_Action, tag="maintenance"):
    controllers: Annotated[list[str], msgspec.Meta(min_length=1, max_length=256)]
    machine: str
    until: Moment
    starts: Moment | None = None  # None is now


class Changes(_Action):
    """The pending changes of one incident, of one device, or with one number."""

    incident: str | None = None
    device: str | None = None
    change: int | None = None
    only: str | None = None  # a service, such as tcp/443


class Accept(Changes, tag="accept"):
    until: Moment | None = None  # for a guest


class Dismiss(Changes, tag="dismiss"):
    pass


class AcceptRule(_Action, tag="accept_rule"):
    number: int
    expires: str | None = None


class Relearn(_Action, tag="relearn"):
    device: str | None  # None is the whole site
    seconds: Moment | None = None


class Patch(msgspec.Struct, array_like=True):
    """A row of `habits` or `changes`, before and after. A row that is not there is an empty list."""

    table: str
    key: str
    before: list[Any]
    after: list[Any]


class Teach(_Action, tag="teach"):
    """A change to the baseline that a command has worked out from captures."""

    baseline: str  # its id
    summary: str
    patches: list[Patch]


class DeviceEdit(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """None leaves a field as it is, and an empty text takes back what was given before."""

    device: str
    name: Word | None = None
    kind: Word | None = None
    zone: Word | None = None
    owner: Word | None = None
    critical: bool | None = None
    retired: bool | None = None
    place: str = ""  # such as "row 7", to open a refusal with


class EditDevices(_Action, tag="device"):
    """All of the edits, or if one is refused none."""

    edits: Annotated[list[DeviceEdit], msgspec.Meta(min_length=1, max_length=10_000)]


class AddModel(_Action, tag="add_model"):
    name: Annotated[str, msgspec.Meta(pattern=r"(?a)^[\w+@-]{1,100}\Z")]  # under `models/` in the state
    shadow: bool = False


class Promote(_Action, tag="promote"):
    pass


class Rollback(_Action, tag="rollback"):
    pass


class Undo(_Action, tag="undo"):
    decision: int


ModelAction = AddModel | Promote | Rollback
BaselineAction = Accept | Dismiss | AcceptRule | Relearn | Teach
Action = ModelAction | BaselineAction | Ack | Note | Running | Mute | Maintenance | EditDevices | Undo
