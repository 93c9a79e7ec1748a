#!/bin/bash
# Build OUT/amd64 and OUT/arm64: everything that install.sh needs on a machine with no network or compiler.
# usage: build-wheels.sh OUT [ARCHITECTURE:PYTHON...]      for example: build-wheels.sh dist/wheels arm64:3.13
# Needs Debian's mmdebstrap, and a C compiler and library for each architecture.
set -euo pipefail

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PYTHON=${PYTHON:-python3}
declare -A SUITE=([3.11]=bookworm [3.13]=trixie)
declare -A MACHINE=([amd64]=x86_64 [arm64]=aarch64)
OLDEST_GLIBC=36 # 2.36, in Debian 12

out=$(realpath -m "${1:?give the output folder}")
shift
(($#)) || set -- {amd64,arm64}:{3.11,3.13}
missing() { echo "build-wheels: install Debian's $1" >&2 && exit 2; }
command -v mmdebstrap >/dev/null || missing mmdebstrap
for target; do
    echo '#include <stdlib.h>' | "${MACHINE[${target%:*}]}-linux-gnu-gcc" -shared -x c -o /dev/null - 2>/dev/null ||
        missing "crossbuild-essential-${target%:*} (or build-essential, on that architecture)"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$PYTHON" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet 'setuptools>=77.0.3' 'cython>=3.3' wheel
mkdir "$work/source"
tar -C "$REPO" -c --exclude='*.so' --exclude=__pycache__ \
    agent trainer models pyproject.toml setup.py MANIFEST.in README.md LICENSE | tar -C "$work/source" -x

# Compile against the headers of the Python that the target's Debian ships.
build() {
    local architecture=$1 version=$2 machine=${MACHINE[$1]} tag=cp${2/./} root=$work/$1-$2
    mkdir "$root"
    mmdebstrap --quiet --variant=extract --architectures="$architecture" --include="libpython$version-dev" \
        "${SUITE[$version]}" "$root.tar" # not a pipe, which tar may close early
    tar -C "$root" -xf "$root.tar" ./usr/include
    rm -rf "$work"/source/build/{lib,temp,bdist}*
    CC="$machine-linux-gnu-gcc" LDSHARED="$machine-linux-gnu-gcc -shared" \
        CFLAGS="-DNDEBUG -fwrapv -I$root/usr/include/python$version -idirafter $root/usr/include" \
        SETUPTOOLS_EXT_SUFFIX=".cpython-${version/./}-$machine-linux-gnu.so" _PYTHON_HOST_PLATFORM="linux-$machine" \
        "$work/tools/bin/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$root" "$work/source"
    "$work/tools/bin/wheel" tags --remove --python-tag "$tag" --abi-tag "$tag" "$root"/rimewatch-*.whl

    local minor platforms=(--platform "linux_$machine" --platform "manylinux2014_$machine")
    for minor in $(seq $OLDEST_GLIBC -1 17); do platforms+=(--platform "manylinux_2_${minor}_$machine"); done
    "$work/tools/bin/pip" download --quiet --only-binary :all: --python-version "$version" "${platforms[@]}" \
        --dest "$work/out/$architecture" "$(echo "$root"/rimewatch-*.whl)[notify]" pip
    cp "$REPO"/deploy/{install.sh,lan-interface.sh,rimewatch{,-console}.service,rimewatch.yaml} "$work/out/$architecture"
}

for target; do build "${target%:*}" "${target#*:}"; done
mkdir -p "$out"
for folder in "$work"/out/*; do
    rm -rf "${out:?}/${folder##*/}"
    mv "$folder" "$out"
done
