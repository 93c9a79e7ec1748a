"""Kill a daemon at seeded moments while it takes decisions: `python -m tests.daemon.kills [ROUNDS]`, as root.

After each kill the store must pass SQLite's full check, and hold every decision that was confirmed.
"""

import contextlib
import itertools
import os
import random
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import rimewatch.daemon.recorder  # noqa: F401  (once here, and not in each child)
from rimewatch.cli import load, main
from rimewatch.daemon import control
from rimewatch.decisions.actions import Ack, Maintenance, Relearn, Undo
from rimewatch.errors import InputError
from rimewatch.store import database, queries
from tests.support.netns import Network, wait_until


def start(folder):
    if pid := os.fork():
        return pid
    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(1, 2)
    os._exit(main(["run", "-i", "lo", "--state", str(folder / "state"), "--config", str(folder / "config")]))


def answers(path):
    with contextlib.suppress(InputError):
        return control.status_at(path)


def decide_until_dead(state, chance, confirmed):
    for port in range(1, 200):  # a scan of this host's own loopback, so that incidents are being written too
        with socket.socket() as probe:
            probe.connect_ex(("127.0.0.1", port))
    for turn in itertools.count():
        with database.reading(state) as db:
            incidents, last = queries.incidents(db, limit=20), queries.decisions(db, limit=1)
        actions = [Maintenance(["10.0.0.1"], "10.0.0.2", time.time() + 5), Relearn(None)]
        actions += [Ack(each.id) for each in incidents[-1:]] + [Undo(each.id) for each in last if not each.undoes]
        action = chance.choice(actions)
        action.note = f"{len(confirmed)} {turn}"
        try:
            confirmed[control.ask(state / "control.sock", control.Request("decide", action, "test"))["id"]] = (
                action.note
            )
        except InputError as error:
            assert "does not answer" in str(error) or isinstance(error, control.NoDaemon), error
            return


def run(folder, rounds):
    """Returns how many decisions were confirmed, and how many incidents are kept."""
    load("run")
    (folder / "config").write_text("output: {syslog: []}")
    state, confirmed, start_s = folder / "state", {}, 0.0
    for seed in range(rounds):
        chance, began, pid = random.Random(seed), time.monotonic(), start(folder)
        try:
            if seed % 4 == 3:  # in its start
                time.sleep(chance.uniform(0, start_s))
            else:
                wait_until(lambda: answers(state / "control.sock"), "the start", 120)
                start_s = time.monotonic() - began
                (timer := threading.Timer(chance.uniform(0, 1.2), os.kill, (pid, signal.SIGKILL))).start()
                decide_until_dead(state, chance, confirmed)
                timer.join()
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        with database.reading(state) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], seed
            assert confirmed.items() <= {each.id: each.note for each in queries.decisions(db)}.items(), seed
            incidents = len(queries.incidents(db))
    assert not (state / "state.db.damaged").exists() and "Traceback" not in (folder / "log").read_text()
    return len(confirmed), incidents


if __name__ == "__main__":
    with Network() as network, network.host().entered(), tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        rounds = int(sys.argv[1]) if sys.argv[1:] else 200
        print(rounds, "kills: {} confirmed decisions, all kept; {} incidents".format(*run(Path(name), rounds)))
