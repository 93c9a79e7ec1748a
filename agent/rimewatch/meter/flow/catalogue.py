"""The one catalogue of features. The meter writes each into the field of its name in `values.pxd`."""

from typing import NamedTuple

# Other tools' ways to count, in which the meter gives a measurement when asked for "COUNTING:NAME". See original.py.
ORIGINAL, PADDED = COUNTINGS = "original", "original-padded"


class Feature(NamedTuple):
    name: str
    unit: str
    meaning: str
    phrase: str = ""  # how an alert words a value; {} stands for it
    share_of: str = ""  # for a share, the count that it is the share of
    field: str = ""  # its dotted place in `values.pxd`, if that is not its name
    bounded: bool = False  # a count that has a ceiling, so that a busier network does not raise it in proportion


_SPREADS = {"Max": "Largest", "Min": "Smallest", "Mean": "Mean", "Std": "Sample standard deviation of the"}
_SIDES = {"Fwd": "forward", "Bwd": "backward"}


def _column(field: str, name: str, unit: str, meaning: str) -> Feature:
    return Feature(name, unit, meaning, field=f"cic.{field}".lower())


def _spread(field: str, prefix: str, order: str, unit: str, what: str) -> list[Feature]:
    return [_column(f"{field}.{kind}", f"{prefix} {kind}", unit, f"{_SPREADS[kind]} {what}") for kind in order.split()]


def _both(field: str, name: str, unit: str, meaning: str) -> list[Feature]:
    return [_column(f"{side}.{field}", name.format(side), unit, meaning.format(word)) for side, word in _SIDES.items()]


def _gaps(side: str) -> list[Feature]:
    return [
        _column(f"{side}.iat_total", f"{side} IAT Total", "µs", f"Sum of the gaps between {_SIDES[side]} packets"),
        *_spread(f"{side}.iat", f"{side} IAT", "Mean Std Max Min", "µs", f"gap between {_SIDES[side]} packets"),
    ]


def _bulks(side: str) -> list[Feature]:
    bulk = f"{_SIDES[side]} bulk"
    return [
        _column(
            f"{side}.bulk_bytes",
            f"{side} Bytes/Bulk Avg",
            "bytes",
            f"Payload per {bulk} (4 or more data packets in a row)",
        ),
        _column(f"{side}.bulk_packets", f"{side} Packet/Bulk Avg", "packets", f"Packets per {bulk}"),
        _column(f"{side}.bulk_rate", f"{side} Bulk Rate Avg", "bytes/s", f"Payload rate within {bulk}s"),
    ]


def _subflows(side: str) -> list[Feature]:
    way, per_gap = _SIDES[side].title(), "divided by the number of gaps over 1 s; 0 without one"
    return [
        _column(f"{side}.subflow_packets", f"Subflow {side} Packets", "packets", f"{way} packets {per_gap}"),
        _column(f"{side}.subflow_bytes", f"Subflow {side} Bytes", "bytes", f"{way} payload {per_gap}"),
    ]


# The record's numeric identity, which CICFlowMeter writes among the addresses.
IDENTITY = [
    Feature("Src Port", "port", "Port of the forward side", field="src_port"),
    Feature("Dst Port", "port", "Port of the backward side", field="dst_port"),
    Feature("Protocol", "number", "IP protocol number", field="protocol"),
]

