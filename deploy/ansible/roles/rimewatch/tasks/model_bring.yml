- name: Make a folder for the bundle
  ansible.builtin.file: {path: "{{ rimewatch_bundle_path }}", state: directory, mode: "0755"}
  changed_when: false

- name: Copy the bundle
  ansible.builtin.copy:
    src: "{{ rimewatch_model }}/{{ item }}"
    dest: "{{ rimewatch_bundle_path }}/"
    mode: "0644"
  loop: [manifest.json, model.onnx]
  changed_when: false

- name: See that it loads, and finds the built-in scan
  ansible.builtin.command: rimewatch check --no-capture --model {{ rimewatch_bundle_path }}
  changed_when: false

- name: Ask for its name
  ansible.builtin.command: rimewatch model add {{ rimewatch_bundle_path }} --shadow --dry-run
  register: rimewatch_answer
  changed_when: false

- name: See that the gateway answered
  ansible.builtin.assert: {that: rimewatch_answer.stdout is defined, fail_msg: it cannot be reached, quiet: true}

- name: Note the name
  ansible.builtin.set_fact:
    rimewatch_name: "{{ rimewatch_answer.stdout | regex_search('[^ ]+@[0-9a-f]{8}') }}"

- name: See that it may go live, which one that failed its rehearsal may not
  ansible.builtin.command: rimewatch model add {{ rimewatch_bundle_path }} --dry-run
  changed_when: false
  when: rimewatch_promote | bool and rimewatch_name != rimewatch_before.promoted
