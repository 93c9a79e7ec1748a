"""A few passwords tried on many hosts, and the rightful clients that also log in to many."""

from rimewatch_trainer.simulator.guessing import account
from rimewatch_trainer.simulator.logins import SERVICES, Login
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene

DEVICE_SERVICES = ("ssh", "telnet", "ftp", "http_basic", "http_digest", "mqtt")


def fleet(scene: Scene, count: int, services: tuple[str, ...] = DEVICE_SERVICES) -> list[Login]:
    """The same service, on the same port, on several hosts."""
    kind = SERVICES[scene.dice.choice(services)]
    logins = [kind(scene, host) for host in scene.hosts(count)]
    for login in logins:
        login.port = logins[0].port
    return logins


@scenario("brute_force", kinds=("defaults", "one_password", "patient"))
def spray(scene: Scene, kind: str) -> Truth:
    dice, attacker = scene.dice, scene.anyone()
    hosts, passwords, pause = {
        "defaults": (dice.count(12, 120), dice.randint(2, 4), dice.wide(0.1, 30)),
        "one_password": (dice.count(45, 240), 1, dice.wide(0.05, 20)),
        "patient": (dice.count(12, 80), 1, dice.wide(90, 3000)),
    }[kind]
    logins = fleet(scene, hosts, ("telnet", "ftp", "http_basic", "mqtt") if passwords > 1 else DEVICE_SERVICES)
    guesses = [account(dice) for _ in range(passwords)]
    for login, at in zip(logins, scene.times(1 / pause, 1e6), strict=False):
        for guess in guesses:
            at = login.session(attacker, at, [guess])
    return Truth(attacker.address, str(scene.network))


@scenario("brute_force", kinds=("short", "long"))
def lucky_spray(scene: Scene, kind: str) -> Truth:
    """One password for each of a server's users. It fits some, and the guesser goes on."""
    dice, attacker, login = scene.dice, scene.anyone(), fleet(scene, 1, ("ftp", "mqtt", "http_basic", "telnet"))[0]
    password, luck = dice.word(6, 12), dice.uniform(0.05, 0.4)
    users = dice.randint(14, 24) if kind == "short" else dice.count(25, 120)
    for _, at in zip(range(users), scene.times(dice.wide(0.1, 10), 1e6), strict=False):
        login.session(attacker, at, [(dice.word(), password)], succeeds=dice.chance(luck))
    return Truth(attacker.address, login.server.address)


@scenario("benign")
def shared_terminal(scene: Scene) -> None:
    """Many people log in from one address, and some of them mistype first."""
    dice, terminal, login = scene.dice, scene.anyone(), fleet(scene, 1, ("ftp", "http_basic", "telnet"))[0]
    clumsy = dice.uniform(0.05, 0.3)
    for _, at in zip(range(dice.count(20, 150)), scene.times(dice.wide(0.02, 0.5), 1e6), strict=False):
        user = dice.word()
        if dice.chance(clumsy):
            at = login.session(terminal, at, [(user, dice.word(6, 12))]) + 1
        login.session(terminal, at, [(user, dice.word(6, 12))], succeeds=True)


@scenario("benign", kinds=("right", "outdated", "some_outdated"))
def hub_logins(scene: Scene, kind: str) -> None:
    """A hub or a script visits its devices again and again, each with a password of its own or all with one."""
    dice, hub = scene.dice, scene.host()
    logins = fleet(scene, dice.count(2, 24) if kind == "outdated" else dice.count(10, 80))
    some = dice.sample(logins, min(len(logins), dice.randint(1, 9)))
    refused = {"right": [], "outdated": logins, "some_outdated": some}[kind]
    period, shared = dice.wide(15, 600), dice.pick(None, account(dice))
    spread = dice.pick(1, min(period, 200))
    for login in logins:
        credentials = [shared or account(dice)]
        for at in scene.times(1 / period, period * max(3, 150 // len(logins)), dice.uniform(0, spread), 0.01):
            login.session(hub, at, credentials, succeeds=login not in refused)


@scenario("benign")
def fumbling_administrator(scene: Scene) -> None:
    """A person goes round the devices, often needs a second go, and gives up on a few."""
    dice, person, at = scene.dice, scene.host(), 0.0
    logins = fleet(scene, dice.count(4, 20))
    hopeless = dice.sample(logins, dice.randint(0, 4))
    for login in logins:
        for _ in range(dice.randint(1, 3) if login in hopeless else dice.pick(0, 1, 2)):
            at = login.session(person, at + dice.wide(2, 20), [account(dice)])
        if login not in hopeless:
            at = login.session(person, at + dice.wide(2, 20), [account(dice)], succeeds=True)
        at += dice.wide(20, 1200)


@scenario("benign")
def stale_hidden_password(scene: Scene) -> None:
    dice = scene.dice
    for name in dice.sample([name for name, login in SERVICES.items() if not login.repeatable], 2):
        login, device, credentials = SERVICES[name](scene, scene.host()), scene.host(), [account(dice)]
        period = dice.wide(8, 300)
        for at in scene.times(1 / period, period * dice.count(20, 100), jitter=dice.pick(0.01, 0.1)):
            login.session(device, at, credentials)
