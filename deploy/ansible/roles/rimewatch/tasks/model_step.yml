# Give the model the role `rimewatch_step` on one batch, and watch it. A failure is noted, which stops the later batches.
- name: Change and watch
  when: rimewatch_faults | length == 0 and not ansible_check_mode
  block:
    - name: Bring the bundle
      ansible.builtin.import_tasks: model_bring.yml
      when: rimewatch_step == 'shadow'

    - name: Change the gateways that do not yet use it
      ansible.builtin.import_tasks: model_change.yml
      when: rimewatch_name != rimewatch_before.promoted
  rescue:
    - name: Note the fault
      ansible.builtin.set_fact:
        rimewatch_fault: >-
          {{ inventory_hostname }}:
          {{ ansible_failed_result.stderr | default('') or ansible_failed_result.msg | default('it does not answer') }}
