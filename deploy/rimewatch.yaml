# Rimewatch's configuration. Lines that start with "#" show what else can be set; docs/reference/configuration.md has it all.
# After a change:  sudo rimewatch check && sudo systemctl reload rimewatch
version: 1

capture:
  interfaces: [eth0]
  # filter: not host 192.168.1.250

# model: /etc/rimewatch/my-model
# memory_mb: 150

output:
  syslog:
    - local
    # - udp://192.168.1.5:514
    # - url: tls://logs.example.com:6514
    #   ca_file: collector-ca.pem
  # notify:
  #   - ntfys://ntfy.sh/a-topic-that-nobody-can-guess
  # mqtt:
  #   - mqtt://user:password@192.168.1.5
  # home_networks: [192.168.1.0/24]

# Each incident's packets, without passwords: docs/reference/evidence.md
evidence:
  # max_mb: 50

telemetry:
  # sample_log: true
  # prometheus:
  #   enabled: true

# Your names for devices, and which matter most: docs/howto/devices.md
# devices:
#   - address: 192.168.1.20
#     name: Boiler PLC
#     critical: true

# What is normal at this site: docs/howto/learning.md
site:
  # learn_days: 8
  # baseline: /var/lib/rimewatch/by-hand.json
  # rules:
  #   - family: scan
  #     source: 192.168.1.5
  #     note: the monitoring server
