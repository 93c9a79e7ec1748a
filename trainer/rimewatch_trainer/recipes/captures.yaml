description: The shipped model. ROSE-BOX for each family against the rest, judged by incidents on unseen origins.
prepare:
  balance: smote
  strength: 0.15
select:
  method: forest
  evaluations: 3
  tolerance: -0.05  # a score by incidents is noisy, so a feature is left out only for a clear gain
model:
  kind: xgboost
  # Most rows have small counts, so few bins would leave none where ordinary traffic ends.
  params: {n_estimators: 20, max_depth: 5, learning_rate: 0.5, min_child_weight: 1, max_bin: 2048}
tune:
  method: bayes
  evaluations: 4
  population: 2
  space:
    learning_rate: {low: 0.4, high: 0.7, log: true}
    max_depth: {low: 4, high: 6}
    min_child_weight: {low: 0.3, high: 3.0, log: true}
    colsample_bynode: {low: 0.5, high: 1.0}
limits: {features: 40, size_kb: 900}
search_rows: 40000
captures:
  not_learnt: [arp_spoof, exploit, ics_command, spoof]
  both_directions:
    - dead_broker_refused-*
    - ftp_files_active-*
    - full_gateway_*
    - game_browser-*
    - long_names_visited-*
    - named_discovery-*
    - latency_pings-*
    - path_trace-*
    - peer_to_peer_*
    - retry_storm_*
    - scada_persistent-*
    - served_lookups_*
    - uptime_monitor_*
    - walled_in-*
  hard_negatives:
    - calling_home_*
    - forgotten_password-*
    - full_gateway_large-*
    - fumbling_administrator-*
    - game_browser-*
    - heavy_page-*
    - hub_logins_*
    - impatient_poller-*
    - long_names_visited-*
    - missing_pages_*
    - mistyped_password-*
    - named_discovery-*
    - nameless_peers_*
    - peer_to_peer_*
    - scada_persistent-*
    - served_*
    - shared_terminal-*
    - traceroute_mtr-*
    - uptime_monitor_*
  members:
    scan:
      ordinary: 0.999  # a machine cell that powers up looks like a small sweep
      params: {n_estimators: 60}
      rising:
        - sweep_dead_hosts_1h
        - sweep_dead_neighbours_1h
        - sweep_dead_share_1h
        - sweep_dead_telnet_1h
        - sweep_block_hosts
        - pair_dead_ports_1h
        - pair_dead_low_ports_1h
        - pair_unused_ports_1d
        - src_dead_swept_1h
        - src_dead_share_1h
        - web_misses_1h
      either: [flow_is_udp]  # under a constraint, the trees fail to tell it apart
    flood:
      ordinary: 0.995
      params: {n_estimators: 60}
      rising:
        - pair_junk_5s
        - pair_unanswered_5s
        - crowd_junk_5s
        - crowd_dead_flows_5s
        - crowd_half_open_1m
        - service_requests_5s
        - pair_flows_5s
        - Packet Length Mean
      falling: [pair_dead_ports_1h, pair_retries_1m, service_stalled_1m]
      either: [flow_is_useful, flow_is_udp, service_held_1m]
    slow_dos:
      ordinary: 0.9999  # a gateway holds a few hundred connections too
      rising: [service_held_1m, service_stalled_1m]
    brute_force:
      ordinary: 0.995
      rising:
        - login_tries_1h
        - login_failed_1h
        - login_failed_share_1h
        - login_hosts_1h
        - login_guessed_hosts_1h
        - login_paced_hosts_1d
    tunnel:
      ordinary: 0.9999
      rising: [dns_names_5m, dns_bytes_5m, dns_long_names_10m, dns_data_answers_10m, echo_carrying_10m]
    c2:
      ordinary: 0.9999
      rising: [dns_missing_domains_1h, contact_calls, contact_odd_beats_5m, contact_false_beats]
    malfunction:
      ordinary: 0.9999
      rising: [pair_retries_1m, crowd_retrying_1m]
