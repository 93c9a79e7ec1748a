"""The kinds of destination. docs/contributing/architecture.md shows how to add one."""

from rimewatch.output.sink import Sink
from rimewatch.output.sinks import heartbeat, mqtt, notify, syslog

SINKS: list[type[Sink]] = [
    syslog.Syslog,
    mqtt.Mqtt,
    notify.Notify,
    heartbeat.Heartbeat,
]
