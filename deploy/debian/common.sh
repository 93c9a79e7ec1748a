# shellcheck shell=sh disable=SC2034
PREFIX=/usr/lib/rimewatch
CONFIG=/etc/rimewatch/rimewatch.yaml
UNITS="rimewatch.service rimewatch-console.service"
OLD=/opt/rimewatch # where the installer of 0.1.0 put its releases, and `current`, a link to the one in use

say() { echo "rimewatch: $*"; }
has_systemd() { [ -d /run/systemd/system ]; }
# Until the package has taken over, the services and the data are that installation's.
old_is_in_use() { readlink "$OLD/current" | grep -q "^$OLD/release-"; }
