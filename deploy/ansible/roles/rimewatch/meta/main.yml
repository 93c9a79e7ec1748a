galaxy_info:
  role_name: rimewatch
  author: rimewatch
  description: Installs and configures Rimewatch's sensors, and rolls a model out to them
  license: MIT
  min_ansible_version: "2.14"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
