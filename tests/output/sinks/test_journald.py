import json
import os
import subprocess
from pathlib import Path

from tests.support.alerts import alert
from tests.support.needs import need, need_root, need_tools
from tests.support.netns import run, stop, wait_until

JOURNALD = Path("/lib/systemd/systemd-journald")

# A journald of our own: in a mount namespace, it sees none of the machine's journal, sockets or settings.
PRIVATE_JOURNALD = f"""
mount --bind "$0/run" /run && mount -t tmpfs tmpfs /var/log && mount --bind "$0/etc" /etc && exec {JOURNALD}
"""


def test_journald_parses_the_local_form(tmp_path_factory, start):
    need_root()
    need_tools("journalctl", "unshare")
    need(JOURNALD.exists(), "needs systemd")
    root = tmp_path_factory.mktemp("j")  # short, for the socket's sake
    (root / "run/systemd/journal").mkdir(parents=True)
    (root / "etc/systemd").mkdir(parents=True)
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/systemd/journald.conf").write_text("[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n")
    command = ["unshare", "--mount", "--net", "sh", "-c", PRIVATE_JOURNALD, root]
    journald = subprocess.Popen(command, start_new_session=True)
    try:
        start({"url": "local", "socket": str(root / "run/systemd/journal/dev-log")}).send(alert(severity=1))
        query = ["journalctl", "--directory", root / "run/log/journal", "--identifier=rimewatch", "--output=json"]
        entry = json.loads(wait_until(lambda: run(*query, check=False).stdout, "the journal entry"))
    finally:
        stop(journald)
    assert (entry["PRIORITY"], entry["SYSLOG_FACILITY"], entry["SYSLOG_PID"]) == ("2", "3", str(os.getpid()))
    assert entry["MESSAGE"].startswith("[high] scan open: Rimewatch scan: 10.0.0.5 -> 10.0.0.9:22")
