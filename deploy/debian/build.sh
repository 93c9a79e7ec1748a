#!/bin/bash
# Build the Debian package, with every Python library inside it. See docs/howto/install.md.
# usage: build.sh OUT WORK [ARCHITECTURE:DEBIAN...]      for example: build.sh dist build/deb arm64:13
# With no target it builds for this machine. WORK keeps what makes the next build quicker.
set -euo pipefail
shopt -s nullglob
umask 022

HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
REPO=${HERE%/*/*}
PYTHON=/usr/bin/python3 # the system's, which the package will run on
PREFIX=usr/lib/rimewatch # a virtual environment, so that its libraries and the system's never meet
declare -A SUITE=([12]=bookworm [13]=trixie) PYTHON_OF=([12]=3.11 [13]=3.13) MACHINE=([amd64]=x86_64 [arm64]=aarch64)

out=$(realpath -m "${1:?give the output folder}")
work=$(realpath -m "${2:?give a folder to work in}")
shift 2

say() { echo "rimewatch: $*"; }
refuse() {
    say "$*" >&2
    exit 2
}

check_target() {
    local architecture=${1%:*} release=${1#*:}
    [[ $1 =~ ^(amd64|arm64): ]] || refuse "$1: a target is amd64 or arm64, with Debian's release, such as arm64:13"
    [[ $1 != "$native" ]] || return 0
    [[ $release =~ ^(12|13)$ ]] || refuse "$1: the release of Debian is 12 or 13"
    if ! [[ ${native#*:} =~ ^(12|13)$ ]] || ((${native#*:} > release)); then
        refuse "$1: build this on Debian 12, as a newer C library would not suit it"
    fi
    command -v mmdebstrap >/dev/null || refuse "$1: run \`sudo apt install mmdebstrap\`"
    echo '#include <stdlib.h>' | "${MACHINE[$architecture]}-linux-gnu-gcc" -shared -x c -o /dev/null - 2>/dev/null ||
        refuse "$1: run \`sudo apt install crossbuild-essential-$architecture\`"
}

# The copy keeps each file's time, so Cython translates only what has changed.
copy_sources() {
    mkdir -p "$work/source"
    find "$work/source" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
    tar -C "$REPO" -c --exclude='*.so' --exclude=__pycache__ agent trainer models deploy docs \
        pyproject.toml setup.py MANIFEST.in README.md CHANGELOG.md LICENSE | tar -C "$work/source" -x --no-same-owner
    printf 'Name: rimewatch\nVersion: %s\n' "$version" >"$work/source/PKG-INFO"
}

# Compile against the headers of the Python that the target's Debian ships.
compile() {
    local headers=/usr/include tag=cp${python/./}
    if [[ $target != "$native" ]]; then
        headers=$folder/usr/include
        if [[ ! -d $headers ]]; then
            mmdebstrap --quiet --variant=extract --architectures="$architecture" --include="libpython$python-dev" \
                "${SUITE[$release]}" "$folder/headers.tar" # not a pipe, which tar may close early
            tar -C "$folder" -xf "$folder/headers.tar" ./usr/include
            rm "$folder/headers.tar"
        fi
    fi
    rm -rf "$work"/source/build/{lib,temp,bdist}* "$folder"/*.whl
    CC="$machine-linux-gnu-gcc" LDSHARED="$machine-linux-gnu-gcc -shared -s -Wl,-z,relro,-z,now" \
        CFLAGS="-DNDEBUG -fwrapv -fstack-protector-strong -I'$headers/python$python' -idirafter '$headers'" \
        SETUPTOOLS_EXT_SUFFIX=".cpython-${python/./}-$machine-linux-gnu.so" _PYTHON_HOST_PLATFORM="linux-$machine" \
        "$tools" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$folder" "$work/source"
    "$tools" -m wheel tags --remove --python-tag "$tag" --abi-tag "$tag" "$folder"/rimewatch-*.whl >/dev/null
}

install_program() {
    local site=$root/$PREFIX/lib/python$python/site-packages wheels=("$folder"/rimewatch-*.whl) minor name
    local platforms=(--platform "linux_$machine" --platform "manylinux2014_$machine")
    for minor in $(seq "${glibc#*.}" -1 17); do platforms+=(--platform "manylinux_2_${minor}_$machine"); done
    "$tools" -m pip install --quiet --no-compile --no-warn-conflicts --only-binary :all: --python-version "$python" \
        "${platforms[@]}" --target "$site" "${wheels[0]}[notify]"
    # What a sensor never loads: tests, tools for converting models, and onnxruntime's second copy, for C programs.
    rm -rf "${site:?}"/bin "$site"/*.dist-info/direct_url.json "$site"/numpy/{,*/}tests \
        "$site"/onnxruntime/{datasets,quantization,tools,transformers,capi/libonnxruntime.so*}
    find "$site" -type f -exec chmod 644 {} +
    # Notifications then trust what the system does: a site's own authority, and roots that are kept up to date.
    ln -sf /etc/ssl/certs/ca-certificates.crt "$site/certifi/cacert.pem"

    mkdir -p "$root/$PREFIX/bin" "$root/usr/bin"
    printf 'home = /usr/bin\ninclude-system-site-packages = false\n' >"$root/$PREFIX/pyvenv.cfg"
    ln -s "/usr/bin/python$python" "$root/$PREFIX/bin/python"
    for name in rimewatch apprise; do
        printf '#!/%s/bin/python\nfrom %s.cli import main\n\nraise SystemExit(main())\n' "$PREFIX" "$name" |
            install /dev/stdin "$root/$PREFIX/bin/$name"
    done
    ln -s "../${PREFIX#usr/}/bin/rimewatch" "$root/usr/bin/rimewatch"
}

