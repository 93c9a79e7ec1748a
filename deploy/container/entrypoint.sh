#!/bin/bash
# The image's `rimewatch`. A bare `run` or `console` does what the package's units do, and the rest is passed on.
set -euo pipefail
umask 027
CONFIG=/etc/rimewatch/rimewatch.yaml
SHARE=/usr/share/rimewatch
WITH_NET_RAW=(/usr/local/libexec/setpriv --inh-caps +net_raw --ambient-caps +net_raw)

write_configuration() {
    local interface=${RIMEWATCH_INTERFACE:-} text
    if [[ -z $interface ]] && ! interface=$("$SHARE/lan-interface.sh"); then
        echo "rimewatch: cannot tell which interface faces the LAN (${interface:-none found}): set RIMEWATCH_INTERFACE" >&2
        exit 2
    fi
    text=$("$SHARE/first-config.sh" "$interface")
    sed '/^    - local$/d; s/^# After a change:.*/# After a change:  docker compose restart/' <<<"$text" |
        sed 's/^  syslog:$/  syslog: []  # a container has no journal; delete the brackets to add a collector/' >"$CONFIG.new"
    mv "$CONFIG.new" "$CONFIG"
    echo "rimewatch: capturing on $interface"
}

wait_for_user() {
    trap exit TERM INT
    echo "rimewatch: to open the console, run \`docker compose exec console rimewatch console user NAME\`"
    until [[ -s /var/lib/rimewatch/console/accounts.db ]]; do sleep 1; done
}

if [[ $* == run ]]; then
    [[ -e $CONFIG ]] || write_configuration
    set -- run --config "$CONFIG"
elif [[ $* == console && ! -s /var/lib/rimewatch/console/accounts.db ]]; then
    wait_for_user
fi
if [[ ${1:-} =~ ^(run|check)$ ]] && "${WITH_NET_RAW[@]}" true 2>/dev/null; then
    exec "${WITH_NET_RAW[@]}" /usr/bin/rimewatch "$@"
fi
exec /usr/bin/rimewatch "$@"
