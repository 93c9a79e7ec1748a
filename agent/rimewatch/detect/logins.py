"""The login watch: a success after guessing, and one login that is refused again and again."""

from collections.abc import Sequence
from typing import Any

from rimewatch.detect.detector import Advice, Detector, Site
from rimewatch.detect.events import finding_of
from rimewatch.incidents.finding import Family, Finding, Reason, Severity
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.logins.accounts import LoggedIn, Retrying
from rimewatch.meter.layout import NEVER, SECOND, Step
from rimewatch.recent import Recent
from rimewatch.text import counted, span

GUESSING = "brute_force"
OVERTAKEN = 15 * SECOND  # a fast guesser may be in before the model has had its evidence
SLIPS = 10  # a person at a PC may fail nearly this often before remembering the password
MAX_REMEMBERED = 1024  # guessers, and as many successes

OUTDATED = Family(
    name="malfunction",
    signature="Rimewatch: a login keeps being refused",
    signature_id=1000610,
    category="Misc activity",
    severity=3,
    quiet_s=86400.0,
)
ADVICE = Advice(
    (
        "Find what logs in from {source} to {target}. If a password was changed lately, give it the new one.",
        "If nothing of yours should log in from there, treat it as slow guessing and block {source}.",
    ),
    goes_on=True,
)
# To the sensor, slow guessing at a hidden password and an outdated one look alike, also when they end in a success.
GOT_IN = Family(
    name=GUESSING,
    signature="Rimewatch: a login that kept being refused has succeeded",
    signature_id=1000611,
    category="Attempted User Privilege Gain",
    severity=2,
    quiet_s=7200.0,
)
GOT_IN_ADVICE = Advice(
    (
        "Ask whether somebody has just given {source} the right password for {target}.",
        "If nobody has, it was guessed: disconnect {source}, change the password, and check what was done on {target}.",
    ),
    goes_on=True,
)

Client = tuple[int, str]  # segment and address


class LoginWatch(Detector):
    name = "logins"
    families = {OUTDATED: ADVICE, GOT_IN: GOT_IN_ADVICE}
    events = (LoggedIn, Retrying)
    wakes_at = NEVER
    follows_incidents = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._guessers: Recent[Client, Incident] = Recent(MAX_REMEMBERED)
        self._successes: list[LoggedIn] = []  # that wait for their client's incident

    def observe(self, step: Step) -> list[Finding]:
        successes = step.of(LoggedIn)
        self._successes = [*self._successes, *(each for each in successes if each.follows_guesses)][-MAX_REMEMBERED:]
        self.wakes_at = 0 if self._successes else NEVER
        return [*map(_outdated, step.of(Retrying)), *(_got_in(login) for login in successes if login.retries)]

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        latest = findings[-1]
        if latest.family.name == GUESSING and latest.family is not GOT_IN:
            self._guessers.put((latest.segment, latest.src_ip), incident)

    def review(self, step: Step, until: int) -> list[Finding]:
        findings, waiting = [], []
        for login in self._successes:
            incident = self._guessers.get((login.segment, login.src_ip)) if login.time < until else None
            if incident and incident.opened_at - OVERTAKEN <= login.time <= incident.ends:
                findings.append(_broke_in(login, incident, 2 if self._may_be_slips(login) else 1))
            elif until <= login.time + OVERTAKEN:
                waiting.append(login)
        self._successes, self.wakes_at = waiting, 0 if waiting else NEVER
        return findings

    def _may_be_slips(self, login: LoggedIn) -> bool:
        device = self.site.devices.find(login.segment, login.src_ip, login.src_mac, login.time)
        return login.tries < SLIPS and login.hosts <= 1 and bool(device and device.is_pc)


def _broke_in(login: LoggedIn, incident: Incident, severity: Severity) -> Finding:
    failures = counted(login.tries, "failed attempt") if login.tries > login.hosts else ""
    failures = failures or f"being refused by {counted(login.hosts, 'other host')}"
    text = f"{login.src_ip} logged in to {login.dest_ip} on port {login.dst_port}, after {failures}"
    reason = Reason("login_succeeded", login.dest_ip, text)
    finding = _finding(incident.first.family, login, reason, severity=severity, lasting=(reason,), succeeded=True)
    finding.headline = "{source} got into {target} after failed logins"
    delay = max(incident.opened_at - login.time, 0)
    finding.time, finding.stamp = login.time + delay, login.stamp + delay
    return finding


def _outdated(login: Retrying) -> Finding:
    refusals = f"{login.dest_ip} refused its login {login.times:,} times in {span(login.seconds)}"
    if login.shown:
        text = f"{refusals}, always with the same credentials, which are probably outdated"
    else:
        text = f"{refusals}, at a steady pace; the password is hidden, so it may be outdated or this is slow guessing"
    headline = "{target} keeps refusing a login from {source}"
    return _retried(login, Reason("login_retries", login.times, text), headline=headline)


def _got_in(login: LoggedIn) -> Finding:
    refusals = login.retries + login.tries
    text = f"{login.src_ip} logged in to {login.dest_ip} on port {login.dst_port}, after {refusals:,} refusals"
    if not login.may_be_guessed:
        reason = Reason("login_succeeded", login.dest_ip, f"{text}: its password has probably been corrected")
        return _retried(login, reason, succeeded=True, headline="{source} can log in to {target} again")
    reason = Reason("login_succeeded", login.dest_ip, f"{text}: the password was either guessed slowly or corrected")
    headline = "{source} got into {target} after many refused logins"
    # It is left unverified, so that no firewall bans a colleague who has corrected a password.
    return finding_of(login, GOT_IN, reason, "login-watch", lasting=(reason,), succeeded=True, headline=headline)


def _retried(login: LoggedIn | Retrying, reason: Reason, **more: Any) -> Finding:
    return _finding(OUTDATED, login, reason, key=f"login {login.src_ip}", reminds=False, **more)


def _finding(family: Family, login: LoggedIn | Retrying, reason: Reason, **more: Any) -> Finding:
    return finding_of(login, family, reason, "login-watch", verified=login.verified, **more)