# CICFlowMeter's columns 8 to 93.
MEASUREMENTS = [
    _column("duration", "Flow Duration", "µs", "Time from the first packet to the last"),
    _column("fwd.packets", "Total Fwd Packet", "packets", "Forward packets"),
    _column("bwd.packets", "Total Bwd packets", "packets", "Backward packets"),
    *_both("bytes", "Total Length of {} Packet", "bytes", "Total {} payload"),
    *_spread("fwd.length", "Fwd Packet Length", "Max Min Mean Std", "bytes", "forward payload"),
    *_spread("bwd.length", "Bwd Packet Length", "Max Min Mean Std", "bytes", "backward payload"),
    _column("byte_rate", "Flow Bytes/s", "bytes/s", "Payload over the duration; -1 when that is 0"),
    _column("packet_rate", "Flow Packets/s", "packets/s", "Packets over the duration; -1 when that is 0"),
    *_spread("iat", "Flow IAT", "Mean Std Max Min", "µs", "gap between packets"),
    *_gaps("Fwd"),
    *_gaps("Bwd"),
    *_both("pushes", "{} PSH Flags", "packets", "Number of {} packets with PSH"),
    *_both("urgents", "{} URG Flags", "packets", "Number of {} packets with URG"),
    *_both("resets", "{} RST Flags", "packets", "Number of {} packets with RST"),
    *_both("header_bytes", "{} Header Length", "bytes", "Sum of the {} transport headers"),
    *_both("packet_rate", "{} Packets/s", "packets/s", "Rate of {} packets; 0 when the duration is 0"),
    *_spread("length", "Packet Length", "Min Max Mean Std", "bytes", "payload"),
    _column("length_variance", "Packet Length Variance", "bytes²", "Sample variance of the payload"),
    *(
        _column(flag, f"{flag} Flag Count", "packets", f"Number of packets with {flag}")
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWR", "ECE")
    ),
    _column("down_up_ratio", "Down/Up Ratio", "ratio", "Backward packets per forward packet"),
    _column("packet_size", "Average Packet Size", "bytes", "Payload per packet"),
    *_both("segment_size", "{} Segment Size Avg", "bytes", "Payload per {} packet"),
    *_bulks("Fwd"),
    *_bulks("Bwd"),
    *_subflows("Fwd"),
    *_subflows("Bwd"),
    _column("fwd.window", "FWD Init Win Bytes", "bytes", "Unscaled window of the first packet, if that is forward"),
    _column("bwd.window", "Bwd Init Win Bytes", "bytes", "First backward window above 0, unscaled"),
    *_both("data_packets", "{} Act Data Pkts", "packets", "Number of {} packets with payload"),
    *_both(
        "least_header", "{} Seg Size Min", "bytes", "Smallest {} transport header, if the first packet went that way"
    ),
    *_spread("active", "Active", "Mean Std Max Min", "µs", "burst that ended in a gap over 5 s"),
    *_spread("idle", "Idle", "Mean Std Max Min", "µs", "gap over 5 s"),
    _column("icmp_code", "ICMP Code", "number", "ICMP code of the first packet, or -1"),
    _column("icmp_type", "ICMP Type", "number", "ICMP type of the first packet, or -1"),
    *_both("repeats", "{} TCP Retrans. Count", "packets", "Number of {} packets that repeat an earlier one"),
    _column("repeats", "Total TCP Retrans. Count", "packets", "Number of packets that repeat an earlier one"),
    _column(
        "connection_time", "Total Connection Flow Time", "µs", "Age of the TCP or UDP connection, across its records"
    ),
]

# These come from a few counters. The other measurements are kept only while something reads one of them.
CHEAP = {
    "Flow Duration",
    "Total Fwd Packet",
    "Total Bwd packets",
    "Total Length of Fwd Packet",
    "Total Length of Bwd Packet",
    "Packet Length Mean",
}

CONDUCT = [
    Feature("flow_is_reply", "0 or 1", "The flow began like an answer"),
    Feature("flow_is_useful", "0 or 1", "The two sides held a real exchange, and not by ICMP"),
    Feature("flow_is_probe", "0 or 1", "One of the first few tries of a target that has never held an exchange"),
    Feature("flow_held", "0 or 1", "An open TCP connection that was seen to open, or only trickles text"),
    Feature("flow_stalled", "0 or 1", "Held, with nothing for the server to answer or the answer left unread"),
    Feature("flow_is_udp", "0 or 1", "The flow is UDP, where silence and repetition are often normal"),
]

