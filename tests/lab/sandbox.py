"""Each take runs in namespaces of its own: no network, private accounts and logs, and processes that die with it."""

import os
from pathlib import Path

from tests.support.netns import run

UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE += ["sh", "-c", '"$@"; exit $?', "sh"]  # as process 1, the shell reaps the servers' orphans
SCRATCH = Path("/run/lab")
HOME = SCRATCH / "home"
USER, PASSWORD, UID = "fitter", "only-in-the-lab", 4242


def furnish():
    """Lay the lab's account over this process's view of the machine."""
    if os.getpid() > 2:
        raise SystemExit("a take runs only in its sandbox: use `python -m tests.lab`")
    for folder in ("/run", "/var/log"):
        run("mount", "-t", "tmpfs", "-o", "mode=755", "lab", folder)
    for folder in (HOME, Path("/run/sshd"), Path("/run/vsftpd/empty")):
        folder.mkdir(parents=True)
    (HOME / "recipe.bin").write_bytes(bytes(range(256)) * 80)
    os.chown(HOME, UID, UID)
    hashed = run("openssl", "passwd", "-6", PASSWORD).stdout.strip()
    _cover("/etc/passwd", Path("/etc/passwd").read_text() + f"{USER}:x:{UID}:{UID}::{HOME}:/bin/sh\n")
    _cover("/etc/shadow", f"root:*:19000::::::\n{USER}:{hashed}:19000::::::\n")
    _cover("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files\n")


def _cover(path, text):
    copy = SCRATCH / Path(path).name
    copy.write_text(text)
    run("mount", "--bind", copy, path)
