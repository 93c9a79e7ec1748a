- name: Install the package
  ansible.builtin.import_tasks: package.yml

- name: Configure
  ansible.builtin.import_tasks: configure.yml
  when: (rimewatch_config | length) + (rimewatch_site_config | length) > 0

- name: Apply the configuration
  ansible.builtin.meta: flush_handlers

- name: See that the sensor answers
  ansible.builtin.command: rimewatch status
  register: rimewatch_status
  changed_when: false
  failed_when: rimewatch_status.rc not in (0, 1)  # 1 is a trouble, such as a mirror that is not set up yet

- name: List the console's users
  ansible.builtin.command: rimewatch console list
  register: rimewatch_known_users
  changed_when: false
  when: rimewatch_console_users | length > 0

- name: Add the console's users
  ansible.builtin.command:
    argv: "{{ ['rimewatch', 'console', 'user', item.name, '--password-stdin'] + (['--viewer'] if item.viewer | default(false) else []) }}"
    stdin: "{{ item.password }}"
  loop: "{{ rimewatch_console_users }}"
  when: rimewatch_known_users.stdout | default('') is not search('(?mi)^' ~ (item.name | regex_escape) ~ ' +(viewer|operator)$')
  changed_when: true
  no_log: true
