# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""Counts each client's logins at each service, and tells guesses from one login that is retried."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.accounts import (
    IN_DOUBT,
    NO_LOGIN,
    OFFERS,
    REMEMBERED,
    RETRYING,
    TRYING,
    Account,
    Doubt,
    Sprayer,
)
from cython.cimports.rimewatch.meter.app.logins.login import PERHAPS, SURELY, is_shown, same_user
from cython.cimports.rimewatch.meter.app.parser import PROVEN, Message, Session
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.core.table import PROBATION, Key, Slot, Table
from cython.cimports.rimewatch.meter.core.window import add, renew, retract, total
from cython.cimports.rimewatch.meter.flow.entries import DAY, HOUR, MINUTE

from rimewatch.meter.layout import AppEvent

# A device that retries goes slowly, and offers little each time. A tool makes the most of each connection.
FEW_TRIES = cython.declare(cython.int, 3)
SLOW = cython.declare(int64_t, 7 * SECOND // 2)  # for each of a few tries in a round
VERY_SLOW = cython.declare(int64_t, 10 * SECOND)  # for each of more
STALE_RETRIES = cython.declare(cython.uint, 8)  # a person gives up on one password sooner ...
STALE_AFTER = cython.declare(int64_t, 120 * SECOND)  # ... and a restarting server recovers sooner
REPORT_EVERY = cython.declare(int64_t, 600 * SECOND)
FUMBLES = cython.declare(cython.int, 4)  # failures after which a success is told of
CONVINCING = cython.declare(cython.uint, 10)  # refusals on proven connections, which no forger can add


class Retrying(AppEvent):
    """One login has been refused again and again. `src` is the client."""

    times: int
    seconds: float
    shown: bool  # its password could be seen to stay the same
    verified: bool  # see `Accounts.is_verified`


class LoggedIn(AppEvent):
    """A login succeeded after failures. `src` is the client."""

    tries: int  # that failed at this service
    hosts: int  # others that refused the client on this port
    follows_guesses: bool  # the failures were of different passwords, or too quick for retries
    retries: int  # refusals that were reported as `Retrying`, or 0
    may_be_guessed: bool  # those hid their passwords, and the client was never seen to get in before
    verified: bool


@cython.cfunc
@cython.exceptval(check=False)
def is_to_server(message: cython.pointer[Message]) -> cython.bint:
    packet = message.packet
    return message.from_client if packet.src_port == packet.dst_port else packet.dst_port == message.server_port


@cython.cfunc
@cython.exceptval(check=False)
def key_of(message: cython.pointer[Message]) -> Key:
    packet = message.packet
    key = cython.declare(Key)
    key.ports, key.proto, key.segment = message.server_port, 0, packet.segment
    if is_to_server(message):
        key.a_hi, key.a_lo, key.b_hi, key.b_lo = packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo
    else:
        key.a_hi, key.a_lo, key.b_hi, key.b_lo = packet.dst_hi, packet.dst_lo, packet.src_hi, packet.src_lo
    return key


@cython.cfunc
@cython.exceptval(check=False)
def fetch(table: Table, key: cython.pointer[Key]) -> cython.pointer[Slot]:
    slot: cython.pointer[Slot] = table.find(key)
    if not slot:
        return table.insert(key, PROBATION)
    table.establish(slot)
    return slot


@cython.cfunc
@cython.exceptval(check=False)
def was_tried(account: cython.pointer[Account], credentials: uint32_t) -> cython.bint:
    """Remember credentials, and tell whether they are among the last few."""
    i: cython.int
    for i in range(REMEMBERED):
        if account.credentials[i] == credentials:
            return True
    for i in range(REMEMBERED - 1, 0, -1):
        account.credentials[i] = account.credentials[i - 1]
    account.credentials[0] = credentials
    return False


@cython.cfunc
@cython.exceptval(check=False)
def begin_round(account: cython.pointer[Account], now: int64_t) -> cython.void:
    """Where the password is hidden, a round repeats the last if it keeps a slow pace. A back-off may double that."""
    pause: int64_t = now - account.round_began
    slow: cython.bint = pause >= account.round_tries * (SLOW if account.round_tries <= FEW_TRIES else VERY_SLOW)
    is_second_burst: cython.bint = not account.pause and account.round_tries > 1  # too many to wait for a pace
    account.repeats = slow and (is_second_burst or account.pause // 2 <= pause <= 5 * account.pause // 2)
    account.round_began, account.pause, account.round_tries = now, pause if account.round_began else 0, 0


@cython.cfunc
@cython.exceptval(check=False)
def count_try(account: cython.pointer[Account], message: cython.pointer[Message]) -> cython.void:
    session, now, credentials = message.session, message.packet.time, message.counts.credentials
    was_lost: cython.bint = not credentials and account.was_shown  # the mirror dropped the packet that held them
    account.was_shown = is_shown(credentials)
    repeats: cython.bint = was_lost or was_tried(account, credentials)
    if is_shown(credentials):
        repeats |= credentials == account.believed
        account.guesses += not repeats
    elif not was_lost:
        # What one HTTP connection carries is many logins. What another does is the steps of one.
        if (not session.logs_in or message.counts.status) and now - account.round_began > SECOND:
            if account.round_tries >= FEW_TRIES or now - account.offered_at >= SLOW:
                begin_round(account, now)
            account.guesses += not account.repeats
        account.offered_at = now
        account.round_tries += account.round_tries < 0xFFFF
        repeats = repeats and account.repeats
    session.logs_in = RETRYING if repeats else TRYING
    if repeats:
        return
    add(cython.address(account.tries_1m), MINUTE, now, 1)
    add(cython.address(account.tries_1h), HOUR, now, 1)
    counted: cython.bint = session.tries if session.tries < OFFERS else session.tries % 2  # more are guesses
    renew(cython.address(account.failed_1h), HOUR, account.tried_at if counted else 0, now)
    account.tried_at = now
    session.tries += session.tries < 0xFFFF


@cython.cfunc
@cython.exceptval(check=False)
def is_in_doubt(doubt: cython.pointer[Doubt], now: int64_t) -> cython.bint:
    return doubt.raised_at and now - doubt.raised_at < 2 * DAY and doubt.proven_refusals < CONVINCING


@cython.cfunc
@cython.exceptval(check=False)
def weigh(doubt: cython.pointer[Doubt], message: cython.pointer[Message], is_refusal: cython.bint) -> cython.void:
    if message.session.proof == PROVEN:
        doubt.proven_refusals += is_refusal
        return
    if not doubt.raised_at or message.packet.time - doubt.raised_at >= 2 * DAY:  # for which the longest window counts
        doubt.proven_refusals = 0
    doubt.raised_at = message.packet.time


class Accounts:
    def __init__(self, budget_bytes: float, events: list) -> None:
        self.accounts = Table(cython.sizeof(Account), 0.8 * budget_bytes)
        self.sprayers = Table(cython.sizeof(Sprayer), 0.2 * budget_bytes)
        self.events = events

    def sprayer_of(self, key: Key, create: cython.bint) -> cython.pointer[Sprayer]:
        key.b_hi = key.b_lo = 0
        slot = fetch(self.sprayers, cython.address(key)) if create else self.sprayers.find(cython.address(key))
        return cython.cast(cython.pointer[Sprayer], slot)

    def is_verified(self, session: cython.pointer[Session], key: Key, now: int64_t) -> cython.bint:
        """Whether the client is really at its address, and the failed logins that are counted against it are its own.

        Otherwise a forger could guess in the name of an honest client, whose next real login would earn the ban.
        """
        if session.proof != PROVEN:
            return False
        key.proto = 0
        account = cython.cast(cython.pointer[Account], self.accounts.find(cython.address(key)))
        sprayer: cython.pointer[Sprayer] = self.sprayer_of(key, False)
        if account and is_in_doubt(cython.address(account.doubt), now):
            return False
        return not (sprayer and is_in_doubt(cython.address(sprayer.doubt), now))

    def count(self, message: cython.pointer[Message]) -> cython.int:
        """Take what a parser has said of a login, and clear it from the message."""
        counts = cython.address(message.counts)
        key: Key = key_of(message)
        account = cython.cast(cython.pointer[Account], fetch(self.accounts, cython.address(key)))
        if counts.tried:
            count_try(account, message)
        is_refusal: cython.bint = counts.refused and not counts.accepted and message.session.logs_in != RETRYING
        weigh(cython.address(account.doubt), message, is_refusal)
        if counts.accepted:
            self.accept(account, message)
        elif counts.refused == SURELY:
            self.refuse(account, message)
        elif counts.refused:
            message.session.logs_in = IN_DOUBT
        counts.tried = counts.refused = counts.accepted = False
        return 0

    def refuse(self, account: cython.pointer[Account], message: cython.pointer[Message]) -> cython.int:
        now: int64_t = message.packet.time
        shown: cython.bint = is_shown(message.counts.credentials)
        if message.session.logs_in == IN_DOUBT:
            message.session.logs_in = TRYING if message.session.tries else RETRYING
        if message.session.logs_in == RETRYING:
            if not account.retries:
                account.retrying_since = now
            account.retries += 1
            if account.guesses <= FUMBLES and now - account.tried_at > SECOND:  # it is coming back, not moving on
                self.unlist(account)
            persists: cython.bint = account.retries >= STALE_RETRIES and now - account.retrying_since >= STALE_AFTER
            if persists and now - account.reported_at >= REPORT_EVERY:
                account.reported_at = now
                self.emit(account, message, Retrying, (account.retries, (now - account.retrying_since) / 1e6, shown))
            return 0
        account.retries //= 2  # a late round is no new start, but guesses that now and then repeat never add up
        if account.known or account.retries:
            return 0
        sprayer: cython.pointer[Sprayer] = self.sprayer_of(account.slot.key, True)
        weigh(cython.address(sprayer.doubt), message, True)
        if not account.listed_at:
            account.listed_at, account.paced = now, now - sprayer.listed_at >= MINUTE
            add(cython.address(sprayer.hosts_1h), HOUR, now, 1)
            if account.paced:
                add(cython.address(sprayer.paced_hosts_1d), DAY, now, 1)
                sprayer.listed_at = now
        if not account.guessed_at and account.guesses >= (2 if shown else 3):  # a pace shows only in the third round
            account.guessed_at = now
            add(cython.address(sprayer.guessed_hosts_1h), HOUR, now, 1)
        return 0

    def accept(self, account: cython.pointer[Account], message: cython.pointer[Message]) -> cython.int:
        """The few tries that led to a success on its own connection were no attack."""
        session, now, credentials = message.session, message.packet.time, message.counts.credentials
        before, account.believed = account.believed, credentials
        if message.counts.accepted == PERHAPS and same_user(before, credentials) and before not in (0, credentials):
            return 0  # no user has two passwords
        if is_shown(credentials):
            was_tried(account, credentials)  # so that it is no guess if the server's password is changed
        is_new: cython.bint = credentials != before or not is_shown(credentials)
        excused: cython.int = session.tries if session.tries <= OFFERS else 1
        retract(cython.address(account.tries_1m), MINUTE, account.tried_at, excused)
        retract(cython.address(account.tries_1h), HOUR, account.tried_at, excused)
        retract(cython.address(account.failed_1h), HOUR, account.tried_at, session.tries > 0)
        self.unlist(account)
        if is_new:
            add(cython.address(account.accepted_1h), HOUR, now, 1)
            sprayer: cython.pointer[Sprayer] = self.sprayer_of(account.slot.key, False)
            tries: cython.int = cython.cast(cython.int, total(cython.address(account.tries_1h), HOUR, now) + 0.5)
            hosts: cython.double = 0
            if sprayer and not account.known:
                hosts = max(
                    total(cython.address(sprayer.hosts_1h), HOUR, now),
                    total(cython.address(sprayer.paced_hosts_1d), DAY, now),
                )
            guessed = (account.guesses > 1 and tries >= FUMBLES) or (not account.known and max(tries, hosts) >= FUMBLES)
            retries: cython.int = account.retries if account.reported_at and account.retries >= STALE_RETRIES else 0
            if guessed or retries:
                may_be_guessed = not (account.known or is_shown(credentials))
                self.emit(account, message, LoggedIn, (tries, round(hosts), guessed, retries, may_be_guessed))
            account.guesses = account.round_began = account.round_tries = account.pause = 0
        account.known, account.retries = True, 0
        session.tries, session.logs_in = 0, NO_LOGIN
        return 0

    def unlist(self, account: cython.pointer[Account]) -> cython.void:
        sprayer: cython.pointer[Sprayer] = (
            self.sprayer_of(account.slot.key, False) if account.listed_at else cython.NULL
        )
        if sprayer:
            retract(cython.address(sprayer.hosts_1h), HOUR, account.listed_at, 1)
            retract(cython.address(sprayer.paced_hosts_1d), DAY, account.listed_at, account.paced)
            retract(cython.address(sprayer.guessed_hosts_1h), HOUR, account.guessed_at, 1)
        account.listed_at = account.guessed_at = 0

    def emit(
        self, account: cython.pointer[Account], message: cython.pointer[Message], kind: object, fields: tuple
    ) -> cython.int:
        packet, key = message.packet, cython.address(account.slot.key)
        macs, ports = (packet.src_mac, packet.dst_mac), (packet.src_port, packet.dst_port)
        way = 1 if is_to_server(message) else -1
        ends = key.a_hi, key.a_lo, key.b_hi, key.b_lo, *macs[::way], packet.proto, *ports[::way]
        verified = self.is_verified(message.session, key[0], packet.time)
        self.events.append(kind(packet.time, packet.stamp, packet.segment, *ends, *fields, verified))  # type: ignore[operator]
        return 0
