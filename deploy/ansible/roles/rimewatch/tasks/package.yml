- name: Ask for the release, the architecture and the installed version
  ansible.builtin.shell: |
    . /etc/os-release
    echo "deb${VERSION_ID}_$(dpkg --print-architecture)"
    dpkg-query --show --showformat '${db:Status-Status} ${Version}' rimewatch || echo none
  register: rimewatch_system
  changed_when: false
  check_mode: false

- name: Find its package
  ansible.builtin.set_fact:
    rimewatch_package: >-
      {{ query('fileglob', rimewatch_packages ~ '/rimewatch_*' ~ rimewatch_system.stdout_lines[0] ~ '.deb')
         | sort | last | default('') }}

- name: See that there is one
  ansible.builtin.assert:
    that: rimewatch_package | length > 0
    fail_msg: >-
      {{ rimewatch_packages | realpath }} has no package for {{ rimewatch_system.stdout_lines[0] }}. `make deb` builds
      them for Debian 12 and 13, on amd64 and arm64.
    quiet: true

# apt-get itself, since Ansible's module would first need python3-apt from the network.
- name: Install it
  when: rimewatch_system.stdout_lines[1] != 'installed ' ~ (rimewatch_package | basename).split('_')[1]
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ rimewatch_package }}"
        dest: /var/cache/apt/archives/rimewatch.deb
        mode: "0644"

    - name: Run apt-get
      ansible.builtin.shell: |
        apt-get update -qq  # a site with no way out may still have all that is needed
        apt-get install -qq -o DPkg::Lock::Timeout=300 /var/cache/apt/archives/rimewatch.deb
      environment: {DEBIAN_FRONTEND: noninteractive}
      changed_when: true
  always:
    - name: Delete the copy
      ansible.builtin.file: {path: /var/cache/apt/archives/rimewatch.deb, state: absent}