install_the_rest() (
    local documents=$root/usr/share/doc/rimewatch
    cd "$work/source/deploy"
    install -D -m 644 -t "$root/usr/lib/systemd/system" rimewatch.service rimewatch-console.service
    install -D -t "$root/usr/share/rimewatch" lan-interface.sh first-config.sh
    cp -r rimewatch.yaml fail2ban lists rsyslog wazuh "$root/usr/share/rimewatch"
    install -D -m 644 debian/lintian-overrides "$root/usr/share/lintian/overrides/rimewatch"
    cp -r "$work/manual/." "$root/usr/share"
    mkdir -p "$documents"
    cp -r ../README.md ../CHANGELOG.md ../docs "$documents"
    install -D -t "$documents/models/default" -m 644 ../models/default/MODEL_CARD.md
    "$tools" debian/licences.py "$root/$PREFIX/lib/python$python/site-packages" "$documents"
    printf 'rimewatch (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' "$full_version" \
        "$(sed -n 's/^Maintainer: //p' debian/control)" "$(date -Ru)" | gzip -9n >"$documents/changelog.gz"
    chmod -R u=rwX,go=rX "$root"
)

prepare() {
    target=$1 architecture=${1%:*} release=${1#*:}
    machine=${MACHINE[$architecture]} folder=$work/$architecture-$release
    root=$folder/root full_version=$version~deb$release
    if [[ $target == "$native" ]]; then
        python=$("$PYTHON" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    else
        python=${PYTHON_OF[$release]}
    fi
    [[ ! -d $root ]] || return 0
    say "compiling for $target, which takes some minutes"
    mkdir -p "$folder"
    compile
    install_program
}

pack() {
    local scripts=$work/source/deploy/debian package=$out/rimewatch_${full_version}_$architecture.deb name
    install_the_rest
    install -D -m 644 -t "$root/DEBIAN" "$scripts/templates"
    for name in config postinst prerm postrm; do # each must stand alone, so it gets a copy of what they share
        sed -e "/^#COMMON#/{r $scripts/common.sh" -e 'd}' "$scripts/$name" | install /dev/stdin "$root/DEBIAN/$name"
    done
    sed -e "s/@VERSION@/$full_version/; s/@ARCHITECTURE@/$architecture/; s/@PYTHON@/$python/; s/@GLIBC@/$glibc/" \
        -e "s/@SIZE@/$(du -sk "$root/usr" | cut -f1)/" "$scripts/control" >"$root/DEBIAN/control"
    (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    mkdir -p "$out"
    rm -f "$out"/rimewatch_*~deb"$release"_"$architecture".deb
    # Stronger compression would take more memory and time than a small board has to spare.
    dpkg-deb --root-owner-group -Zxz -z1 --threads-max=2 --build "$root" "$package" >/dev/null
    say "built $package"
}

# shellcheck source=/dev/null
native=$(dpkg --print-architecture):$(. /etc/os-release && echo "${VERSION_ID:-0}")
glibc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
(($#)) || set -- "$native"
for target; do check_target "$target"; done
mapfile -t needed <"$HERE/build-packages"
for name in "${needed[@]}"; do
    [[ $(dpkg-query -Wf '${db:Status-Status} ' "$name" 2>/dev/null) == installed* ]] ||
        refuse "run \`sudo apt install ${needed[*]}\`"
done
"$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || refuse "$PYTHON: Python 3.11 or later is needed"

rm -rf "$work"/{*/root,manual,tmp}
mkdir -p "$work/tmp"
export TMPDIR=$work/tmp # /tmp may be in memory
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONDONTWRITEBYTECODE=1
version=$(PYTHONPATH=$REPO/agent "$PYTHON" -Pc 'import rimewatch.version as v, rimewatch as r; print(v.of_sources(r.__version__))')
copy_sources
tools=$work/tools/bin/python
"$PYTHON" -m venv "$work/tools"
"$tools" -m pip install --quiet 'setuptools>=77.0.3' 'cython>=3.3.2' wheel argparse-manpage shtab

# Only this machine's build can be run here, so it is always made: to be tested, and to describe the commands.
prepare "$native"
"$root/$PREFIX/bin/python" -Pm rimewatch check --config "$work/source/deploy/rimewatch.yaml" --no-capture >/dev/null
PYTHONPATH=$root/$PREFIX/lib/python$python/site-packages "$tools" "$HERE/manual.py" "$work/manual"
for each in $(printf '%s\n' "$@" | sort -u); do
    prepare "$each"
    pack
done
