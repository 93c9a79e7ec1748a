# cython: language_level=3, cdivision=True, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""Read the counts of look-ups, echoes and outside contacts out as the catalogue's COVERT features."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.app.link.echo import Pinger
from cython.cimports.rimewatch.meter.app.names.lookups import FIVE_MINUTES, TEN_MINUTES, Asking, Domain, Seeker
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, SECOND, TCP
from cython.cimports.rimewatch.meter.core.table import Key
from cython.cimports.rimewatch.meter.core.window import total
from cython.cimports.rimewatch.meter.flow.beacons import FOLLOWED, Contact, Contacts
from cython.cimports.rimewatch.meter.flow.check_ins import CheckIns
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.entries import HOUR
from cython.cimports.rimewatch.meter.flow.values import Values

from rimewatch.meter.app.link.echo import Echo
from rimewatch.meter.app.names.dns import Dns

NAMES_A_VISIT = cython.declare(cython.int, 8)  # names that one visit vouches for: a browser looks up more than it uses
SWARM = cython.declare(cython.int, 6)  # nameless peers on odd ports, from which a host is in a peer-to-peer network
LOGGING = cython.declare(int64_t, 8 * SECOND)  # the period from which reports by HTTP are taken for a logger's
FED = cython.declare(cython.int, 4)  # packets from the server for each beat, over as many beats
FLEET = cython.declare(cython.int, 3)  # devices that call one address, from which it is as good as named


@cython.cfunc
@cython.exceptval(check=False)
def is_fed(contact: cython.pointer[Contact], record: cython.pointer[Values]) -> cython.bint:
    """A game or a feed has a heartbeat too, but its server sends all the time."""
    duration: cython.double = record.cic.duration
    return duration > FED * contact.period and record.cic.bwd.packets * contact.period > FED * duration


class Covert:
    def __init__(self, parsers: list, inside: Inside, events: list) -> None:
        by_kind = {type(parser): parser for parser in parsers}
        self.lookups, self.echoes = by_kind[Dns].lookups, by_kind[Echo].echoes
        self.contacts = Contacts(by_kind[Dns].named, self.lookups, inside, events)
        self.check_ins = CheckIns(self.contacts)

    def tables(self) -> dict[str, object]:
        return {
            "domains": self.lookups.domains,
            "seekers": self.lookups.seekers,
            "pingers": self.echoes.pingers,
            "contacts": self.contacts.contacts,
            "conversations": self.check_ins.conversations,
            "parties": self.contacts.parties,
        }

    def write(self, connection: cython.pointer[Connection], now: int64_t, out: cython.pointer[Values]) -> cython.void:
        key: cython.pointer[Key] = cython.address(connection.links.key)
        if connection.identity.contact == FOLLOWED:
            self.write_contact(connection, now, out)
        elif key.proto in (ICMP, ICMP6):
            pinger: cython.pointer[Pinger] = self.echoes.pinger_of(key)
            if pinger:
                out.echo_carrying_10m = total(cython.address(pinger.carrying_10m), TEN_MINUTES, now)
        elif key.ports == 53 and connection.session.parser:
            self.write_lookups(connection, now, out)
        elif key.proto == TCP and key.ports in (23, 2323):
            outward = self.contacts.inside.leaves(key.a_hi, key.a_lo, key.b_hi, key.b_lo, 64)  # from near or far
            out.sweep_dead_telnet_1h = out.sweep_dead_hosts_1h if outward else 0

    def write_lookups(
        self, connection: cython.pointer[Connection], now: int64_t, out: cython.pointer[Values]
    ) -> cython.void:
        key: cython.pointer[Key] = cython.address(connection.links.key)
        asking = cython.cast(cython.pointer[Asking], connection.session.state)
        seeker: cython.pointer[Seeker] = self.lookups.seeker_of(key) if asking.missed == 1 else cython.NULL
        if seeker:
            missing: cython.double = total(cython.address(seeker.missing_1h), HOUR, now)
            out.dns_missing_domains_1h = max(0, missing - total(cython.address(seeker.found_1h), HOUR, now))
        domain: cython.pointer[Domain] = self.lookups.domain_of(key, asking.domain) if asking.domain else cython.NULL
        if not domain:
            return
        names: cython.double = total(cython.address(domain.names_5m), FIVE_MINUTES, now)
        if NAMES_A_VISIT * total(cython.address(domain.visits_5m), FIVE_MINUTES, now) >= names:
            return
        out.dns_names_5m = names
        out.dns_bytes_5m = total(cython.address(domain.bytes_5m), FIVE_MINUTES, now)
        out.dns_long_names_10m = total(cython.address(domain.long_10m), TEN_MINUTES, now)
        out.dns_data_answers_10m = total(cython.address(domain.answered_10m), TEN_MINUTES, now)

    def write_contact(
        self, connection: cython.pointer[Connection], now: int64_t, out: cython.pointer[Values]
    ) -> cython.void:
        key: cython.pointer[Key] = cython.address(connection.links.key)
        contact = cython.cast(cython.pointer[Contact], self.contacts.contacts.find(key))
        if contact and is_fed(contact, out):
            contact.beats = 0
        if not contact or not contact.beats or self.contacts.count_party(key[0], False, now, False) >= SWARM:
            return
        logs: cython.bint = contact.reports and contact.period >= LOGGING
        if contact.nameless and not logs and self.contacts.count_party(key[0], True, now, False) < FLEET:
            out.contact_calls = contact.calls
        if contact.odd_port:
            out.contact_odd_calls = out.contact_calls
            out.contact_odd_beats_5m = min(contact.beats, FIVE_MINUTES // contact.period)
            out.contact_false_beats = contact.beats if contact.odd_port == 2 else 0
