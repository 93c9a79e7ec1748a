- name: Delete the copy of the bundle
  ansible.builtin.file: {path: "{{ rimewatch_bundle_path }}", state: absent}
  changed_when: false

# By what the gateway says now, since a command that got no answer may have taken effect.
- name: Roll back
  when: rimewatch_faults | length > 0 and rimewatch_name is defined
  block:
    - name: Ask whether the sensor answers
      ansible.builtin.command: rimewatch status
      register: rimewatch_status
      changed_when: false
      failed_when: false

    - name: Stop a sensor that hangs or keeps crashing, so that its state can be changed
      ansible.builtin.systemd: {name: rimewatch, state: stopped}
      when: rimewatch_status.rc > 1

    - name: Ask for the models
      ansible.builtin.command: rimewatch model status --json
      register: rimewatch_answer
      changed_when: false

    - name: Go back to the model that was live
      ansible.builtin.command: rimewatch model rollback --note "Ansible's rollout has stopped"
      changed_when: true
      when: (rimewatch_answer.stdout | from_json).promoted == rimewatch_name != rimewatch_before.promoted

    - name: Take the shadow away
      when: (rimewatch_answer.stdout | from_json).shadow == rimewatch_name != rimewatch_before.shadow
      block:
        - name: Read the journal
          ansible.builtin.command: rimewatch decisions --json
          register: rimewatch_journal
          changed_when: false

        - name: Undo the shadow
          ansible.builtin.command: >-
            rimewatch undo --note "Ansible's rollout has stopped"
            {{ (rimewatch_journal.stdout_lines | map('from_json') | selectattr('kind', 'eq', 'model') | last).id }}
          changed_when: true
  always:
    - name: See that the sensor runs
      ansible.builtin.systemd: {name: rimewatch, state: started}

- name: Say why the rollout has stopped
  ansible.builtin.fail:
    msg: "The rollout has stopped, and this gateway has the model that it had before. {{ rimewatch_faults | join('. ') }}"
  when: rimewatch_faults | length > 0
