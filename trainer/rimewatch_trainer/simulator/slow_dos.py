"""Attacks that take all of a server's connections and hold them."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scenario import Truth, bystanders, scenario, visitor
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, MSS, SERVER, Tcp


def begin(talk: Tcp, kind: str) -> None:
    server = talk.hosts[SERVER]
    if kind == "headers":
        talk.ask(payloads.http_request(server, f"/?{talk.dice.randrange(2000)}")[:-2])
    elif kind == "body":
        talk.ask(payloads.http_request(server, "/form", body=bytes(8192))[:-8192] + b"a=b")
    elif kind == "read":
        talk.ask(payloads.http_request(server, "/manual.pdf"))
        talk.answer(payloads.http_response(90000)[: min(MSS, talk.windows[CLIENT])])
        talk.windows[CLIENT] = 0
    talk.settle()


def hold(talk: Tcp, kind: str, longest: int) -> None:
    dice = talk.dice
    if kind == "headers":
        talk.ask(f"X-{dice.word(1, longest)}: {dice.word(1, longest)}\r\n".encode()).settle()
    elif kind == "body":
        talk.ask(dice.word(1, longest).encode()).settle()
    elif kind == "read":
        talk.keepalive(SERVER)  # a probe of the closed window


@scenario("slow_dos", kinds=("headers", "body", "read", "silent"))
def slow(scene: Scene, kind: str) -> Truth:
    dice, attacker, server = scene.dice, scene.anyone(), scene.host()
    port = dice.service_port(80, 80, 8080, *((443, 1883) if kind == "silent" else ()))
    count, rate, interval = dice.count(80, 1000), dice.wide(2, 500), dice.wide(2, 30)
    interval = max(interval, count * (count / rate + 70) / 15000)  # bounds the packets of a large, slow start
    end = count / rate + max(35, min(dice.wide(60, 600), interval * scene.budget / (2 * count)))
    capacity, longest = dice.pick(count, count, int(count * dice.uniform(0.5, 1))), dice.count(1, 24)
    in_step, closes = dice.chance(0.5), dice.chance(0.5)  # some tools serve all their sockets in one loop
    timeout = dice.pick(end, end, dice.uniform(20, 60))  # the server gives up, and the tool connects again
    for number, at in zip(range(count), scene.times(rate, end), strict=False):
        if number >= capacity:
            scene.tcp(attacker, server, port, at).unanswered(4)
            continue
        while at < end:
            talk, stop = scene.tcp(attacker, server, port, at), min(end, at + timeout)
            if kind == "read":
                talk.windows[CLIENT] = dice.randint(200, 1200)
            begin(talk.open(), kind)
            first = (at // interval + 1) * interval + number * 1e-4 if in_step else at + interval
            for tick in scene.times(1 / interval, stop - first, first, jitter=0):
                hold(talk.until(tick), kind, longest)
            if stop < end:
                talk.until(stop).close(SERVER)
            elif closes:
                talk.until(end + number * 1e-4).close()
            at = stop + dice.uniform(0.1, interval)
    return Truth(attacker.address, server.address, bystanders(scene, visitor(scene, server, port)))
