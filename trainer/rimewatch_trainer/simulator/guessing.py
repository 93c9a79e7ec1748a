"""Password guessing, and the rightful logins that look most like it."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.logins import SERVICES, Rdp, Vnc
from rimewatch_trainer.simulator.scenario import Truth, bystanders, scenario
from rimewatch_trainer.simulator.scene import Scene

USERS = ("root", "admin", "user", "guest", "support", "pi", "operator", "service", "administrator")
SCRIPTED = ("ftp", "telnet", "http_basic", "http_form", "mqtt", "smtp", "pop3", "mysql")


def account(dice: Dice) -> tuple[str, str]:
    return dice.choice(USERS), dice.word(6, 14)


@scenario("brute_force", kinds=SERVICES)
def guess(scene: Scene, service: str) -> Truth:
    dice, attacker, server = scene.dice, scene.anyone(), scene.host()
    login = SERVICES[service](scene, server)
    rate = dice.pick(dice.wide(30 / 3600, 0.5), dice.wide(0.5, 20), dice.wide(0.5, 20))
    if not login.repeatable:  # slow tries with a hidden password cannot be told from an outdated one
        rate = max(rate, dice.wide(0.4, 2))
    tries = max(30, min(dice.count(30, 600), int(rate * 3600)))
    each = dice.pick(1, dice.randint(1, login.most_tries))
    users = dice.sample(USERS, dice.pick(1, 1, 3, len(USERS)))
    lengths = dice.pick((3, 12), (3, 12), (6, 6))  # a word list, or every string of one length
    workers = dice.pick(1, 1, 4, 16) if rate > 0.5 else 1
    starts = (at + worker * 0.003 for at in scene.times(rate / each / workers, 7200) for worker in range(workers))
    for _, at in zip(range(0, tries, each), starts, strict=False):
        login.session(attacker, at, [(dice.choice(users), dice.word(*lengths)) for _ in range(each)])
    rightful, login.events = [account(dice)], 8
    others = bystanders(scene, lambda host, at: login.session(host, at, rightful, succeeds=True))
    return Truth(attacker.address, server.address, others)


@scenario("benign", kinds=("files", "web", "data"))
def scripted_logins(scene: Scene, kind: str) -> None:
    dice = scene.dice
    choices = {
        "files": ("ftp", "telnet"),
        "web": ("http_basic", "http_form", "smtp"),
        "data": ("mqtt", "pop3", "mysql"),
    }
    clients = scene.hosts(dice.pick(1, 1, 3))
    for service in choices[kind]:
        login = SERVICES[service](scene, scene.anyone())
        rate = 1 / dice.wide(0.5, 60)
        seconds = scene.span(rate * 50 * len(clients), 7200)
        for client in clients:
            credentials = [account(dice)]
            for at in scene.times(rate, seconds, dice.random() / rate):
                login.session(client, at, credentials, succeeds=True)


@scenario("benign", kinds=("often", "seldom"))
def stale_password(scene: Scene, kind: str) -> None:
    dice = scene.dice
    for service in dice.sample([name for name in SCRIPTED if SERVICES[name].repeatable], 2):
        login, device, credentials = SERVICES[service](scene, scene.anyone()), scene.host(), [account(dice)]
        rate = 1 / (dice.wide(1, 15) if kind == "often" else dice.wide(15, 120))
        for at in scene.times(rate, scene.span(rate * 20, 3600)):
            login.session(device, at, credentials)


@scenario("benign")
def mistyped_password(scene: Scene) -> None:
    dice = scene.dice
    for service in dice.sample(("ftp", "telnet", "http_basic", "http_form", "pop3", "mysql", "rdp", "vnc"), 5):
        login, person, (user, password) = SERVICES[service](scene, scene.host()), scene.anyone(), account(dice)
        login.typed = True
        succeeds, each = dice.chance(0.7), dice.pick(1, login.most_tries)
        tries = [(user, password[:-2] + dice.word(1, 3)) for _ in range(dice.randint(1, 4))]
        tries += [(user, password)] * succeeds
        at = dice.uniform(0, 600)
        for start in range(0, len(tries), each):
            last = start + each >= len(tries)
            at = login.session(person, at, tries[start : start + each], succeeds and last, dice.wide(0.3, 6))
            at += dice.wide(1, 15)


@scenario("benign")
def forgotten_password(scene: Scene) -> None:
    """A person runs the client a few times, and goes through the prompts that each run gives."""
    dice = scene.dice
    for service in ("ssh", "ssh", "telnet", "ftp", "http_form"):
        login, person, at = SERVICES[service](scene, scene.host()), scene.anyone(), dice.uniform(0, 600)
        for _ in range(dice.randint(2, 4)):
            tries = [account(dice) for _ in range(dice.randint(1, 3))]
            at = login.session(person, at, tries, pause=dice.wide(2, 8)) + dice.wide(2, 90)
        login.session(person, at, [account(dice)], dice.chance(0.7), dice.wide(2, 8))


@scenario("benign")
def digest_polling(scene: Scene) -> None:
    dice, client = scene.dice, scene.host()
    cameras, rate, port = scene.hosts(dice.count(1, 8)), dice.wide(0.1, 5), dice.service_port(80)
    reconnects, size = dice.chance(0.5), dice.count(100, 8000)
    for camera in cameras:
        for at in scene.times(rate, scene.span(rate * 18 * len(cameras), 3600), dice.random()):
            nonce = f'Digest realm="camera", nonce="{dice.noise(8).hex()}"'
            challenge = payloads.http_response(120, 401, f"WWW-Authenticate: {nonce}\r\n")
            talk = scene.tcp(client, camera, port, at).open().exchange(payloads.http_request(camera, "/now"), challenge)
            if reconnects:
                talk = scene.tcp(client, camera, port, talk.end().now).open()
            header = f'Authorization: {nonce}, username="viewer", response="{dice.noise(16).hex()}"\r\n'
            picture = payloads.http_response(size + dice.randrange(50))
            talk.exchange(payloads.http_request(camera, "/now", header), picture).end()


@scenario("benign")
def remote_desktop(scene: Scene) -> None:
    dice = scene.dice
    for kind in (Rdp, Vnc):
        login, person, at = kind(scene, scene.host()), scene.anyone(), 0.0
        for _ in range(dice.count(1, 5)):
            login.events = dice.count(20, 300)
            at = login.session(person, at, [account(dice)], succeeds=True) + dice.wide(5, 600)
