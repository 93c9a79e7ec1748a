- name: Ask how the sensor is
  ansible.builtin.shell: &health systemctl show --value --property InvocationID rimewatch; rimewatch status --json || [ $? = 1 ]
  register: rimewatch_first
  changed_when: false

- name: Add the shadow
  ansible.builtin.command: rimewatch model add {{ rimewatch_bundle_path }} --shadow --note "Ansible's rollout"
  changed_when: true
  when: rimewatch_step == 'shadow' and rimewatch_name != rimewatch_before.shadow  # one that runs keeps its counts

- name: Promote the shadow
  ansible.builtin.command: rimewatch model promote --note "Ansible's rollout"
  changed_when: true
  when: rimewatch_step == 'live'

- name: Let it run
  ansible.builtin.wait_for: {timeout: "{{ rimewatch_watch_s }}"}

- name: Ask again
  ansible.builtin.shell: *health
  register: rimewatch_second
  changed_when: false

- name: See that the gateway answered
  ansible.builtin.assert:
    that: rimewatch_first.stdout is defined and rimewatch_second.stdout is defined
    fail_msg: it cannot be reached
    quiet: true

- name: Judge its health
  vars:
    rimewatch_was: "{{ rimewatch_first.stdout_lines[1] | from_json }}"
    rimewatch_is: "{{ rimewatch_second.stdout_lines[1] | from_json }}"
    rimewatch_extra: "{{ rimewatch_is.lineup.comparison.only_shadow | default(0) if rimewatch_step == 'shadow' else 0 }}"
    # A trouble whose figures have changed is still the same one.
    rimewatch_old_troubles: "{{ rimewatch_was.troubles | map('regex_replace', '[0-9]+', '') | list }}"
    rimewatch_symptoms: >-
      {% if rimewatch_first.stdout_lines[0] != rimewatch_second.stdout_lines[0] %}the sensor has restarted; {% endif -%}
      {% if rimewatch_is.lineup.models | selectattr('role', 'eq', rimewatch_step)
            | selectattr('label', 'search', rimewatch_name[-9:]) | list | length == 0 %}the model does not run; {% endif -%}
      {% if rimewatch_extra | int > rimewatch_extra_incidents | int -%}
      incidents opened by the shadow alone: {{ rimewatch_extra }}; {% endif -%}
      {% for trouble in rimewatch_is.troubles if trouble | regex_replace('[0-9]+', '') not in rimewatch_old_troubles
         and trouble is not search((rimewatch_ignored_troubles + ['^$']) | join('|')) %}{{ trouble }}; {% endfor %}
  ansible.builtin.assert:
    that: rimewatch_symptoms | default('', true) | trim | length == 0
    fail_msg: "{{ rimewatch_symptoms | default('', true) | trim | trim(';') }}"
    quiet: true
