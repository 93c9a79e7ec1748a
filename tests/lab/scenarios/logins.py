"""Logins that look like guessing and are not."""

from tests.lab.catalogue import benign
from tests.lab.sandbox import PASSWORD
from tests.lab.services import DOORS, Nginx, Panel, Ssh, open_door


@benign("office", (60, 90), list(DOORS))
def scripted_logins(scene, service):
    """A script logs in again and again, with the right password."""
    door = open_door(scene, service)
    fastest = 1.5 if service in ("ssh", "telnet") else 0.3
    scene.repeat(scene.device(), scene.spread("period", fastest, 15.0), door.login, PASSWORD, jitter=0.1)
    scene.check(lambda: door.refusal not in scene.log(door.name), "no login was refused")


@benign("office", (50, 70), list(DOORS))
def mistyped_password(scene, service):
    """A person gets the password wrong a few times, then right."""
    door, typos = open_door(scene, service), scene.spread("typos", 1, 4)

    def person():
        if service == "telnet":
            door.try_passwords([PASSWORD[1:]] * typos + [PASSWORD], keystroke=0.1)
        elif service == "ssh":
            for _ in range(typos - 2):  # the client gives up after three prompts
                door.fail_login(PASSWORD[1:])
            door.type_passwords(min(typos, 2))
        else:
            for typo in range(typos):
                door.fail_login(PASSWORD[typo + 1 :])
                scene.pause(4)
            door.visit()

    scene.spawn(scene.device(), person)
    door.expect_refusals(typos)


@benign("iot", (120, 180), list(DOORS))
def stale_password(scene, service):
    """A device keeps trying the one password it was given before the change."""
    door = open_door(scene, service)
    period = scene.spread("period", 1.0 if service in ("mqtt", "basic") else 8.0, 40.0)
    scene.repeat(scene.device(), period, door.fail_login, "last-years-one")
    door.expect_refusals(3)


@benign("iot", (50, 80), ["digest", "basic"], takes=3)
def authenticated_polling(scene, scheme):
    """Polling in which every request is first challenged with a 401."""
    server = Panel(scene) if scheme == "digest" else Nginx(scene)
    poll = server.poll_with_digest if scheme == "digest" else server.poll_when_challenged
    scene.repeat(scene.device(), scene.spread("period", 0.3, 8.0), poll)


@benign("office", (60, 90), takes=3)
def ssh_offers_keys(scene):
    """Scripted SSH logins in which several keys are declined before one fits."""
    server = Ssh(scene)
    others = [server.new_key(f"other{number}") for number in range(scene.draw("declined_keys", 1, 4))]
    scene.repeat(scene.device(), scene.spread("period", 1.5, 12.0), server.login_by_key, *others)


@benign("office", (40, 60), takes=3, snap=600)
def scp_files(scene):
    """Files copied by scp, a connection each."""
    server, file = Ssh(scene), scene.write("report", "x" * scene.spread("bytes", 500, 900_000))
    scene.repeat(scene.device(), scene.draw("period", 2.0, 8.0), server.copy, file)


@benign("office", (90, 130), takes=4)
def ssh_health_checks(scene):
    """A monitor reads SSH banners or host keys and hangs up."""
    monitor, period = scene.device(), scene.spread("period", 1.0, 20.0)
    by_key = scene.pick("reads", "banner", "banner", "key") == "key" and period > 5
    for _ in range(scene.pick("servers", 1, 1, 3)):
        server = Ssh(scene)
        scene.repeat(monitor, period, server.read_host_key if by_key else server.read_banner)
