# Every feature of one sample, as doubles and nothing else. The catalogue finds each by its name.
# Cimport this only where values are written, so that a new feature recompiles little.

from rimewatch.meter.flow.cic_stats cimport Columns

cdef struct Values:
    double src_port
    double dst_port
    double protocol
    Columns cic

    # Conduct
    double flow_is_reply
    double flow_is_useful
    double flow_is_probe
    double flow_held
    double flow_stalled
    double flow_is_udp

    # Activity
    double src_flows_1m
    double dst_sources_5s
    double crowd_dead_flows_5s
    double dst_requests_5s
    double pair_junk_5s
    double crowd_junk_5s
    double pair_unanswered_5s
    double service_flows_5s
    double service_requests_5s
    double service_held_1m
    double service_stalled_1m
    double pair_flows_5s
    double crowd_half_open_1m
    double pair_retries_1m
    double crowd_retrying_1m
    double web_misses_1h
    double sweep_block_hosts

    # Probing
    double src_dead_targets_1h
    double src_dead_near_1h
    double src_dead_swept_1h
    double pair_dead_ports_1m
    double pair_dead_ports_1h
    double pair_dead_low_ports_1h
    double sweep_dead_hosts_1m
    double sweep_dead_hosts_1h
    double sweep_dead_telnet_1h
    double src_swept_share_1h
    double sweep_dead_share_1h
    double src_dead_share_1h
    double pair_unused_ports_1d
    double sweep_dead_neighbours_1h

    # Covert channels
    double dns_names_5m
    double dns_bytes_5m
    double dns_long_names_10m
    double dns_data_answers_10m
    double dns_missing_domains_1h
    double echo_carrying_10m
    double contact_calls
    double contact_odd_calls
    double contact_odd_beats_5m
    double contact_false_beats

    # Logins
    double login_tries_1m
    double login_tries_1h
    double login_failed_1h
    double login_failed_share_1h
    double login_hosts_1h
    double login_guessed_hosts_1h
    double login_paced_hosts_1d
