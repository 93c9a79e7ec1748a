#!/bin/bash
# Print the interface that faces the LAN and exit 0 or, if that is in doubt, print the choices and exit 1.
set -euo pipefail
shopt -s nullglob
NET=/sys/class/net

is_up() { [[ $(<"$NET/$1/operstate") =~ ^(up|unknown)$ ]]; }
has_address() { [[ -n $(ip -o address show dev "$1" scope global) ]]; }
is_access_point() { [[ $(iw dev "$1" info 2>/dev/null) == *"type AP"* ]]; }
forwards() { grep -qs 1 /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding; }

# The interfaces that carry a default route, and whatever they ride on.
uplinks=" "
for name in $({ ip -4 route show default; ip -6 route show default; } 2>/dev/null | grep -oP '\bdev \K\S+'); do
    uplinks+="$name "
    for lower in "$NET/$name"/lower_*; do uplinks+="${lower##*/lower_} "; done
done

# Ethernet and Wi-Fi, less the members of bridges and what containers and virtual machines bring.
choices=() up=() inner=() hubs=()
for path in "$NET"/*/; do
    name=$(basename "$path")
    [[ $(<"$path/type") == 1 && ! -e $path/master ]] || continue
    [[ $name =~ ^(docker|podman|cni|veth|virbr|lx[cd]br|incusbr|zt|tap|br-[0-9a-f]{12}$) ]] && continue
    choices+=("$name")
    is_up "$name" || continue
    up+=("$name")
    [[ $uplinks == *" $name "* ]] && continue
    inner+=("$name")
    if [[ -d $path/bridge ]] || is_access_point "$name"; then hubs+=("$name"); fi
done

if ((${#hubs[@]} == 1)); then
    echo "${hubs[0]}"
elif ((${#inner[@]} == 1)) && forwards && [[ $uplinks != " " ]] && has_address "${inner[0]}"; then
    echo "${inner[0]}" # a router with two sides
elif ((${#up[@]} == 1)) && { ! forwards || { ((${#choices[@]} == 1)) && has_address "${up[0]}"; }; }; then
    echo "${up[0]}" # an ordinary host; on a router whose LAN is unplugged, this would be the WAN
else
    echo "${choices[*]}"
    exit 1
fi
