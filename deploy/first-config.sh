#!/bin/bash
# Print a first configuration that captures on these interfaces.
# usage: first-config.sh eth0,eth1
set -euo pipefail

read -ra names <<<"${1//,/ }"
interfaces=$(IFS=, && echo "${names[*]}")
if ! [[ $interfaces =~ ^[A-Za-z0-9_.-]{1,15}(,[A-Za-z0-9_.-]{1,15})*$ ]]; then
    echo "rimewatch: '$1' is not an interface name" >&2
    exit 2
fi
for name in "${names[@]}"; do
    [[ -e /sys/class/net/$name ]] || echo "rimewatch: $name does not exist now; the sensor will wait for it" >&2
done
sed "s/interfaces: .*/interfaces: [\"${interfaces//,/\", \"}\"]/" "$(dirname "${BASH_SOURCE[0]}")/rimewatch.yaml"