# A name ends in its window. A target is a host and port; a dead one has never answered this source but to refuse.
# A host that DNS named is never a dead host, though its ports may be dead ports.
# Junk is flows that come to nothing but are not probes, ICMP, TCP out of sequence, and datagrams that are empty,
# refused or repeated. A crowd's counts are 0 for a useful flow, and for a probe of another port than the crowd's.
ACTIVITY = [
    Feature("src_flows_1m", "flows", "Flows that the source opened", "opened {} connections in a minute"),
    Feature("dst_sources_5s", "hosts", "Sources of new flows to the destination", "came from {} addresses in 5 s"),
    Feature(
        "crowd_dead_flows_5s",
        "flows",
        "Flows to the destination that come to nothing, each from a new source",
        "many sources opened {} flows in 5 s that came to nothing",
    ),
    Feature(
        "dst_requests_5s", "requests", "HTTP and MQTT requests to the destination", "the target got {} requests in 5 s"
    ),
    Feature(
        "pair_junk_5s",
        "packets",
        "Junk from the source to the destination",
        "sent {} packets in 5 s that led to no real exchange",
    ),
    Feature(
        "crowd_junk_5s",
        "packets",
        "Junk to the destination, each from another source than the last",
        "many sources sent {} packets in 5 s that led to no real exchange",
    ),
    Feature(
        "pair_unanswered_5s",
        "packets",
        "Datagrams from the source to the destination in flows with no reply",
        "sent {} unanswered packets in 5 s",
    ),
    Feature(
        "login_tries_1m",
        "tries",
        "The source's unaccepted login attempts at this target",
        "{} failed login attempts in a minute",
    ),
    Feature(
        "login_tries_1h", "tries", "The source's unaccepted login attempts at this target", "{} failed login attempts"
    ),
    Feature("login_failed_1h", "flows", "Connections that held such attempts", "{} connections failed to log in"),
    Feature(
        "login_failed_share_1h",
        "share",
        "Their share of the source's logins there",
        "{} of its logins failed",
        "login_failed_1h",
    ),
    Feature(
        "login_hosts_1h",
        "hosts",
        "Hosts that refused the source's login on this port, never accepted one, and were not simply tried again",
        "was refused a login by {} hosts",
    ),
    Feature(
        "login_guessed_hosts_1h",
        "hosts",
        "Those at which it tried several passwords",
        "tried several passwords on each of {} hosts",
    ),
    Feature(
        "login_paced_hosts_1d",
        "hosts",
        "Such hosts, counting at most one a minute",
        "went on from host to host, and was refused a login by at least {} in a day",
    ),
    Feature(
        "service_flows_5s", "flows", "New flows from the source to this target", "{} connections to one port in 5 s"
    ),
    Feature("service_requests_5s", "requests", "Its HTTP and MQTT requests to this target", "sent {} requests in 5 s"),
    Feature("service_held_1m", "flows", "Its connections held open to this target", "holds {} connections open"),
    Feature("service_stalled_1m", "flows", "Those that are stalled", "keeps {} connections waiting"),
    Feature(
        "pair_flows_5s",
        "flows",
        "New flows from the source to the destination, but for answers and probes of at most 96 bytes",
        "opened {} connections to one host in 5 s",
    ),
    Feature(
        "crowd_half_open_1m",
        "flows",
        "SYNs to the destination that come to nothing and are never sent again, each from a new source",
        "{} new sources left a connection unfinished in a minute",
    ),
    Feature(
        "pair_retries_1m",
        "flows",
        "The source's repeated connections that the destination refused; 0 for one that was accepted",
        "was refused {} times in a minute, and tries again at once",
    ),
    Feature(
        "crowd_retrying_1m",
        "hosts",
        "Clients whose last three connections to a port of the destination failed; 0 unless the source is one",
        "{} clients keep trying to connect, and none of them is accepted",
    ),
    Feature(
        "web_misses_1h",
        "requests",
        "Different HTTP requests to this target that it answered with an error or 301, less two for each page served",
        "asked a web server for {} or so different pages that it did not serve",
    ),
    Feature(
        "sweep_block_hosts",
        "hosts",
        "Addresses of one /24 tried on this port within four hours, answered or not; 0 but for a first try that "
        "holds no exchange by TCP or UDP",
        "tried {} of the 256 addresses of one range",
        bounded=True,
    ),
]

