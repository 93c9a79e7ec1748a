description: The shipped model. ROSE-BOX for each family against the rest, judged by incidents on unseen origins.
prepare:
  balance: smote
  strength: 0.15
select:
  method: forest
  patience: 12
  tolerance: 0
model:
  kind: xgboost
  params: {n_estimators: 20, max_depth: 4, learning_rate: 0.45, min_child_weight: 10, max_bin: 256}
tune:
  method: bayes
  evaluations: 8
  population: 2
  space:
    learning_rate: {low: 0.3, high: 0.7, log: true}
    max_depth: {low: 3, high: 5}
    min_child_weight: {low: 1.0, high: 100.0, log: true}
    colsample_bynode: {low: 0.5, high: 1.0}
limits: {features: 24, size_kb: 900}
search_rows: 30000
captures:
  members:
    scan:
      ordinary: 0.999  # a machine cell that powers up looks like a small sweep
      params: {n_estimators: 40}
      rising:
        - sweep_dead_hosts_1h
        - pair_dead_ports_1h
        - pair_dead_low_ports_1h
        - src_dead_near_1h
        - src_dead_swept_1h
        - sweep_dead_hosts_1m
        - src_swept_share_1h
        - sweep_dead_share_1h
      falling: [flow_is_udp, Packet Length Mean]
    flood:
      params: {n_estimators: 50}
      rising:
        - pair_junk_5s
        - pair_unanswered_5s
        - crowd_junk_5s
        - crowd_dead_flows_5s
        - dst_requests_5s
        - service_flows_5s
        - service_requests_5s
        - Packet Length Mean
      falling: [flow_is_reply, flow_is_udp, pair_dead_ports_1h, service_stalled_1m]
      either: [flow_is_useful]
    slow_dos:
      ordinary: 0.999  # a gateway holds a few hundred connections too
      rising: [service_held_1m, service_stalled_1m]
    brute_force:
      rising: [login_tries_1h, login_failed_1h, login_failed_share_1h]
