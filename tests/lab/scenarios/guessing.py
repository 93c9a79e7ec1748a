"""Password guessing against the sandbox's own account. No list holds the right password."""

import contextlib
import random
import signal
import string
import subprocess

from tests.lab.catalogue import attack
from tests.lab.sandbox import USER
from tests.lab.scenarios.floods import gather
from tests.lab.scene import require, throttle
from tests.lab.services import DOORS, BareTelnet, open_door
from tests.support.netns import stop

USERS = [USER, "admin", "root", "pi", "operator", "support", "user", "service"]
HYDRA_MODULES = {
    "ssh": ["ssh"],
    "ftp": ["ftp"],
    "telnet": ["telnet"],
    "basic": ["http-get", "/admin/status.json"],
    "form": ["http-post-form", "/login:user=^USER^&password=^PASS^:S=session="],
}


def guess(rng=random):
    return "".join(rng.choices(string.ascii_lowercase + string.digits, k=rng.randint(4, 12)))


def hydra(scene, attacker, door, service, *pace):
    """Guess for as long as the scene lasts."""
    users = USERS if scene.pick("users", "one", "one", "several") == "several" else [USER]
    passwords = "\n".join(guess(scene.rng) for _ in range(2400 // len(users)))
    lists = ["-u", "-L", scene.write("users", "\n".join(users)), "-P", scene.write("passwords", passwords)]
    process = scene.launch(
        attacker, "hydra", "-I", *lists, *pace, "-s", door.port, door.address, *HYDRA_MODULES[service]
    )
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(scene.seconds)
    stop(process, signal.SIGKILL)


@attack("brute_force", (35, 60), list(HYDRA_MODULES), takes=3)
def fast_guessing(scene, service):
    # hydra and telnetd often stall while they negotiate options.
    door = BareTelnet(scene) if service == "telnet" else open_door(scene, service)
    (attacker,) = gather(scene, door, 1)
    throttle(attacker, scene.draw("kbit_per_s", 60, 1000))  # where a server does not delay, only the link does
    hydra(scene, attacker, door, service, "-t", scene.spread("tasks", 2, 8 if service == "ssh" else 16))
    door.expect_refusals(12)


@attack("brute_force", (35, 60))
def ssh_guessing_elsewhere(scene):
    door = DOORS["ssh"](scene, port=scene.pick("port", 2222, 8022, 443, 22022))
    hydra(scene, *gather(scene, door, 1), door, "ssh", "-t", scene.spread("tasks", 1, 6))
    door.expect_refusals(8)


@attack("brute_force", (200, 260), ["ssh", "ftp"])
def patient_hydra(scene, service):
    door = open_door(scene, service)
    hydra(scene, *gather(scene, door, 1), door, service, "-t", 1, "-c", scene.spread("wait_s", 2, 8))
    door.expect_refusals(12)


def guess_by_script(scene, service, period, workers=1):
    door = open_door(scene, service)
    users = USERS if scene.pick("users", "one", "several") == "several" else [USER]

    def try_one():
        user = random.choice(users)
        if service == "mqtt":
            require(not door.session(credentials=(user, guess())), "the broker refuses a guess")
        elif service == "telnet":
            door.try_passwords([guess() for _ in range(per_connection)], user)
        else:
            door.fail_login(guess(), user)

    per_connection = scene.rng.choice([1, 3])
    (attacker,) = gather(scene, door, 1)
    for _ in range(workers):
        scene.repeat(attacker, period, try_one, jitter=0.3, may_fail=True)
    scene.pause(scene.seconds)
    door.expect_refusals(12)


@attack("brute_force", (30, 50), ["mqtt", "telnet", "ftp"], takes=3)
def scripted_guessing(scene, service):
    if service == "mqtt":
        guess_by_script(scene, service, 1 / scene.spread("guesses_per_s", 1.5, 60.0))
    else:
        guess_by_script(scene, service, 0.5, scene.spread("workers", 2, 10))


@attack("brute_force", (220, 280), list(DOORS))
def slow_guessing(scene, service):
    guess_by_script(scene, service, scene.spread("period", 2.0, 12.0))
