# A reload would not apply every key. The unit counts as started only once it captures.
- name: Restart the sensor
  ansible.builtin.systemd: {name: rimewatch, state: restarted, enabled: true}
  listen: rimewatch configuration

- name: Restart the console, if it has a user
  ansible.builtin.systemd: {name: rimewatch-console, state: restarted, enabled: true}
  listen: rimewatch configuration
