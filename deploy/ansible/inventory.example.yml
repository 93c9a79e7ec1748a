# Copy this to inventory.yml. Keep the passwords in `ansible-vault`; roles/rimewatch/defaults/main.yml has every variable.
rimewatch:
  hosts:
    hall-pi:
      ansible_host: 10.0.0.11
      mqtt_password: one-for-each-site
      rimewatch_site_config:
        output:
          site_name: Bottling hall
    pumps-pi:
      ansible_host: 10.0.0.12
      mqtt_password: another-one
      rimewatch_site_config:
        capture:
          interfaces: [eth0]
  vars:
    ansible_user: pi
    rimewatch_config:
      output:
        mqtt:
          - url: "mqtts://{{ inventory_hostname }}:{{ mqtt_password }}@broker.example.com"
            fleet: true
    rimewatch_console_users:
      - name: ada
        password: a-long-password
