#!/bin/bash
# Install, upgrade or remove the Rimewatch service. See docs/howto/install.md.
set -euo pipefail
shopt -s nullglob
umask 022
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PREFIX=/opt/rimewatch # one virtual environment for each installation, and `current`, a link to the one in use
CONFIG=/etc/rimewatch/rimewatch.yaml
UNIT=/etc/systemd/system/rimewatch.service
CONSOLE_UNIT=/etc/systemd/system/rimewatch-console.service
COMMAND=/usr/local/bin/rimewatch
PYTHON=/usr/bin/python3 # the system's: the service cannot see one in a home folder

usage() {
    cat <<END
usage: sudo $0 [-i IFACE] [--wheels DIR]
       sudo $0 --uninstall [--purge]

  -i, --interface IFACE  capture here (several: eth0,eth1); by default the LAN side is picked
  --wheels DIR           install with no network or compiler, from the folder that \`make wheels\` built
  --uninstall            remove the program, and keep configuration, state and logs
  --purge                remove those too
END
}

say() { echo "rimewatch: $*"; }
refuse() {
    say "$*" >&2
    exit 2
}

check_system() {
    # A Pi often runs a 64-bit kernel under 32-bit programs, so uname would mislead.
    [[ $(getconf LONG_BIT) == 64 ]] ||
        refuse "this system is 32-bit, and onnxruntime needs 64 bits: install 64-bit Raspberry Pi OS or Debian"
    ((EUID == 0)) || refuse "run this with sudo"
    [[ -d /run/systemd/system ]] || refuse "this system does not run systemd"
}

choose_interface() {
    if [[ -z $interface ]] && ! interface=$(bash "$HERE/lan-interface.sh"); then
        [[ -t 0 ]] || refuse "cannot tell which interface faces the LAN (${interface:-none found}): give -i IFACE"
        ip -brief address
        read -rp "Which interface sees the LAN's traffic (${interface// /, })? " interface
    fi
    interface=${interface// /}
    [[ $interface =~ ^[A-Za-z0-9_.-]{1,15}(,[A-Za-z0-9_.-]{1,15})*$ ]] || refuse "'$interface' is not an interface name"
    local name
    for name in ${interface//,/ }; do
        [[ -e /sys/class/net/$name ]] || say "$name does not exist now; the service will wait for it"
    done
    say "capturing on $interface"
}

find_wheels() {
    local beside=("$HERE"/rimewatch-*.whl) architecture package
    if [[ -z $wheels ]] && ((${#beside[@]})); then wheels=$HERE; fi
    [[ -n $wheels ]] || return 0
    architecture=$(dpkg --print-architecture)
    if [[ -d $wheels/$architecture ]]; then wheels=$wheels/$architecture; fi
    for package in rimewatch pip; do
        compgen -G "$wheels/$package-*.whl" >/dev/null || refuse "$wheels: not a folder from \`make wheels\`"
    done
}

install_build_tools() {
    local package missing=()
    for package in python3-venv python3-dev gcc libc6-dev openssl; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    [[ $(ldconfig -p) == *libpcap.so* ]] || missing+=(libpcap0.8)
    if ((${#missing[@]})); then
        say "installing ${missing[*]}"
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
    fi
}

build_release() {
    local options=(install --quiet --no-cache-dir --disable-pip-version-check)
    [[ -n $wheels ]] || install_build_tools
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || refuse "$PYTHON: Python 3.11 or later is needed"
    if [[ -n $wheels ]]; then
        local pips=("$wheels"/pip-*.whl) # run from its wheel, as Debian's own is in a package that may be missing
        "$PYTHON" -m venv --without-pip "$release"
        "$release/bin/python" "${pips[0]}/pip" --isolated "${options[@]}" --no-index --find-links "$wheels" \
            'rimewatch[notify]'
    else
        say "compiling, which takes a few minutes"
        # From a copy, so that root leaves no build files in the checkout.
        mkdir "$release/source"
        tar -C "$HERE/.." -c --exclude='*.so' --exclude=__pycache__ \
            agent trainer models pyproject.toml setup.py MANIFEST.in README.md LICENSE | tar -C "$release/source" -x
        "$PYTHON" -m venv "$release"
        TMPDIR=$release/source "$release/bin/pip" "${options[@]}" "$release/source[notify]"
        rm -rf "$release/source"
    fi
    chmod -R a+rX "$release"
}

write_configuration() {
    getent group rimewatch >/dev/null || groupadd --system rimewatch
    getent passwd rimewatch >/dev/null ||
        useradd --system --gid rimewatch --home-dir /var/lib/rimewatch --shell /usr/sbin/nologin rimewatch
    getent passwd rimewatch-console >/dev/null ||
        useradd --system --gid rimewatch --home-dir /nonexistent --shell /usr/sbin/nologin rimewatch-console
    if [[ ! -e $CONFIG ]]; then
        install -d -m 750 -g rimewatch "${CONFIG%/*}"
        sed "s/interfaces: .*/interfaces: [\"${interface//,/\", \"}\"]/" "$HERE/rimewatch.yaml" |
            install -m 640 -g rimewatch /dev/stdin "$CONFIG"
    fi
}

use_release() {
    ln -sfn "$1" "$PREFIX/next"
    mv -T "$PREFIX/next" "$PREFIX/current"
    install -m 644 "$1/rimewatch.service" "$UNIT"
    ln -sfn "$PREFIX/current/bin/rimewatch" "$COMMAND"
    sync -f "$PREFIX" "$UNIT"
    systemctl daemon-reload
    systemctl restart rimewatch
}

# Only once the sensor is known to work, so that there is nothing of this to roll back.
install_console() {
    install -m 644 "$HERE/rimewatch-console.service" "$CONSOLE_UNIT"
    systemctl daemon-reload
    systemctl enable --quiet rimewatch-console
    systemctl restart rimewatch-console || say "the console did not start: see \`journalctl -u rimewatch-console\`"
}

# Ready is not enough: it must still be the same process a moment later.
stays_up() {
    local pid
    pid=$(systemctl show -P MainPID rimewatch)
    sleep 3
    [[ $pid != 0 && $pid == $(systemctl show -P MainPID rimewatch) ]]
}

remove_program() {
    if [[ -e $CONSOLE_UNIT ]]; then systemctl disable --quiet --now rimewatch-console; fi
    if [[ -e $UNIT ]]; then systemctl disable --quiet --now rimewatch; fi
    if [[ $(readlink "$COMMAND") == "$PREFIX"/* ]]; then rm "$COMMAND"; fi
    rm -rf "$UNIT" "$CONSOLE_UNIT" "$PREFIX"
    systemctl daemon-reload
}

roll_back() {
    set +e
    trap '' INT TERM HUP
    if [[ $(readlink "$PREFIX/current") == "$release" ]]; then
        journalctl --no-pager -u rimewatch -n 10 -o cat >&2
        if [[ -n $previous ]]; then use_release "$previous"; fi
    fi
    rm -rf "$release"
    if [[ -n $previous ]]; then
        say "the upgrade failed, and the old version is kept" >&2
    else
        remove_program
        say "the installation failed" >&2
    fi
    exit 1
}

install_or_upgrade() {
    find_wheels
    if [[ ! -e $CONFIG ]]; then
        choose_interface
    elif [[ -n $interface ]]; then
        say "keeping $CONFIG, so -i is not used; edit capture.interfaces there"
    fi
    previous=$(readlink "$PREFIX/current" || true)
    mkdir -p "$PREFIX"
    release=$(mktemp -d "$PREFIX/release-XXXXXX")
    trap roll_back EXIT
    build_release
    cp "$HERE/rimewatch.service" "$release/"
    write_configuration
    # As the service's user, who may not be able to read what root can.
    (cd / && runuser -u rimewatch -- "$release/bin/rimewatch" check --config "$CONFIG" --no-capture)
    use_release "$release"
    stays_up
    systemctl enable --quiet rimewatch
    trap - EXIT
    install_console
    local old
    for old in "$PREFIX"/release-*; do
        [[ $old == "$release" ]] || rm -rf "$old"
    done
    say "running. See \`sudo rimewatch status\`; the configuration is $CONFIG"
    systemctl is-active --quiet rimewatch-console ||
        say "for the console on your phone, run \`sudo rimewatch console user NAME\`"
}

uninstall() {
    remove_program
    if [[ -z $purge ]]; then
        say "removed. ${CONFIG%/*}, /var/lib/rimewatch and /var/log/rimewatch are kept; --purge removes them"
        return
    fi
    rm -rf "${CONFIG%/*}" /var/lib/rimewatch /var/log/rimewatch "$UNIT.d" "$CONSOLE_UNIT.d"
    if getent passwd rimewatch-console >/dev/null; then userdel rimewatch-console; fi
    if getent passwd rimewatch >/dev/null; then userdel rimewatch; fi
    if getent group rimewatch >/dev/null; then groupdel rimewatch; fi
    say "removed, with its configuration, state and logs"
}

action=install_or_upgrade interface='' wheels='' purge=''
while (($#)); do
    case $1 in
    -i | --interface | --wheels)
        [[ -n ${2:-} ]] || refuse "$1 needs a value"
        if [[ $1 == --wheels ]]; then wheels=$(realpath -m "$2"); else interface+=${interface:+,}$2; fi
        shift
        ;;
    --uninstall) action=uninstall ;;
    --purge) action=uninstall purge=yes ;;
    -h | --help) usage && exit ;;
    *) refuse "unknown option $1 (see --help)" ;;
    esac
    shift
done
check_system
exec 9>/run/rimewatch-install.lock
flock -n 9 || refuse "another installer is running"
$action
