"""Who writes to what, and how often, as the baseline has learned it."""

from typing import Any

from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.detector import Site
from rimewatch.detect.plant.wording import parties, quotable
from rimewatch.incidents.finding import Reason
from rimewatch.meter.app.ics.requests import Effect, Request
from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent

MOST_AREAS = 32  # a client that wrote to more than this in one device may write anywhere in it
RATE_FACTOR = 8  # times its busiest minute, of which the parsers report at least half
RATE_FLOOR = 49  # writes in a minute: more than a person makes by hand
SHORTEST_S = 180  # of a baseline whose areas and rates are judged: both go by the minute
MAX_OFFERS = 256
# A migrated baseline was learned without these, and marks the pairs that may have written in them.
ONCE_UNREAD = ("OPC UA", "MMS", "FINS", "SLMP", "MELSOFT", "ADS", "CSP")

Habit = dict[str, Any]  # as the baseline stores it: "areas", and "peak" writes in a minute


def _with(habit: Habit | None, request: Request) -> Habit:
    areas, peak = (habit["areas"], habit["peak"]) if habit else ([], 0)
    if request.area not in areas and len(areas) <= MOST_AREAS:
        areas = [*areas, request.area]
    return {"areas": areas, "peak": max(peak, request.writes)}


class Writers:
    def __init__(self, site: Site) -> None:
        self._devices, self._baseline = site.devices, site.detector(BaselineDetector)
        self._offered: Recent[str, Habit] = Recent(MAX_OFFERS)

    def judge(self, request: Request, step_began: int, is_suspect: bool) -> Reason | None:
        """What is unusual about a write or a subscription, if anything. While the baseline learns, it teaches that."""
        book, watch = self._baseline.section_of("plant"), self._baseline.watch
        if book is None or watch is None:
            return None
        # The client goes by its MAC, so a borrowed address does not help it. The server's MAC may be a spoofer's.
        sender = self._devices.find(request.segment, request.src_ip, request.src_mac, request.time)
        client = sender.id if sender else request.src_ip
        server = watch.peers.at(request.segment, request.dest_ip, 0, request.time, request.src_ip).name
        verb = "subscribes" if request.function.effect == Effect.SUBSCRIBE else "writes"
        key = f"{verb} {client} {server}"
        # A write that came before the directory knew one of the two was learned under its address.
        others = (book.get(f"{verb} {a} {b}") for a in (client, request.src_ip) for b in (server, request.dest_ip))
        habit = next(filter(None, others), None)
        if not habit and request.protocol in ONCE_UNREAD and book.get(f"predates {client} {server}"):
            return None
        if book.learns(client, server, ahead_s=(request.time - step_began) / SECOND):
            is_suspect = is_suspect or watch.distrusts(request.src_ip, request.dest_ip, request.time)
            if not is_suspect and (learned := _with(habit, request)) != habit:
                book.put(key, learned)
            return None
        if habit and watch.baseline.observed_s < SHORTEST_S:
            return None
        reason = self._deviation(request, habit)
        if reason is None:
            return None
        offer = self._offered.put(key, _with(self._offered.get(key, habit), request))
        book.offer(key, offer, device=client, text=reason.text, severity=2, stamp=request.stamp)
        return reason

    def _deviation(self, request: Request, habit: Habit | None) -> Reason | None:
        is_new_area = habit and request.area not in habit["areas"] and len(habit["areas"]) <= MOST_AREAS
        if habit and not is_new_area and request.writes < max(RATE_FLOOR, RATE_FACTOR * habit["peak"]):
            return None
        client, controller = parties(self._devices, request)
        done = "subscribed with a wildcard" if request.function.effect == Effect.SUBSCRIBE else "written"
        if not habit:
            return Reason("new_writer", request.src_ip, f"{client} had never {done} to {controller}")
        if is_new_area:
            area = quotable(request, request.area)
            return Reason("new_area", area, f"{client} had never {done} to {area} of {controller}")
        text = (
            f"{client} made {request.writes:,} writes to {controller} in a minute; the baseline has {habit['peak']:,}"
        )
        return Reason("writes_per_minute", request.writes, text)
