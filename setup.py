"""Compile the packet path, and map the three source roots to their packages."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

AGENT = Path("agent")
MARKER = "# cython:"  # a module that opens with this directive line is compiled
FLAGS = ["-O2", "-g0", "-ffp-contract=off"]  # fused arithmetic would differ between CPUs
FLAGS += ["-Werror=incompatible-pointer-types", "-Werror=int-conversion"]  # as GCC 14 does, so older ones agree
SHARED = "rimewatch.meter.core._cython"  # Cython's support code, compiled once and not into every module

extensions = [Extension(SHARED, ["build/cython/_cython.c"], extra_compile_args=FLAGS)] + [
    Extension(".".join(path.relative_to(AGENT).with_suffix("").parts), [str(path)], extra_compile_args=FLAGS)
    for path in sorted(AGENT.rglob("*.py"))
    if path.read_text(encoding="utf-8").startswith(MARKER)
]

setup(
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
        nthreads=os.cpu_count(),
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
