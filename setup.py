"""Compile the packet path, and map the three source roots to their packages."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

from Cython.Build import cythonize
from Cython.Utils import file_generated_by_this_cython
from setuptools import Extension, find_packages, setup
from setuptools.command.build_py import build_py

AGENT = Path("agent")
MARKER = "# cython:"  # a module that opens with this directive line is compiled
FLAGS = ["-O2", "-g0", "-ffp-contract=off"]  # fused arithmetic would differ between CPUs
FLAGS += ["-Werror=incompatible-pointer-types", "-Werror=int-conversion"]  # as GCC 14 does, so older ones agree
SHARED = "rimewatch.meter.core._cython"  # Cython's support code, compiled once and not into every module
WORKER_MB = 300  # what one Cython or C compiler may take, with a margin
OTHERS_MB = 150  # pip and this process

versions = runpy.run_path("agent/rimewatch/version.py")
VERSION = versions["of_sources"](runpy.run_path("agent/rimewatch/__init__.py")["__version__"], Path.cwd())


class BuildWithVersion(build_py):
    def run(self):
        super().run()
        if not self.editable_mode:
            Path(self.build_lib, "rimewatch", versions["STAMP_NAME"]).write_text(VERSION)


def workers():
    """As many compilers as there are cores, and as fit the free memory or a container's limit."""
    if not (meminfo := Path("/proc/meminfo")).exists():  # not Linux
        return os.cpu_count()
    free_mb = int(re.search(r"MemAvailable: *(\d+)", meminfo.read_text())[1]) >> 10
    if (limit := Path("/sys/fs/cgroup/memory.max")).exists() and limit.read_text().strip().isdigit():
        free_mb = min(free_mb, int(limit.read_text()) >> 20)
    return max(1, min(len(os.sched_getaffinity(0)), (free_mb - OTHERS_MB) // WORKER_MB))


# cythonize would generate this itself, and then hold 160 MB more for as long as its workers run.
if not file_generated_by_this_cython(support := Path("build/cython/_cython.c")):
    support.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-m", "cython", f"--generate-shared={support}"], check=True)

extensions = [Extension(SHARED, [support.name], extra_compile_args=FLAGS)] + [
    Extension(".".join(path.relative_to(AGENT).with_suffix("").parts), [str(path)], extra_compile_args=FLAGS)
    for path in sorted(AGENT.rglob("*.py"))
    if path.read_text(encoding="utf-8").startswith(MARKER)
]

setup(
    version=VERSION,
    cmdclass={"build_py": BuildWithVersion},
    packages=[*find_packages("agent"), *find_packages("trainer"), "rimewatch_models"],
    package_dir={
        "rimewatch": "agent/rimewatch",
        "rimewatch_trainer": "trainer/rimewatch_trainer",
        "rimewatch_models": "models",
    },
    package_data={
        "": ["*.yaml", "*.html", "*.css", "**/*.yaml", "templates/**/*", "static/*"],
        "rimewatch_models": ["default/*"],
    },
    include_package_data=False,
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[str(AGENT)],
        shared_utility_qualified_name=SHARED,
        nthreads=workers(),
    ),
    options={"build_ext": {"parallel": workers()}},
)
