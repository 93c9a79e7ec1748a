description: The shipped model. ROSE-BOX for each family against the rest, judged by incidents on unseen origins.
prepare:
  balance: smote
  strength: 0.15
select:
  method: eliminate
  tolerance: 0.002
model:
  kind: xgboost
  params: {n_estimators: 30, max_depth: 4, learning_rate: 0.35, min_child_weight: 10, max_bin: 256}
tune:
  method: bayes
  evaluations: 8
  population: 2
  space:
    learning_rate: {low: 0.2, high: 0.7, log: true}
    max_depth: {low: 3, high: 5}
    min_child_weight: {low: 1.0, high: 100.0, log: true}
    colsample_bynode: {low: 0.5, high: 1.0}
limits: {features: 24, size_kb: 900}
search_rows: 30000
captures:
  members:
    scan:
      rising: [flow_is_probe, pair_dead_ports_1h, pair_dead_low_ports_1h, sweep_dead_hosts_1h, sweep_dead_near_1h, sweep_dead_share_1m, sweep_focus_1h]
      falling: [pair_flows_5s]
      keep: 9
    flood:
      rising: [dst_dead_flows_5s, dst_sources_5s, dst_unanswered_5s, dst_junk_5s, service_flows_5s, service_requests_5s, pair_flows_5s]
      falling: [flow_is_reply, pair_dead_ports_1h]
      keep: 9
    slow_dos:
      rising: [service_held_1m, service_stalled_1m]
      keep: 2
    brute_force:
      rising: [flow_login_tries, login_tries_1m, login_tries_1h, login_failed_1h, login_failed_share_1h]
      keep: 4
