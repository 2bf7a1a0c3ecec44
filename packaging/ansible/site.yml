# Installs agentctl on a fleet, and enrols each host with the control host. See docs/install.md.
#
#   ansible-playbook -i inventory.ini packaging/ansible/site.yml -e agentctl_deb=PACKAGE

- name: Install agentctl
  hosts: agentctl_control:agentctl_hosts
  become: true
  gather_facts: false
  vars:
    # It stays there, so that a second run has nothing to send.
    kept_package: /var/cache/agentctl.deb
    # Ansible would look for a relative path beside the playbook.
    package: "{{ [lookup('ansible.builtin.env', 'PWD'), agentctl_deb | expanduser] | path_join }}"
  tasks:
    - name: Check the inventory
      ansible.builtin.assert:
        that: groups.agentctl_control | default([]) | length == 1
        fail_msg: the group agentctl_control must hold one host, as in inventory.example.ini
        quiet: true

    - name: Check the package
      ansible.builtin.assert:
        that: agentctl_deb is defined and package is file
        fail_msg: build a package with packaging/build-deb, and name it with -e agentctl_deb=PACKAGE
        quiet: true

    - name: Send the package
      ansible.builtin.copy:
        src: "{{ package }}"
        dest: "{{ kept_package }}"
        mode: "0644"
      register: sent

    - name: Stop a check here, since the rest needs the package
      ansible.builtin.meta: end_host
      when: ansible_check_mode and sent is changed

    - name: Install the package
      ansible.builtin.apt:
        deb: "{{ kept_package }}"
        update_cache: "{{ sent is changed }}"

    # The package has the rule for the audit log, but only recommends this.
    - name: Install logrotate
      ansible.builtin.apt:
        name: logrotate

    - name: Start agentd
      ansible.builtin.systemd:
        name: agentd.socket
        enabled: true
        state: started

- name: Enrol the hosts
  hosts: agentctl_hosts:!agentctl_control
  become: true
  gather_facts: false
  vars:
    control: "{{ groups.agentctl_control[0] }}"
    control_name: "{{ hostvars[control].agentctl_name | default(control) }}"
    # In a delegated task, the bare ansible_* variables are the control host's.
    own: "{{ hostvars[inventory_hostname] }}"
    own_name: "{{ own.agentctl_name | default(inventory_hostname) }}"
    options:
      --address: "{{ own.agentctl_address | default(own.ansible_host) | default(own.ansible_ssh_host) | default(inventory_hostname) }}"
      --port: "{{ own.agentctl_port | default(own.ansible_port) | default(own.ansible_ssh_port) | default('') }}"
      --ssh-user: "{{ own.ansible_user | default(own.ansible_ssh_user) | default('') }}"
      --transport: "{{ own.agentctl_transport | default('') }}"
      --fingerprint: "{{ host_key.stdout.split()[1] }}"
  tasks:
    - name: Stop a check here, since enrolment has no dry run
      ansible.builtin.meta: end_host
      when: ansible_check_mode

    - name: Make the control host's relay key
      ansible.builtin.command:
        argv: "{{ ['agentctl', 'hosts', 'key', '--output=json'] + naming }}"
      vars:
        naming: "{{ [] if control_name == 'localhost' else ['--as', control_name] }}"
      delegate_to: "{{ control }}"
      run_once: true
      register: relay
      changed_when: relay.rc == 0 and (relay.stdout | from_json).changed

    - name: Accept the relay key
      ansible.builtin.command:
        argv:
          - agentctl
          - hosts
          - accept
          - "{{ (relay.stdout | from_json).name }}"
          - --name={{ own_name }}
          - --key={{ (relay.stdout | from_json).key }}
          - --output=json
      register: accepted
      changed_when: accepted.rc == 0 and (accepted.stdout | from_json).changed

    # It comes over Ansible's own checked connection, so nothing is trusted on first sight.
    - name: Read the host's key
      ansible.builtin.command:
        argv: [ssh-keygen, -lf, "{{ agentctl_host_key | default('/etc/ssh/ssh_host_ed25519_key.pub') }}"]
      register: host_key
      changed_when: false

    - name: Pin the host's key on the control host, and try a query
      ansible.builtin.command:
        argv: >-
          {{ ['agentctl', 'hosts', 'enrol', own_name, '--output=json']
             + options.items() | selectattr(1) | map('join', '=') | list }}
      delegate_to: "{{ control }}"
      register: enrolled
      changed_when: enrolled.rc == 0 and (enrolled.stdout | from_json).changed
