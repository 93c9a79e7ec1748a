"""What the industrial parsers have in common to say: classes of request, and events. `src` is always the client."""

from enum import IntEnum
from typing import NamedTuple

from rimewatch.meter.layout import AppEvent


class Effect(IntEnum):
    ROUTINE = 0  # keeps a session going or sets a clock
    READ = 1
    SUBSCRIBE = 2  # to everything that matches a wildcard
    PUBLISH = 3  # a write whose rate says nothing: a bridge that restarts publishes all it knows
    WRITE = 4
    SWITCH = 5  # a write to one bit, which may be an output or a flag
    OPERATE = 6  # a write that the protocol reserves for breakers and relays
    PROGRAM = 7
    CONTROL = 8


class Function(NamedTuple):
    effect: Effect
    name: str  # in the specification
    action: str = ""  # completes "told the controller to". A `{}` stands for the target.
    is_setting: bool = False  # of the class PROGRAM, but it changes how the device is set up


class Request(AppEvent):
    """A request that is news: any command, or the first in a while to read a device or to write to an area."""

    protocol: str
    function: Function
    target: str  # "holding register 140"
    area: str  # "holding register 100-199"
    writes: int  # by this client to this device, in this minute or the one before, whichever had more
    key: int  # of its Answer, or 0 if none is due
    via: str = ""  # the address of whoever passed it on in the client's name


class Answer(AppEvent):
    key: int
    accepted: bool


class Probing(AppEvent):
    """A client's run of requests that it never made before. Each count is by function, unit, address and output."""

    protocol: str
    failed: tuple[int, int, int, int]  # refused or unanswered. Outputs all count here.
    found: tuple[int, int, int, int]
    revisited: int  # how many of the failed it has come back to, as a poller does
    answers: bool  # the sensor has seen the device answer this client
    polls: bool  # the client reads the device again and again, as an HMI does


class Identity(AppEvent):
    """What a device says that it is. `src` is the device here. What it left out is empty."""

    protocol: str
    maker: str
    model: str
    firmware: str
    is_module: bool  # it may speak of a network card, and not of the controller in the same rack


class Overload(AppEvent):
    """Requests that were news had to be left out in this second."""

    protocol: str


class Sign(IntEnum):
    """Why a stream of GOOSE messages seems to have a second publisher."""

    TWO_STREAMS = 0  # a sequence of messages went on after another had taken its place
    WENT_BACK = 1  # its counters, to other values, with no pause for a restart
    SAME_STATE = 2  # settled values changed, and the number of the state did not
    NEW_SENDER = 3  # another MAC took over without a pause


class Rivalry(AppEvent):
    """`src` is the MAC that is new to the stream, or else the one under which all its messages came."""

    stream: str
    sign: Sign
    publisher: int  # the MAC that it first came from
    disagree: bool  # the two give different values


EVENTS = (Request, Answer, Probing, Identity, Overload, Rivalry)
