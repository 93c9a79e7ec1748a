# These files may hold passwords, so no task shows them.
- name: Make the configuration's folder
  ansible.builtin.file: {path: "{{ rimewatch_config_path | dirname }}", state: directory, group: rimewatch, mode: "0750"}

- name: Copy the files that the configuration names
  ansible.builtin.copy: {src: "{{ item }}", dest: "{{ rimewatch_config_path | dirname }}/", group: rimewatch, mode: "0640"}
  loop: "{{ rimewatch_files }}"
  diff: false
  notify: rimewatch configuration

- name: Read the present configuration
  ansible.builtin.slurp: {src: "{{ rimewatch_config_path }}"}
  register: rimewatch_present_file
  failed_when: false  # the package writes none while it is in doubt about the interface
  no_log: true

- name: Replace the configuration
  vars:
    rimewatch_present: "{{ rimewatch_present_file.content | default('') | b64decode | from_yaml or {} }}"
    rimewatch_base:
      version: 1
      capture:
        interfaces: "{{ rimewatch_present.capture.interfaces | default([]) }}"
      output:
        hostname: "{{ inventory_hostname }}"  # or every Pi would be `raspberrypi` to the broker and the collectors
    rimewatch_wanted: "{{ rimewatch_base | combine(rimewatch_config, rimewatch_site_config, recursive=true) }}"
  when: rimewatch_wanted != rimewatch_present
  block:
    # Beside the real one, so that relative paths and the service's rights are tested too.
    - name: Write the new configuration as a candidate
      ansible.builtin.copy:
        content: "# Written by Ansible, which replaces any change made here.\n{{ rimewatch_wanted | to_nice_yaml(indent=2) }}"
        dest: "{{ rimewatch_candidate_path }}"
        group: rimewatch
        mode: "0640"
      diff: false
      no_log: true

    - name: Check the candidate
      ansible.builtin.command: rimewatch check --listen 1s --config {{ rimewatch_candidate_path }}
      changed_when: false

    - name: Put it in place, and keep the old one as rimewatch.yaml~
      ansible.builtin.command: mv --backup=simple {{ rimewatch_candidate_path }} {{ rimewatch_config_path }}
      changed_when: true
      notify: rimewatch configuration
  always:
    - name: Delete a candidate that was refused
      ansible.builtin.file: {path: "{{ rimewatch_candidate_path }}", state: absent}
