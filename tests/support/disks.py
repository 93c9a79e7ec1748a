"""A real, small file system that a test can fill."""

import contextlib

from tests.support.needs import need_root
from tests.support.netns import run


class Disk:
    def __init__(self, folder):
        self._filler = folder / "filler"

    def fill(self):
        with open(self._filler, "ab", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(4096))

    def free(self):
        self._filler.unlink()


@contextlib.contextmanager
def small_disk(folder, size="1m"):
    need_root()
    run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)
    try:
        yield Disk(folder)
    finally:
        run("umount", "--lazy", folder)
