#!/bin/bash
# Build the Debian package from this checkout, and install it. See docs/howto/install.md.
set -euo pipefail
umask 022
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CONFIG=/etc/rimewatch/rimewatch.yaml
CACHE=/var/cache/rimewatch # holds the package that is installed, to go back to

usage() {
    cat <<END
usage: sudo $0 [-i IFACE]
       sudo $0 --uninstall [--purge]

  -i, --interface IFACE  capture here (several: eth0,eth1); by default the LAN side is picked
  --uninstall            remove the program, and keep configuration, state and logs
  --purge                remove those too
END
}

say() { echo "rimewatch: $*"; }
refuse() {
    say "$*" >&2
    exit 2
}
apt_get() { apt-get --yes -qq -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=600 "$@"; }
state_of() { dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null || true; }

check_system() {
    # A Pi often runs a 64-bit kernel under 32-bit programs, so uname would mislead.
    [[ $(getconf LONG_BIT) == 64 ]] ||
        refuse "this system is 32-bit, and onnxruntime needs 64 bits: install 64-bit Raspberry Pi OS or Debian"
    ((EUID == 0)) || refuse "run this with sudo"
    [[ -d /run/systemd/system ]] || refuse "this system does not run systemd"
}

# The package would find these faults too, but only after the long build.
check_interface() {
    local choices
    if [[ -e $CONFIG ]]; then
        [[ -z $interface ]] || say "keeping $CONFIG, so -i is not used; edit capture.interfaces there"
        interface=''
    elif [[ -n $interface ]]; then
        bash "$HERE/first-config.sh" "$interface" >/dev/null
    elif [[ ! -t 0 ]] && ! choices=$(bash "$HERE/lan-interface.sh"); then
        refuse "cannot tell which interface faces the LAN (${choices:-none found}): give -i IFACE"
    fi
}

install_build_tools() {
    local name missing=()
    while read -r name; do
        [[ $(state_of "$name") == installed ]] || missing+=("$name")
    done <"$HERE/debian/build-packages"
    apt_get update || true # for what the package needs, too
    if ((${#missing[@]})); then
        say "installing ${missing[*]}"
        apt_get install --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

install_or_upgrade() {
    local previous
    check_interface
    install_build_tools
    work=$(mktemp -d /var/tmp/rimewatch-XXXXXX) # root leaves no build files in the checkout
    trap 'rm -rf "$work"' EXIT
    chmod 755 "$work"
    PIP_NO_CACHE_DIR=1 bash "$HERE/debian/build.sh" "$work" "$work/build"
    [[ -z $interface ]] || debconf-set-selections <<<"rimewatch rimewatch/interface string $interface"
    previous=$CACHE/$(dpkg-query -Wf '${Package}_${Version}_${Architecture}' rimewatch 2>/dev/null || true).deb
    if ! apt_get install --reinstall --allow-downgrades "$work"/rimewatch_*.deb; then
        if [[ -e $previous ]] && dpkg --install "$previous"; then
            say "the upgrade failed, and the old version is kept" >&2
        fi
        exit 1
    fi
    rm -rf "$CACHE"
    install -D -m 644 -t "$CACHE" "$work"/rimewatch_*.deb
}

uninstall() {
    [[ $(state_of rimewatch) =~ ^(not-installed|)$ ]] &&
        refuse "the package is not installed. To remove 0.1.0, run the installer of that release with --uninstall"
    apt_get "$removal" rimewatch
}

action=install_or_upgrade removal=remove interface=''
while (($#)); do
    case $1 in
    -i | --interface)
        [[ -n ${2:-} ]] || refuse "$1 needs a value"
        interface+=${interface:+,}$2
        shift
        ;;
    --uninstall) action=uninstall ;;
    --purge) action=uninstall removal=purge ;;
    -h | --help) usage && exit ;;
    *) refuse "unknown option $1 (see --help)" ;;
    esac
    shift
done
check_system
exec 9>/run/rimewatch-install.lock
flock -n 9 || refuse "another installer is running"
$action
