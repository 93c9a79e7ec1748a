"""Run a shared scorer: `python -m tests.scores cases`, or the name of a corpus. It prints what comes out wrong.

The scorers start `rimewatch` for each capture. Here it is imported once and forked, which takes a tenth of the time.
"""

import gc
import importlib
import os
import pkgutil
import runpy
import subprocess
import sys
import tempfile
import traceback
from concurrent import futures

import rimewatch
from rimewatch import cli, domains
from rimewatch.site import makers
from tests.support.needs import SHARED

PRELOADED = ("meter", "detect", "site", "incidents")


def run_forked(command, check=False, **_):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        sys.stdout.flush()
        if not (child := os.fork()):
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)
            try:
                code = cli.main([str(each) for each in command[1:]])
            except BaseException:
                traceback.print_exc()
                code = 1
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        out.seek(0)
        err.seek(0)
        done = subprocess.CompletedProcess(command, code, out.read(), err.read())
    if check:
        done.check_returncode()
    return done


class OneAtATime(futures.Executor):
    """A process that forks must have no threads."""

    def __init__(self, _workers):
        pass

    def map(self, function, *iterables):
        return map(function, *iterables)


def main(name):
    for module in pkgutil.walk_packages(rimewatch.__path__, "rimewatch."):
        if module.name.split(".")[1] in PRELOADED:
            importlib.import_module(module.name)
    for module in ("rimewatch.commands.replay", "rimewatch.commands.learn", "rimewatch.yamlfile", "onnxruntime"):
        importlib.import_module(module)
    domains.is_provider(domains.owner("www.example.org"))  # these read their tables on first use
    makers.maker(0x001B1B000001)
    gc.freeze()
    subprocess.run, futures.ThreadPoolExecutor = run_forked, OneAtATime
    scorer, *sys.argv[1:] = ["score-cases"] if name == "cases" else ["score-corpus", str(SHARED / name)]
    runpy.run_path(str(SHARED / "tools" / scorer), run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1])
