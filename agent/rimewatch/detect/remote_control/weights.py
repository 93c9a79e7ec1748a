"""What each sign of remote control weighs. None is enough alone, since some honest program has each.

Conduct is what a program does. Manners are how carelessly it speaks, which is usual in appliances and apps. The
place is where it goes. The last two are capped, so that they cannot add up without conduct.
"""

from typing import NamedTuple

from rimewatch.incidents.finding import Reason
from rimewatch.meter.app.remote_control.signs import Sign
from rimewatch.meter.flow.check_ins import FEW, MANY, CheckingIn
from rimewatch.text import span

SUSPECT, PAGED = 6, 8  # points
CAP = 2  # for manners, and for the place

CONDUCT = {
    Sign.COMMANDED: (3, "was sent shell commands"),
    Sign.DESCRIBES_HOST: (3, "describes its own machine, in a protocol of its own"),
    Sign.POSTS_HOST: (1, "describes its own machine in its requests"),
    Sign.NAMES_USER: (1, "gives its user or process too"),
    Sign.BARRED: (1, "parts its fields with bars, as many remote access trojans do"),
    Sign.WRAPPED: (2, "posts text that is disguised as base64"),
    Sign.COMPRESSED: (2, "opens with a word and a compressed block, in a protocol of its own"),
    Sign.FALSE_SERVICE: (3, "speaks another protocol than the port's"),
    Sign.PLAIN_ON_TLS_PORT: (2, "speaks plain HTTP on the port of HTTPS"),
    Sign.RAW_ON_WEB_PORT: (1, "speaks neither HTTP nor TLS on a web port"),
    Sign.POLLS_FOR_NOTHING: (2, "asks for one URL again and again, and gets empty answers"),
    Sign.POSTS_TO_NOTHING: (3, "keeps posting to a page that says that it does not exist"),
    Sign.POSTS_NAME: (3, "posts the name of a Windows computer inside binary data"),
    Sign.MANY_HELLOS: (2, "has opened a hundred TLS connections there"),
    Sign.SLOWS_DOWN: (5, "repeats one message on an open connection, each time a little later"),
    Sign.ANTIQUE_TLS: (1, "offers only a long outdated version of TLS"),
}
MANNERS = {
    Sign.BARE_HELLO: (2, "names neither a server nor a protocol in TLS"),
    Sign.FALSE_BROWSER: (2, "calls itself a browser, without the headers that browsers send"),
    Sign.ANTIQUE_BROWSER: (1, "gives the name of a long outdated browser"),
}
PLACE = {
    Sign.DYNAMIC_NAME: (2, "found the server under a free dynamic DNS name"),
    Sign.NAMELESS: (1, "goes to an outside address for which no name was seen"),
    Sign.ODD_PORT: (1, "uses an unusual port"),
}


class Weight(NamedTuple):
    points: int
    reasons: list[Reason]  # the weightiest first


def weigh(event: CheckingIn, *, is_outside: bool, manners_count: int, is_controller: bool) -> Weight:
    """`manners_count` is the most that manners may weigh for this kind of device."""
    signs = Sign(event.signs) if is_outside else Sign(event.signs) & ~Sign.NAMELESS
    if manners_count < CAP or event.check_ins < MANY or Sign.ODD_PORT not in signs:  # old devices have nothing better
        signs &= ~Sign.ANTIQUE_TLS
    if Sign.FALSE_BROWSER not in signs:  # honest agents log in by that name, and outlive their servers
        signs &= ~(Sign.POSTS_NAME | Sign.POSTS_TO_NOTHING)
    points, found = (event.check_ins >= FEW) + (event.check_ins >= MANY), []
    for table, cap in ((CONDUCT, SUSPECT + PAGED), (MANNERS, manners_count), (PLACE, CAP)):
        shown = [(sign, weight, text) for sign, (weight, text) in table.items() if cap and sign in signs]
        points += min(cap, sum(weight for _, weight, _ in shown))
        found += [Reason("sign", str(sign.name).lower(), text) for sign, _, text in shown]
    if is_controller and is_outside:
        points += 1
        found.append(Reason("sign", "controller", "is a controller, and the server is outside"))
    times = f"{event.check_ins:,} times in {span(event.lasted_s)}" if event.check_ins > 1 else "once"
    checked_in = f"checked in with {event.dest_ip}, port {event.dst_port}, {times}"
    return Weight(points, [Reason("check_ins", event.check_ins, checked_in), *found])
