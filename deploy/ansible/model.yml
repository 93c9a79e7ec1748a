# Roll a model out:  ansible-playbook model.yml -e rimewatch_model=$HOME/site-model
#
# The plays in the middle go on past a gateway that cannot be reached, and take it for unhealthy. Ansible would
# otherwise end the whole run there, and nothing would be rolled back.
- name: Note each gateway's models. One that does not answer is left out.
  hosts: rimewatch
  become: true
  gather_facts: false
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: rimewatch, tasks_from: model_prepare}

- name: Try the model as a shadow, a few gateways at a time
  hosts: rimewatch
  become: true
  gather_facts: false
  serial: "{{ rimewatch_batch | default([1, 5]) }}"
  ignore_unreachable: true
  tasks:
    - name: Shadow
      ansible.builtin.import_role: {name: rimewatch, tasks_from: model_step}
      vars: {rimewatch_step: shadow}

- name: Promote it, a few gateways at a time
  hosts: rimewatch
  become: true
  gather_facts: false
  serial: "{{ rimewatch_batch | default([1, 5]) }}"
  ignore_unreachable: true
  tasks:
    - name: Promote
      ansible.builtin.import_role: {name: rimewatch, tasks_from: model_step}
      vars: {rimewatch_step: live}
      when: rimewatch_promote | bool

- name: Roll every gateway back if one was unhealthy
  hosts: rimewatch
  become: true
  gather_facts: false
  tasks:
    - name: Finish
      ansible.builtin.import_role: {name: rimewatch, tasks_from: model_finish}