# These are 0 unless the flow is itself a probe, so that what else a scanner does is judged on its own.
PROBING = [
    Feature(
        "src_dead_targets_1h", "targets", "The source's dead targets", "tried {} services that were closed or silent"
    ),
    Feature(
        "src_dead_near_1h",
        "targets",
        "Those within the same 4,096 addresses as the target before",
        "probed {} ports or neighbouring addresses",
    ),
    Feature(
        "src_dead_swept_1h",
        "targets",
        "Swept ones: those on a port with four dead hosts before them",
        "found the same few ports closed or silent {} times",
    ),
    Feature(
        "pair_dead_ports_1m",
        "ports",
        "Dead ports that the source tried on the destination, by TCP or with at most 96 bytes",
        "tried {} closed or silent ports of one host in a minute",
    ),
    Feature(
        "pair_dead_ports_1h",
        "ports",
        "Dead ports that the source tried on the destination, by TCP or with at most 96 bytes",
        "tried {} closed or silent ports of one host",
    ),
    Feature(
        "pair_dead_low_ports_1h",
        "ports",
        "Those below 1024, and portless protocols",
        "tried {} well-known ports of one host that were closed or silent",
    ),
    Feature(
        "sweep_dead_hosts_1m",
        "hosts",
        "Dead hosts that the source tried on this port",
        "tried {} hosts in a minute that refused or were silent",
    ),
    Feature(
        "sweep_dead_hosts_1h",
        "hosts",
        "Dead hosts that the source tried on this port",
        "tried {} hosts in the same way that refused or were silent",
    ),
    Feature(
        "sweep_dead_telnet_1h",
        "hosts",
        "The same, if the port is Telnet's and the host is far outside, which is how a bot looks for victims",
        "tried Telnet on {} hosts that refused or were silent",
    ),
    Feature(
        "src_swept_share_1h",
        "share",
        "The share of the source's dead targets that were swept",
        "{} of its failed tries were on the same few ports",
        "src_dead_swept_1h",
    ),
    Feature(
        "sweep_dead_share_1h",
        "share",
        "Dead share of the hosts that it tried on this port",
        "{} of the hosts tried refused or were silent",
        "sweep_dead_hosts_1h",
    ),
    Feature(
        "src_dead_share_1h",
        "share",
        "Dead share of all the targets that the source tried",
        "{} of the services that it tried were closed or silent",
        "src_dead_targets_1h",
    ),
    Feature(
        "pair_unused_ports_1d",
        "ports",
        "Ports tried there and never used: TCP and well-known dead ones in a day, and in an hour those that only "
        "accepted, or that were dead to a longer datagram sent slower than a flood's",
        "tried {} ports of one host and used none of them",
    ),
    Feature(
        "sweep_dead_neighbours_1h",
        "hosts",
        "Dead hosts on this port within the same 4,096 addresses as the host before",
        "tried {} neighbouring addresses that were closed or silent",
    ),
]

# A name counts once, if 16 of its characters are new or it fetches data, and not if its address is then visited.
# A contact is a host's TCP traffic to an outside address and port that nothing vouches for. A beat is data from the
# host after a pause. One that is in step adds 1, and any other takes 2 away.
COVERT = [
    Feature(
        "dns_names_5m",
        "names",
        "Different names that the source asked for under this flow's domain",
        "asked for {} different names under one domain in 5 minutes",
    ),
    Feature(
        "dns_bytes_5m",
        "bytes",
        "What was new in those names, and the data in their answers",
        "carried about {} bytes in names and answers in 5 minutes",
    ),
    Feature(
        "dns_long_names_10m",
        "names",
        "Those with 44 or more new characters",
        "{} names in 10 minutes were long, and unlike the one before",
    ),
    Feature(
        "dns_data_answers_10m",
        "names",
        "Those that fetched new text, a lone alias or false addresses, or asked for a NULL, KEY or private record",
        "{} look-ups in 10 minutes were for data, not for an address",
    ),
    Feature(
        "dns_missing_domains_1h",
        "domains",
        "Whole domains that the source asked for and that do not exist, less those that do; 0 unless this is one",
        "asked for at least {} different domains that do not exist",
    ),
    Feature(
        "echo_carrying_10m",
        "packets",
        "Echo replies unlike their requests, and echoes with new content that is text, bulky or changes in size",
        "{} pings or replies in 10 minutes carried changing data",
    ),
    Feature(
        "contact_calls",
        "flows",
        "Beats that were new connections, if DNS did not name the peer and fewer than three devices call it",
        "connected at least {} times, in a steady rhythm, to an outside address for which no name was seen",
    ),
    Feature(
        "contact_odd_calls",
        "flows",
        "Those on a port that is neither the web's nor a common service's",
        "connected at least {} times, in a steady rhythm, to an unusual port of a nameless outside address",
    ),
    Feature(
        "contact_odd_beats_5m",
        "beats",
        "As many beats as fit into 5 minutes, on a port that is neither the web's nor a common service's",
        "sent to an unusual port of one outside address about {} times in 5 minutes, in a steady rhythm",
    ),
    Feature(
        "contact_false_beats",
        "beats",
        "Beats on the port of FTP, SSH, Telnet or mail, in another protocol",
        "sent to one outside address at least {} times in a steady rhythm, in a protocol that is not the port's",
    ),
]

SURROUNDINGS = ACTIVITY + PROBING + COVERT
CONTEXT = CONDUCT + SURROUNDINGS

FEATURES = {feature.name: feature for feature in (*IDENTITY, *MEASUREMENTS, *CONTEXT)}

# What the features' meanings depend on. A bundle records these, and is refused by a meter that has others.
METER_SETTINGS: dict[str, float] = {"flow_timeout_s": 120}
