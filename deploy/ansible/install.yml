# Install or upgrade the package and write the configuration, a few gateways at a time. A failure ends the run.
- name: Install and configure Rimewatch
  hosts: rimewatch
  become: true
  gather_facts: false
  serial: "{{ rimewatch_batch | default([1, 5]) }}"
  any_errors_fatal: true
  roles:
    - rimewatch
