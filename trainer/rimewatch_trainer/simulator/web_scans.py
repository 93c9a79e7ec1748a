"""Scanners that look for pages on a web server, and honest clients that miss some too."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.wire import Host


def fetch_all(scene: Scene, client: Host, server: Host, pages: list[tuple[str, int]], rate: float) -> None:
    """Ask for each path, and get its status."""
    dice, port = scene.dice, scene.dice.service_port(80, 8080)
    lanes, reuse = dice.count(1, 6), dice.pick(1, 20, 100)
    timed = list(zip(pages, scene.times(rate, 86400), strict=False))
    for lane in range(lanes):
        ours, now = timed[lane::lanes], 0.0
        for first in range(0, len(ours), reuse):
            talk = scene.tcp(client, server, port, max(now, ours[first][1])).open()
            for (path, status), at in ours[first : first + reuse]:
                talk.until(at).exchange(payloads.http_request(server, path), payloads.http_response(200, status))
            now = talk.end().now


@scenario("scan")
def web_scan(scene: Scene) -> Truth:
    dice, scanner, server = scene.dice, scene.anyone(), scene.host()
    miss, found = dice.pick(404, 404, 403, 301), dice.uniform(0, 0.15)
    pages = [
        (f"/{dice.word()}{dice.pick('', '/', '.php', '.bak')}", 200 if dice.chance(found) else miss)
        for _ in range(dice.count(100, 1500))
    ]
    fetch_all(scene, scanner, server, pages, dice.wide(0.3, 60))
    return Truth(scanner.address, server.address)


@scenario("benign", kinds=("moved", "patchy", "polled"))
def missing_pages(scene: Scene, kind: str) -> None:
    """A page whose files have all moved, a map that lacks some tiles, or a few wrong paths that are polled."""
    dice = scene.dice
    if kind == "moved":
        status = dice.pick(301, 404)
        pages = [(f"/lib/{number}.js", status) for number in range(dice.randint(10, 50))]
    elif kind == "patchy":
        lacking = dice.uniform(0.05, 0.5)
        pages = [(f"/tiles/{n}.json", 404 if dice.chance(lacking) else 200) for n in range(dice.count(100, 1200))]
    else:
        pages = [(f"/api/{dice.word()}", 404) for _ in range(dice.count(1, 12))] * dice.randint(30, 100)
    fetch_all(scene, scene.host(), scene.anyone(), pages, dice.wide(0.2, 40))
