rimewatch_config_path: /etc/rimewatch/rimewatch.yaml
rimewatch_candidate_path: /etc/rimewatch/.candidate.yaml
rimewatch_bundle_path: /var/cache/rimewatch-rollout

# Why a rollout has stopped: a line for each gateway that was unhealthy.
rimewatch_faults: >-
  {{ groups.all | map('extract', hostvars) | selectattr('rimewatch_fault', 'defined')
     | map(attribute='rimewatch_fault') | list }}
