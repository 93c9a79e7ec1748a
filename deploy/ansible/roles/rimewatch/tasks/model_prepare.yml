- name: See that a bundle is named
  ansible.builtin.assert:
    that: rimewatch_model is abs and rimewatch_model is directory
    fail_msg: Give the whole path of a bundle's folder, as in `-e rimewatch_model=$HOME/site-model`.
    quiet: true

- name: Ask for the models
  ansible.builtin.command: rimewatch model status --json
  register: rimewatch_answer
  changed_when: false
  failed_when: rimewatch_answer.rc != 0 or not (rimewatch_answer.stdout | from_json).running
  check_mode: false

- name: Note them, to go back to
  ansible.builtin.set_fact:
    rimewatch_before: "{{ rimewatch_answer.stdout | from_json }}"
